"""Derives all of a log's trusted keys from one pinned key. Needs no database or files."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from onrecord.proofs import merkle
from onrecord.proofs.notes import (
    Checkpoint,
    Note,
    NoteError,
    Receipt,
    SignatureError,
    SigningKey,
    VerifierKey,
    read_checkpoint,
)

HANDOVER_HEADER = "onrecord key handover v1"


class Rotation(Protocol):
    """The fields of a `SigningKeyRotated` event."""

    @property
    def old_key(self) -> str: ...
    @property
    def new_key(self) -> str: ...
    @property
    def handover(self) -> str: ...


@dataclass(frozen=True)
class Handover:
    """A key rotation, signed by both keys so that trust in either extends to the other."""

    old: VerifierKey
    new: VerifierKey
    size: int
    """The size of the last checkpoint that the old key signed."""

    @classmethod
    def from_event(cls, event: Rotation) -> "Handover":
        """Raises unless both keys signed the note and it names the same keys as the event."""
        note = Note.from_text(event.handover)
        match = re.fullmatch(rf"{HANDOVER_HEADER}\n(.+)\n(.+)\n([0-9]{{1,19}})\n", note.text)
        if not match or (match[1], match[2]) != (event.old_key, event.new_key):
            raise NoteError("A key rotation's handover note does not name its two keys.")
        old, new = VerifierKey.from_text(event.old_key), VerifierKey.from_text(event.new_key)
        old.verify(note)
        new.verify(note)
        return cls(old, new, int(match[3]))


def sign_handover(old: SigningKey, new: SigningKey, size: int) -> str:
    """Signs, with both keys, the note that passes trust from the old key to the new."""
    old_key, new_key = old.verifier.to_text(), new.verifier.to_text()
    return Note.signed(f"{HANDOVER_HEADER}\n{old_key}\n{new_key}\n{size}\n", old, new).to_text()


@dataclass(frozen=True)
class Keyring:
    current: VerifierKey
    retired: Mapping[VerifierKey, int]
    """Each earlier key, with the largest log size that it may sign."""

    def checkpoint(self, signed: str) -> Checkpoint:
        """Raises unless the checkpoint is signed by a key that was valid at its size."""
        note, checkpoint = read_checkpoint(signed)
        self._verify(note, checkpoint.size)
        if checkpoint.origin != self.current.name:
            raise SignatureError(f"This is no checkpoint of the log {self.current.name}.")
        return checkpoint

    def receipt(self, receipt: str, envelope: bytes) -> Checkpoint:
        """Raises unless the tlog-proof shows these envelope bytes under a trusted checkpoint."""
        parsed = Receipt.from_text(receipt)
        checkpoint = self.checkpoint(parsed.checkpoint.to_text())
        leaf = merkle.leaf_hash(envelope)
        merkle.verify_inclusion(
            leaf, parsed.position, checkpoint.size, parsed.proof, checkpoint.root
        )
        return checkpoint

    def _verify(self, note: Note, size: int) -> None:
        valid = [self.current, *(key for key, last in self.retired.items() if size <= last)]
        signers = [key for key in valid if key.signatures_on(note)]
        for key in signers:
            key.verify(note)
        if signers:
            return
        for key, last in self.retired.items():
            if key.signatures_on(note):
                raise SignatureError(
                    f"The key {key} was retired at {last} events and cannot vouch for {size}."
                )
        raise SignatureError(f"It is not signed by {self.current} or by a key that came before it.")


def trusted_keys(pinned: str, rotations: Iterable[Rotation]) -> Keyring:
    """Follow a log's handovers, given in ledger order, from any one of its verifier keys.

    A key keeps the name of the key before it, which is the log's origin. Handovers under another
    name are another signer's, and are ignored.
    """
    key = VerifierKey.from_text(pinned)
    handovers = [each for each in map(Handover.from_event, rotations) if each.old.name == key.name]
    current = handovers[0].old if handovers else key
    retired: dict[VerifierKey, int] = {}
    for handover in handovers:
        retired[current] = handover.size
        if handover.old != current or handover.new in retired or handover.new.name != key.name:
            raise SignatureError(f"The handover to {handover.new} does not follow from {current}.")
        current = handover.new
    if key != current and key not in retired:
        raise SignatureError(f"The key {key} is in none of the log's handovers.")
    return Keyring(current, retired)
