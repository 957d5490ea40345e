"""Checks the record of reads against its own hashes, and against the ledger's seals."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import select

from ledger.database.connections import read_transaction
from ledger.database.tables import reads
from ledger.format.envelope import NO_PREVIOUS
from ledger.format.events import READS, ReadsSealed
from ledger.store.ledger import Ledger
from ledger.store.reads import chain_hash
from onrecord.errors import VerificationError

BATCH = 1000


class VerifiedReads(NamedTuple):
    size: int
    sealed: int


def verify_reads(ledger: Ledger) -> VerifiedReads:
    # Loaded first, so that a seal which is added meanwhile does not outrun the rows.
    seals: dict[int, list[tuple[int, str]]] = {}
    for envelope in ledger.about(READS):
        if isinstance(seal := envelope.event, ReadsSealed):
            seals.setdefault(seal.size, []).append((envelope.position, seal.hash))
    sealed, size, digest = max(seals, default=0), 0, NO_PREVIOUS
    for number, *read, stored in _rows(ledger):
        if number != size:
            raise VerificationError(None, f"Read {size} is missing from the record of reads.")
        if not all(isinstance(each, str) for each in read) or stored != chain_hash(digest, read):
            raise VerificationError(None, f"Read {number} has been altered.")
        size, digest = size + 1, stored
        for position, expected in seals.pop(size, ()):
            if expected != digest:
                detail = f"The first {size:,} reads are not those that event {position} sealed."
                raise VerificationError(None, detail)
    if seals:
        detail = f"The record of reads ends after {size:,}, but {sealed:,} were sealed."
        raise VerificationError(None, detail)
    return VerifiedReads(size, sealed)


def _rows(ledger: Ledger) -> Iterator[Any]:
    page = first = select(reads).order_by(reads.c.number).limit(BATCH)
    while True:
        with read_transaction(ledger.database) as connection:
            rows = connection.execute(page).all()
        yield from rows
        if len(rows) < BATCH:
            return
        page = first.where(reads.c.number > rows[-1].number)
