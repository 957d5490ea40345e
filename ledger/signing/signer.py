"""Signs checkpoints, and refuses any that would contradict the last one signed."""

import secrets
from pathlib import Path

from ledger.database.connections import read_transaction
from ledger.format.envelope import NO_PREVIOUS
from ledger.format.events import SIGNERS, SigningKeyRotated
from ledger.signing.keystore import CHECKPOINT, KEY, NEXT_KEY, Keystore
from ledger.store.head import Head, read_head
from ledger.store.ledger import Ledger
from ledger.store.tree import REPAIR_HINT, Tree
from onrecord.errors import Code, LedgerError
from onrecord.proofs import merkle
from onrecord.proofs.merkle import Frontier
from onrecord.proofs.notes import Checkpoint, Note, NoteError, Receipt, SigningKey, read_checkpoint
from onrecord.proofs.trust import HANDOVER_HEADER, Keyring, sign_handover, trusted_keys

_BATCH = 1000


class CheckpointSigner:
    """Keeps its key and last checkpoint in a folder, which threads and processes may share."""

    def __init__(self, ledger: Ledger, folder: Path) -> None:
        self._ledger = ledger
        self._tree = Tree(ledger)
        self._files = Keystore(folder)
        self._checked: tuple[Head, str] | None = None

    def last(self) -> str | None:
        """The last signed checkpoint. Creates nothing and reads no database."""
        return self._files.read(CHECKPOINT)

    def existing_key(self) -> str | None:
        """The folder's verifier key, if it has one. Creates nothing and reads no database."""
        key = self._files.read_key(KEY)
        return key.verifier.to_text() if key else None

    def verifier_key(self) -> str:
        """The current verifier key. The first use of a folder creates one."""
        with self._files.locked():
            key, _ = self._keys()
            return key.verifier.to_text()

    def checkpoint(self) -> str:
        """A signed note of the ledger's size and root."""
        with self._files.locked():
            return self._checkpoint()

    def attested_checkpoint(self, *, with_timestamps: bool = True) -> str:
        """The checkpoint to hand to others. `AttestingSigner` has outside parties sign it too."""
        return self.checkpoint()

    def receipt(self, position: int) -> str:
        """A tlog-proof of one event, under a checkpoint of the present ledger."""
        note, checkpoint = read_checkpoint(self.checkpoint())
        proof = self._tree.inclusion(position, checkpoint.size)
        return Receipt(position, tuple(proof), note).to_text()

    def sign(self, text: str) -> str:
        """A signed note of any text that could not pass for a checkpoint or a handover."""
        with self._files.locked():
            key, _ = self._keys()
        if text.partition("\n")[0] in (key.name, HANDOVER_HEADER):
            raise NoteError(
                "This text begins like a checkpoint or handover. Give it its own title."
            )
        return Note.signed(text if text.endswith("\n") else f"{text}\n", key).to_text()

    def rotate(self, actor: str) -> str:
        """Retire the signing key. Returns the new verifier key.

        The new key is on disk before the event that names it, and is used only after it.
        `_keys` completes a rotation that a crash interrupted.
        """
        with self._files.locked():
            seen = max((e.position for e in self._ledger.about(SIGNERS)), default=-1)
            _, last = read_checkpoint(self._checkpoint())
            old, keyring = self._keys()
            # A key left by a crash is used again, because its event may yet be committed.
            new = self._files.read_key(NEXT_KEY)
            if not new or new.name != old.name or new.verifier in (old.verifier, *keyring.retired):
                new = SigningKey.new(old.name)
            self._files.write(NEXT_KEY, f"{new.to_text()}\n")
            event = rotation_event(old, new, last.size)
            self._ledger.append([event], actor=actor, unchanged={SIGNERS: seen})
            self._checkpoint()
            return event.new_key

    def _checkpoint(self) -> str:
        # The head is read before the keys, so that no key signs the event that retires it.
        with read_transaction(self._ledger.database) as connection:
            head = read_head(connection)
        signed = self.last()
        if signed is not None and self._checked == (head, signed):
            return signed
        key, keyring = self._keys()
        last = Checkpoint(key.name, 0, merkle.EMPTY_ROOT)
        if signed is not None:
            try:
                _, last = read_checkpoint(signed)
            except NoteError as error:
                raise self._files.damaged(CHECKPOINT, error) from None

        root = self._root(last, head)
        if signed is not None:
            try:
                keyring.checkpoint(signed)
            except LedgerError as error:
                raise self._files.damaged(CHECKPOINT, error) from None
        if signed is None or head.size > last.size:
            signed = Note.signed(Checkpoint(key.name, head.size, root).to_text(), key).to_text()
            self._files.write(CHECKPOINT, signed)
        self._checked = head, signed
        return signed

    def _root(self, last: Checkpoint, head: Head) -> bytes:
        """Recomputes the root from the last signed one, trusting no stored tree node."""
        frontier, previous = self._signed_frontier(last, head)
        while frontier.size < head.size:
            batch = self._ledger.read(frontier.size - 1, min(_BATCH, head.size - frontier.size))
            if not batch:
                raise _broken(f"event {frontier.size} is missing")
            for envelope in batch:
                if (envelope.position, envelope.previous) != (frontier.size, previous):
                    raise _broken(f"event {frontier.size} does not follow from the one before")
                leaf = merkle.leaf_hash(envelope.raw)
                frontier.add(leaf)
                previous = leaf.hex()
        if previous != head.hash:
            raise _broken("its last event does not match its head row")
        if self._tree.root(head.size) != frontier.root():
            raise LedgerError(
                Code.DAMAGED, f"The stored tree does not match the events. {REPAIR_HINT}"
            )
        return frontier.root()

    def _signed_frontier(self, last: Checkpoint, head: Head) -> tuple[Frontier, str]:
        """The frontier at the last checkpoint, and the hash of its last envelope."""
        if last.size == 0:
            return Frontier(), NO_PREVIOUS
        envelopes = self._ledger.read(last.size - 2, 1)
        if head.size < last.size or not envelopes:
            raise self._contradiction(last, "it has fewer")
        # The last envelope is hashed afresh. Its `previous` chains it to all before, so a
        # rewrite that repairs the chain shows here, even if the stored nodes were left alone.
        frontier = self._tree.frontier(last.size - 1)
        leaf = merkle.leaf_hash(envelopes[0].raw)
        frontier.add(leaf)
        if frontier.root() != last.root:
            raise self._contradiction(last, "its events or its tree differ")
        return frontier, leaf.hex()

    def _keys(self) -> tuple[SigningKey, Keyring]:
        key = self._files.read_key(KEY) or self._first_key()
        events = [envelope.event for envelope in self._ledger.about(SIGNERS)]
        rotations = [event for event in events if isinstance(event, SigningKeyRotated)]
        keyring = trusted_keys(key.verifier.to_text(), rotations)
        if key.verifier == keyring.current:
            return key, keyring
        successor = self._files.read_key(NEXT_KEY)
        if successor is None or successor.verifier != keyring.current:
            raise LedgerError(
                Code.KEY_RETIRED,
                f"The key in {self._files.folder} was retired in favour of {keyring.current}. "
                "Restore the folder that holds that key.",
            )
        self._files.move(NEXT_KEY, KEY)
        return successor, keyring

    def _first_key(self) -> SigningKey:
        if self.last() is not None:
            raise LedgerError(
                Code.KEY_MISSING,
                f"{self._files.folder} has a checkpoint but no {KEY}. Restore the key, or move the "
                f"file `{CHECKPOINT}` away and run `onrecord signing-key start`, to go on as a new "
                "signer whom nobody has pinned.",
            )
        key = SigningKey.new(f"onrecord/{secrets.token_hex(8)}")
        self._files.write(KEY, f"{key.to_text()}\n")
        return key

    def _contradiction(self, last: Checkpoint, how: str) -> LedgerError:
        return LedgerError(
            Code.CHECKPOINT_CONTRADICTED,
            f"The ledger was signed at {last.size} events, but now {how}. Nothing is signed. Run "
            "`onrecord verify`. If this is another database, give it its own ONRECORD_HOME. If you "
            "restored an older one on purpose, "
            f"move `{KEY}` and `{CHECKPOINT}` out of {self._files.folder} and keep them. Then "
            "`onrecord signing-key start` goes on under a new signer.",
        )


def _broken(why: str) -> LedgerError:
    return LedgerError(Code.DAMAGED, f"The ledger is not signed, as {why}. Run `onrecord verify`.")


def rotation_event(old: SigningKey, new: SigningKey, size: int) -> SigningKeyRotated:
    """Makes the event of a key rotation. `size` is that of the old key's last checkpoint."""
    return SigningKeyRotated(
        old_key=old.verifier.to_text(),
        new_key=new.verifier.to_text(),
        handover=sign_handover(old, new, size),
    )
