"""Inserts envelopes and their parts, and advances the head row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic_core import to_json
from sqlalchemy import Connection, bindparam, text
from sqlalchemy.exc import IntegrityError

from ledger.database.connections import is_sqlite
from ledger.database.statements import Statement
from ledger.database.tables import events, head, parts
from ledger.format.envelope import Envelope
from ledger.store.head import Head
from onrecord.errors import Code, LedgerError

# The parts in one message, unless a single one is larger. The driver copies each message.
MAX_COMBINED_BYTES = 1 << 20

_EVENTS = Statement(events.insert())
_PARTS = Statement(parts.insert())
_HEAD = Statement(head.update().values({name: bindparam(name) for name in Head._fields}))

# On PostgreSQL the three writes share one round trip, since every other writer waits for them.
_COMBINED_INSERT = Statement(
    text("""
    WITH new_events AS (
        INSERT INTO events (position, subject, stream, stream_version, type, time, envelope)
        SELECT CAST(row ->> 0 AS bigint), row ->> 1, row ->> 2, CAST(row ->> 3 AS bigint),
               row ->> 4, row ->> 5, envelope
        FROM ROWS FROM (jsonb_array_elements(CAST(:events AS jsonb)),
                        unnest(CAST(:envelopes AS bytea[]))) AS given (row, envelope)
    ), new_parts AS (
        INSERT INTO parts (commitment, owner, position, salt, content)
        SELECT row ->> 0, row ->> 1, CAST(row ->> 2 AS bigint), salt, content
        FROM ROWS FROM (jsonb_array_elements(CAST(:parts AS jsonb)),
                        unnest(CAST(:salts AS bytea[])),
                        unnest(CAST(:contents AS bytea[]))) AS given (row, salt, content)
    )
    UPDATE head SET size = :size, hash = :hash, time = :time
    """)
)


class PartRow(NamedTuple):
    commitment: str
    owner: str
    position: int
    salt: bytes
    content: bytes


def insert(
    connection: Connection, envelopes: Sequence[Envelope], new_parts: Sequence[PartRow], end: Head
) -> None:
    rows = [
        (e.position, e.subject, e.stream, e.stream_version, e.type, e.time, e.raw)
        for e in envelopes
    ]
    try:
        if is_sqlite(connection):
            _EVENTS.run_many(connection, rows)
            _PARTS.run_many(connection, new_parts)
            _HEAD.run(connection, end._asdict())
            return
        for batch in _batches(new_parts):
            columns = {
                "events": to_json([row[:-1] for row in rows]).decode(),
                "envelopes": [row[-1] for row in rows],
                "parts": to_json([part[:3] for part in batch]).decode(),
                "salts": [part.salt for part in batch],
                "contents": [part.content for part in batch],
            }
            _COMBINED_INSERT.run(connection, columns | end._asdict())
            rows = []
    except IntegrityError as error:
        cause = str(error.orig).partition("\n")[0]
        detail = f"The ledger disagrees with its head row ({cause}). Run `onrecord verify`."
        raise LedgerError(Code.DAMAGED, detail) from None


def _batches(new_parts: Sequence[PartRow]) -> Iterator[list[PartRow]]:
    """Yields at least one batch, since the events go with the first."""
    batch: list[PartRow] = []
    num_bytes = 0
    for part in new_parts:
        if batch and num_bytes + len(part.content) > MAX_COMBINED_BYTES:
            yield batch
            batch, num_bytes = [], 0
        batch.append(part)
        num_bytes += len(part.content)
    yield batch
