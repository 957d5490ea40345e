"""Writes the attestations file of a bundle or pack whose checkpoint has `size` events."""

from collections.abc import Iterable
from itertools import takewhile

from ledger.attest import store
from ledger.store.ledger import Ledger
from ledger.store.tree import Tree

_HOUR = slice(len("2001-01-01T00"))


def for_events(ledger: Ledger, positions: Iterable[int], size: int) -> bytes:
    """The first attestations of these events, and those of the checkpoint itself."""
    return _write(ledger, store.covering(ledger, [*positions, size - 1], size), size)


def for_range(ledger: Ledger, first_position: int, size: int) -> bytes:
    """Each attester's last attestation of each hour, which dates an event to within that hour."""
    rows = takewhile(lambda row: row.size <= size, store.beyond(ledger, first_position))
    return _write(ledger, {(row.attester, row.time[_HOUR]): row for row in rows}.values(), size)


def _write(ledger: Ledger, rows: Iterable[store.Row], size: int) -> bytes:
    tree = Tree(ledger)
    attested = store.by_checkpoint(sorted(rows, key=lambda row: row.size))
    return b"".join(each.to_line(tree.consistency(each.checkpoint.size, size)) for each in attested)
