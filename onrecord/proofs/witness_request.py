"""The body of `add-checkpoint`, as c2sp.org/tlog-witness defines it."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass

from onrecord.proofs.notes import Note, NoteError

_HEAD = re.compile(r"old (0|[1-9][0-9]{0,19})\n((?:[A-Za-z0-9+/]{43}=\n){0,63})\n")


@dataclass(frozen=True)
class WitnessRequest:
    old_size: int
    """The size that the log takes the witness to have cosigned last."""
    proof: tuple[bytes, ...]
    note: Note

    @classmethod
    def from_text(cls, text: str) -> "WitnessRequest":
        if not (head := _HEAD.match(text)):
            raise NoteError("A request has `old N`, at most 63 hashes, and a checkpoint.")
        proof = tuple(map(b64decode, head[2].split()))
        return cls(int(head[1]), proof, Note.from_text(text[head.end() :]))

    def to_text(self) -> str:
        hashes = (b64encode(each).decode() for each in self.proof)
        return "\n".join([f"old {self.old_size}", *hashes, "", self.note.to_text()])
