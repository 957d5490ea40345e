"""The C2SP text formats: signed-note, its keys, tlog-checkpoint and tlog-proof."""

import base64
import re
import secrets
from dataclasses import dataclass, field
from hashlib import sha256
from typing import ClassVar, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from onrecord.errors import Code, LedgerError
from onrecord.proofs.merkle import HASH_BYTES

# The specification asks verifiers for a limit of at least 16.
MAX_SIGNATURES = 100

_ED25519 = b"\x01"
_KEY_BYTES = 32
_KEY_ID_BYTES = 4
_PRIVATE = "PRIVATE+KEY+"
_PROOF_HEADER = "c2sp.org/tlog-proof@v1"

_NAME = r"[^\s+]+"
_NUMBER = r"0|[1-9][0-9]{0,19}"
_FORBIDDEN = re.compile("[\x00-\x09\x0b-\x1f\ud800-\udfff]")


class NoteError(LedgerError):
    """A malformed note, key, checkpoint or receipt."""

    def __init__(self, detail: str) -> None:
        super().__init__(Code.INVALID_NOTE, detail)


class SignatureError(LedgerError):
    def __init__(self, detail: str) -> None:
        super().__init__(Code.BAD_SIGNATURE, detail)


@dataclass(frozen=True)
class Signature:
    name: str
    key_id: bytes
    value: bytes

    @classmethod
    def from_text(cls, line: str) -> "Signature":
        match = re.fullmatch(rf"— ({_NAME}) (\S+)", line)
        if not match or len(raw := _decode(match[2], "A signature")) <= _KEY_ID_BYTES:
            raise NoteError(
                "A signature line must read `— NAME BASE64`, beginning with an em dash."
            )
        return cls(match[1], raw[:_KEY_ID_BYTES], raw[_KEY_ID_BYTES:])

    def to_text(self) -> str:
        return f"— {self.name} {_encode(self.key_id + self.value)}"


@dataclass(frozen=True)
class Note:
    text: str
    """Ends in a newline. Untrusted until `VerifierKey.verify` has passed."""
    signatures: tuple[Signature, ...]

    @classmethod
    def signed(cls, text: str, *keys: "SigningKey") -> "Note":
        _require_text(text)
        return cls(text, tuple(key.sign(text) for key in keys))

    @classmethod
    def from_text(cls, note: str) -> "Note":
        _require_text(note)
        text, blank, signatures = note.rpartition("\n\n")
        lines = signatures.split("\n")[:-1]
        if not blank or not 0 < len(lines) <= MAX_SIGNATURES:
            raise NoteError(
                f"A signed note is a text, a blank line, and 1 to {MAX_SIGNATURES} signature lines."
            )
        return cls(text + "\n", tuple(map(Signature.from_text, lines)))

    def to_text(self) -> str:
        return self.text + "\n" + "".join(f"{each.to_text()}\n" for each in self.signatures)


@dataclass(frozen=True)
class VerifierKey:
    ALGORITHM: ClassVar[bytes] = _ED25519
    KIND: ClassVar[str] = "A verifier key"

    name: str
    public: bytes

    @property
    def key_id(self) -> bytes:
        named = f"{self.name}\n".encode() + self.ALGORITHM + self.public
        return sha256(named).digest()[:_KEY_ID_BYTES]

    @classmethod
    def from_text(cls, vkey: str) -> Self:
        if vkey.strip().startswith(_PRIVATE):
            raise NoteError("This is a signing key, which must stay secret. Give its verifier key.")
        name, key_id, public = _split_key(vkey.strip(), cls.KIND, cls.ALGORITHM)
        key = cls(name, public)
        _require_id(key, key_id)
        return key

    def to_text(self) -> str:
        return f"{self}+{_encode(self.ALGORITHM + self.public)}"

    def __str__(self) -> str:
        return f"{self.name}+{self.key_id.hex()}"

    def signatures_on(self, note: Note) -> list[Signature]:
        """The note's signatures that carry this key's name and id, valid or not."""
        claim = self.name, self.key_id
        return [each for each in note.signatures if (each.name, each.key_id) == claim]

    def verify(self, note: Note) -> None:
        """Raise unless this key signed the note. Signatures of other keys are ignored."""
        if not (signatures := self.signatures_on(note)):
            raise SignatureError(f"The note is not signed by the key {self}.")
        public = Ed25519PublicKey.from_public_bytes(self.public)
        try:
            for signature in signatures:
                message, value = self.signed_message(note.text, signature.value)
                public.verify(value, message.encode())
        except InvalidSignature:
            raise SignatureError(f"The signature of {self} does not match the text.") from None

    def signed_message(self, text: str, value: bytes) -> tuple[str, bytes]:
        """What a signature line of this kind of key signs, and its Ed25519 signature."""
        return text, value


