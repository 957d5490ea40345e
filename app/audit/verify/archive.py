"""What bundles and packs share: a ZIP file whose statement signs for every other file in it."""

import base64
import contextlib
import hashlib
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import IO, cast

from pydantic import ConfigDict, TypeAdapter

from app.audit.explain.explanation import Inclusion
from ledger.format.envelope import Envelope
from ledger.format.events import SigningKeyRotated
from ledger.format.parts import SALT_BYTES, Part, PartRef
from ledger.format.value import Value
from onrecord.errors import Code, LedgerError, RefusalError
from onrecord.proofs import merkle
from onrecord.proofs.notes import Checkpoint, Note
from onrecord.proofs.trust import Keyring, trusted_keys

STATEMENT = "statement.txt"
CHECKPOINT = "checkpoint.txt"
EVENTS = "events.jsonl"
PROOFS = "proofs.json"
REPORT = "report.html"
PARTS = "parts/"
# Several times the largest document with its parts, and little enough to unpack in memory.
MAX_UNPACKED_BYTES = 2**30
# Past that size, a file that unpacks to this many times its own is taken for a ZIP bomb.
MAX_EXPANSION = 100
MAX_LINE_BYTES = 2**26

Inclusions = TypeAdapter(list[Inclusion], config=ConfigDict(defer_build=True))


class ArchiveError(LedgerError):
    def __init__(self, detail: str) -> None:
        super().__init__(Code.VERIFICATION_FAILED, detail)


class SignedStatement(Value):
    tree_size: int
    key: str
    withheld: tuple[str, ...]
    """Precedents whose turns of the prompt were left out on purpose."""
    files: dict[str, str]
    """The SHA-256 of every other file."""


def part_name(ref: PartRef) -> str:
    return f"{PARTS}{ref.commitment}"


def split_part(owner: str, data: bytes) -> Part:
    return Part(owner, data[:SALT_BYTES], data[SALT_BYTES:])


def describe_trust(key: str | None, statement: SignedStatement) -> Iterator[str]:
    if key is None:
        yield (
            "The signer is unchecked: anyone can sign a file with a key of their own. "
            "Give the ledger's verifier key with --key."
        )
    if statement.withheld:
        names = ", ".join(statement.withheld)
        yield f"It leaves out the content of these precedents or parents: {names}."


@contextlib.contextmanager
def refusing(code: Code, noun: str) -> Iterator[None]:
    """Turns whatever a bad file makes a check raise into one kind of refusal."""
    try:
        yield
    except LedgerError as error:
        detail = error.detail
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        detail = f"It is no intact ZIP file: {error}."
    except OSError as error:
        detail = f"It cannot be unpacked: {error.strerror or error}."
    except (ArithmeticError, LookupError, ValueError, TypeError, AttributeError) as error:
        detail = f"It is incomplete or malformed ({type(error).__name__})."
    else:
        return
    raise RefusalError(code, f"The {noun} does not verify. {detail}")


