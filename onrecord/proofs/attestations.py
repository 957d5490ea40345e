"""Checkpoints with their cosignatures and timestamps, and the file that carries them."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onrecord.proofs import merkle
from onrecord.proofs.notes import Checkpoint, Note, NoteError

FILE = "attestations.jsonl"


@dataclass(frozen=True)
class AttestedCheckpoint:
    note: Note
    """Signed by the log, and cosigned by any witnesses."""
    timestamps: tuple[bytes, ...] = ()
    """RFC 3161 responses, over the note's text."""

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint.from_text(self.note.text)

    def to_line(self, consistency: Sequence[bytes]) -> bytes:
        fields = {
            "checkpoint": self.note.to_text(),
            "timestamps": [b64encode(each).decode() for each in self.timestamps],
            "consistency": [b64encode(each).decode() for each in consistency],
        }
        return json.dumps(fields).encode() + b"\n"


def read_attestations(data: bytes, head: Checkpoint) -> Iterator[AttestedCheckpoint]:
    """Yields each checkpoint of the file, once it is proved that `head`'s tree begins with it."""
    for number, line in enumerate(data.splitlines(), 1):
        try:
            fields = json.loads(line)
            timestamps = tuple(b64decode(each, validate=True) for each in fields["timestamps"])
            proof = [b64decode(each, validate=True) for each in fields["consistency"]]
            attested = AttestedCheckpoint(Note.from_text(fields["checkpoint"]), timestamps)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise NoteError(f"Line {number} of {FILE} is malformed.") from None
        old = attested.checkpoint
        merkle.verify_consistency(old.size, head.size, proof, old.root, head.root)
        yield attested
