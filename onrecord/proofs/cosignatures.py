"""Witnesses' keys and their Ed25519 cosignatures, as c2sp.org/tlog-cosignature defines them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import ClassVar

from onrecord.proofs.notes import Note, Signature, SignatureError, SigningKey, VerifierKey

_TIME_BYTES = 8
_LAST_SECOND = int(datetime(9999, 12, 31, tzinfo=UTC).timestamp())


@dataclass(frozen=True)
class WitnessKey(VerifierKey):
    ALGORITHM: ClassVar[bytes] = b"\x04"
    KIND: ClassVar[str] = "A witness's key"

    @classmethod
    def of(cls, key: SigningKey) -> "WitnessKey":
        return cls(key.name, key.verifier.public)

    def signed_message(self, text: str, value: bytes) -> tuple[str, bytes]:
        return _message(text, int.from_bytes(value[:_TIME_BYTES])), value[_TIME_BYTES:]


def cosign(key: SigningKey, text: str, time: datetime) -> Signature:
    seconds = int(time.timestamp())
    value = seconds.to_bytes(_TIME_BYTES) + key.sign(_message(text, seconds)).value
    return Signature(key.name, WitnessKey.of(key).key_id, value)


def is_cosignature(signature: Signature) -> bool:
    """Tells by its length, so it needs no key and proves nothing."""
    return len(signature.value) == _TIME_BYTES + 64


def cosigned_at(signature: Signature) -> datetime:
    if (seconds := int.from_bytes(signature.value[:_TIME_BYTES])) > _LAST_SECOND:
        raise SignatureError(f"The cosignature of {signature.name} has an impossible time.")
    return datetime.fromtimestamp(seconds, UTC)


def merge(notes: list[Note]) -> Note:
    """Joins the signatures of notes that have the same text."""
    signatures = (signature for note in notes for signature in note.signatures)
    return Note(notes[0].text, tuple(dict.fromkeys(signatures)))


def _message(text: str, seconds: int) -> str:
    return f"cosignature/v1\ntime {seconds}\n{text}"