class Archive:
    """Reads from a file that the caller keeps open."""

    def __init__(self, file: IO[bytes]) -> None:
        limit = max(MAX_UNPACKED_BYTES, MAX_EXPANSION * file.seek(0, 2))
        self._zip = zipfile.ZipFile(file)
        members = [member for member in self._zip.infolist() if not member.is_dir()]
        self.sizes = {member.filename: member.file_size for member in members}
        if sum(self.sizes.values()) > limit:
            raise ArchiveError(f"It unpacks to more than {limit:,} bytes.")
        if len(self.sizes) != len(members):
            raise ArchiveError("Two of its files have the same name.")
        if STATEMENT not in self.sizes:
            raise ArchiveError(f"It has no {STATEMENT}, so it is no bundle or pack.")
        self._note = Note.from_text(self.read(STATEMENT).decode())
        self.header, _, self._body = self._note.text.partition("\n")

    def read(self, name: str, default: bytes | None = None) -> bytes:
        if name not in self.sizes and default is not None:
            return default
        if self.sizes[name] > MAX_UNPACKED_BYTES:
            raise ArchiveError(f"{name} is larger than {MAX_UNPACKED_BYTES:,} bytes.")
        return self._zip.read(name)

    def lines(self, name: str) -> Iterator[bytes]:
        with self._zip.open(name) as file:
            for line in iter(partial(file.readline, MAX_LINE_BYTES), b""):
                yield line.removesuffix(b"\n")

    def statement(self, header: str) -> str:
        """The statement's JSON, which is untrusted until `check_signer` has passed."""
        if self.header != header:
            raise ArchiveError(
                f"It is of the format {self.header!r}, which needs another version of onrecord."
            )
        return self._body

    def check_files(self, statement: SignedStatement) -> None:
        for name in sorted((self.sizes.keys() - {STATEMENT}) | statement.files.keys()):
            found = self._digest(name) if name in self.sizes else None
            if found != statement.files.get(name):
                raise ArchiveError(f"{name} has been changed, added or removed.")
            if name.startswith(PARTS) and (name != PARTS + str(found)):
                raise ArchiveError(f"{name} does not match its commitment.")

    def check_signer(
        self, statement: SignedStatement, envelopes: Iterable[Envelope], key: str | None
    ) -> tuple[Keyring, Checkpoint]:
        """Requires the signature of the last key in the chain of rotations among the envelopes.

        Rotations are public, so whoever stole a retired key could otherwise pass it off as trusted.
        """
        rotations = [each.event for each in envelopes if isinstance(each.event, SigningKeyRotated)]
        keyring = trusted_keys(statement.key if key is None else key, rotations)
        if keyring.current.to_text() != statement.key:
            raise ArchiveError(
                f"Its signer is {statement.key}, which the key you gave does not lead to. A file "
                "made before a rotation needs the key of its time: `onrecord signing-key list`."
            )
        keyring.current.verify(self._note)
        checkpoint = keyring.checkpoint(self.read(CHECKPOINT).decode())
        if checkpoint.size != statement.tree_size:
            raise ArchiveError("Its statement and its checkpoint speak of different ledger sizes.")
        return keyring, checkpoint

    def envelopes(self) -> list[Envelope]:
        return [Envelope.from_bytes(line) for line in self.read(EVENTS).splitlines()]

    def check_inclusion(self, envelopes: Sequence[Envelope], checkpoint: Checkpoint) -> None:
        previous, proofs = -1, Inclusions.validate_json(self.read(PROOFS))
        for envelope, proof in zip(envelopes, proofs, strict=True):
            if envelope.position <= previous:
                raise ArchiveError(f"Event {envelope.position} is out of order.")
            path = [base64.b64decode(sibling) for sibling in proof.path]
            leaf = merkle.leaf_hash(envelope.raw)
            merkle.verify_inclusion(leaf, envelope.position, checkpoint.size, path, checkpoint.root)
            previous = envelope.position

    def parts(self, refs: Iterable[PartRef]) -> dict[PartRef, Part]:
        """Those that it holds. `check_files` has held each to its commitment."""
        found = {ref: self.read(part_name(ref)) for ref in refs if part_name(ref) in self.sizes}
        return {ref: split_part(ref.owner, data) for ref, data in found.items()}

    def require_own_parts(self, document_id: str, envelopes: Iterable[Envelope]) -> None:
        own = (ref for each in envelopes for ref in each.parts if ref.owner == document_id)
        if any(part_name(ref) not in self.sizes for ref in own):
            raise ArchiveError(
                f"A part of {document_id} is missing, and no erasure accounts for it."
            )

    def _digest(self, name: str) -> str:
        with self._zip.open(name) as file:
            return hashlib.file_digest(cast(zipfile.ZipExtFile, file), "sha256").hexdigest()
