"""The record of reads: a hash chain in a table of its own, which `ReadsSealed` ties to the ledger.

A read is no event, so reading moves neither the ledger's size nor its checkpoint.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Engine, func, insert, select

from ledger.database.connections import write_transaction
from ledger.database.tables import events, reads
from ledger.format.canonical import canonical_json
from ledger.format.envelope import NO_PREVIOUS, Envelope
from ledger.format.events import READS, ReadsSealed
from ledger.store.head import lock_head

# In place of the documents' ids, for a backup.
EVERYTHING = "*"
# Before the name of a command's user who has never written to the ledger, and so has no id.
SHELL = "shell:"


class Read(NamedTuple):
    time: str
    actor: str
    via: str
    action: str
    documents: str
    """Their ids, with a space between."""


def chain_hash(previous: str, read: Sequence[str]) -> str:
    return hashlib.sha256(canonical_json([previous, *read])).hexdigest()


def append_reads(database: Engine, new: Sequence[Read]) -> None:
    with write_transaction(database) as connection:
        lock_head(connection)  # The chain, too, has one writer at a time.
        size, digest = end_of_reads(connection)
        rows = []
        for number, read in enumerate(new, size):
            digest = chain_hash(digest, read)
            rows.append({"number": number, **read._asdict(), "hash": digest})
        connection.execute(insert(reads), rows)


def end_of_reads(connection: Connection) -> tuple[int, str]:
    """The number of reads, and the last one's hash."""
    newest = select(reads.c.number, reads.c.hash).order_by(reads.c.number.desc()).limit(1)
    last = connection.execute(newest).first()
    return (last.number + 1, last.hash) if last else (0, NO_PREVIOUS)


def last_seal(connection: Connection) -> tuple[int, int]:
    """The position of the last seal, or -1, and the number of reads that it covers."""
    newest = select(func.max(events.c.position)).where(events.c.subject == READS).scalar_subquery()
    raw = connection.scalar(select(events.c.envelope).where(events.c.position == newest))
    if raw and isinstance((envelope := Envelope.from_bytes(raw)).event, ReadsSealed):
        return envelope.position, envelope.event.size
    return -1, 0