@dataclass(frozen=True)
class SigningKey:
    name: str
    seed: bytes = field(repr=False)

    @classmethod
    def new(cls, name: str) -> "SigningKey":
        return cls(name, secrets.token_bytes(_KEY_BYTES))

    @property
    def verifier(self) -> VerifierKey:
        public = Ed25519PrivateKey.from_private_bytes(self.seed).public_key()
        return VerifierKey(self.name, public.public_bytes_raw())

    @classmethod
    def from_text(cls, text: str) -> "SigningKey":
        name, key_id, seed = _split_key(text.strip().removeprefix(_PRIVATE), "A signing key")
        key = cls(name, seed)
        _require_id(key.verifier, key_id)
        return key

    def to_text(self) -> str:
        return f"{_PRIVATE}{self.verifier}+{_encode(_ED25519 + self.seed)}"

    def sign(self, text: str) -> Signature:
        value = Ed25519PrivateKey.from_private_bytes(self.seed).sign(text.encode())
        return Signature(self.name, self.verifier.key_id, value)


@dataclass(frozen=True)
class Checkpoint:
    """The text of a signed note that names a log, its size and its Merkle root."""

    origin: str
    size: int
    root: bytes

    @classmethod
    def from_text(cls, text: str) -> "Checkpoint":
        """Reads a `Note.text`. Extension lines are ignored."""
        match = re.fullmatch(rf"(.+)\n({_NUMBER})\n(.+)\n(?:.+\n)*", text)
        if not match:
            raise NoteError("A checkpoint has three lines: an origin, a size and a root hash.")
        return cls(match[1], int(match[2]), _decode_hash(match[3]))

    def to_text(self) -> str:
        return f"{self.origin}\n{self.size}\n{_encode(self.root)}\n"


@dataclass(frozen=True)
class Receipt:
    """A tlog-proof: an event's position, its inclusion proof, and the signed checkpoint."""

    position: int
    proof: tuple[bytes, ...]
    checkpoint: Note

    @classmethod
    def from_text(cls, text: str) -> "Receipt":
        """The optional `extra` line is not authenticated, and is dropped."""
        pattern = rf"{re.escape(_PROOF_HEADER)}\n(?:extra .*\n)?index ({_NUMBER})\n((?:.+\n)*)\n"
        if not (match := re.match(pattern, text)):
            raise NoteError(f"A receipt has `{_PROOF_HEADER}`, an index, hashes and a checkpoint.")
        proof = tuple(map(_decode_hash, match[2].split("\n")[:-1]))
        return cls(int(match[1]), proof, Note.from_text(text[match.end() :]))

    def to_text(self) -> str:
        lines = [_PROOF_HEADER, f"index {self.position}", *map(_encode, self.proof), ""]
        return "\n".join([*lines, self.checkpoint.to_text()])


def read_checkpoint(saved: str) -> tuple[Note, Checkpoint]:
    """Parse a signed checkpoint, without checking its signature.

    Mail, editors and shells add a byte order mark, turn line ends into CRLF, and add or drop the
    last newline. None of that can be part of a checkpoint, so undoing it is safe.
    """
    note = Note.from_text(saved.removeprefix("\ufeff").replace("\r\n", "\n").strip(" \r\n") + "\n")
    return note, Checkpoint.from_text(note.text)


def _require_text(text: str) -> None:
    if not text.endswith("\n") or _FORBIDDEN.search(text):
        raise NoteError(
            "A note is UTF-8 that ends in a newline and has no other control character."
        )


def _split_key(text: str, what: str, algorithm: bytes = _ED25519) -> tuple[str, str, bytes]:
    match = re.fullmatch(rf"({_NAME})\+([0-9a-f]{{8}})\+(\S+)", text)
    if not match or _FORBIDDEN.search(text):
        raise NoteError(f"{what} must read NAME+ID+BASE64.")
    raw = _decode(match[3], what)
    if raw[:1] != algorithm or len(raw) != 1 + _KEY_BYTES:
        raise NoteError(f"{what} must be a whole Ed25519 key, of type 0x{algorithm.hex()}.")
    return match[1], match[2], raw[1:]


def _require_id(key: VerifierKey, key_id: str) -> None:
    if key.key_id.hex() != key_id:
        raise NoteError(f"The key {key.name}+{key_id} does not match its id. Copy it again.")


def _encode(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def _decode(text: str, what: str) -> bytes:
    try:
        raw = base64.b64decode(text, validate=True)
    except ValueError:
        raw = None
    # Base64's last character has spare bits. Only the spelling with zeros there is accepted.
    if raw is None or _encode(raw) != text:
        raise NoteError(f"{what} is not valid base64.")
    return raw


def _decode_hash(text: str) -> bytes:
    if len(raw := _decode(text, "A hash")) != HASH_BYTES:
        raise NoteError(f"A hash must be {HASH_BYTES} bytes long.")
    return raw
