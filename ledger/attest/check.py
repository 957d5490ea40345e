"""Holds a verified ledger to its stored attestations, and those to an auditor's policy."""

from collections.abc import Iterator, Sequence
from itertools import chain

from sqlalchemy import select

from ledger.attest import store
from ledger.database.connections import read_transaction
from ledger.database.tables import events
from ledger.store.ledger import Ledger
from ledger.store.tree import Tree
from onrecord.errors import VerificationError
from onrecord.proofs.attestations import AttestedCheckpoint
from onrecord.proofs.notes import NoteError, SignatureError, read_checkpoint
from onrecord.proofs.policy import Assessment, Policy, assess

_BATCH = 10_000


def assess_ledger(
    ledger: Ledger, size: int, origin: str | None, kept: Sequence[str], policy: Policy
) -> Assessment:
    """`verify` has passed the first `size` events, and the checkpoints that were `kept`."""
    given = [AttestedCheckpoint(read_checkpoint(signed)[0]) for signed in kept]
    has_any = bool(given) or any(store.beyond(ledger, 0))
    times = _times(ledger, size) if has_any else ()
    try:
        return assess(chain(_matching(ledger, size), given), origin, times, policy)
    except (NoteError, SignatureError) as error:
        raise VerificationError(None, f"An attestation is bad. {error.detail}") from None


def _matching(ledger: Ledger, size: int) -> Iterator[AttestedCheckpoint]:
    tree, matched = Tree(ledger), 0
    for attested in store.by_checkpoint(store.beyond(ledger, 0)):
        checkpoint = attested.checkpoint
        if size < checkpoint.size <= ledger.size():
            continue  # It was made while the ledger was being verified.
        if checkpoint.size > size or tree.root(checkpoint.size) != checkpoint.root:
            raise VerificationError(
                matched,
                f"The ledger does not match the attested checkpoint of {checkpoint.size} events. "
                f"It was rewritten or cut at or after event {matched}.",
            )
        matched = checkpoint.size
        yield attested


def _times(ledger: Ledger, size: int) -> Iterator[tuple[int, str]]:
    position = events.c.position
    for start in range(0, size, _BATCH):
        query = select(position, events.c.time).order_by(position)
        within = position.between(start, min(start + _BATCH, size) - 1)
        with read_transaction(ledger.database) as connection:
            rows = connection.execute(query.where(within)).all()
        yield from ((position, time) for position, time in rows)
