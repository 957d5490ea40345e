"""Copies a ledger's rows into an empty database, byte for byte, with the triggers enabled."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Table, inspect, select

from ledger.database.connections import describe, is_sqlite
from ledger.database.tables import (
    api_keys,
    attestations,
    attesters,
    cursors,
    events,
    head,
    idempotency,
    parts,
    reads,
    tree,
)
from ledger.store.head import lock_head, read_head
from onrecord.errors import Code, LedgerError

# Jobs stay behind: workers find pending work in the ledger. So do sessions, which may have ended.
COPIED_TABLES = (
    events,
    parts,
    tree,
    reads,
    attestations,
    attesters,
    api_keys,
    idempotency,
    cursors,
)

# A batch ends at either limit, so memory holds little more than the largest part.
_BATCH_ROWS = 2000
_BATCH_BYTES = 8 * 2**20
# Fetched from PostgreSQL at a time. Each may be a whole file.
_FETCHED_PARTS = 32


def require_empty(target: Connection) -> None:
    if inspect(target).has_table(head.name) and read_head(target).size:
        raise LedgerError(
            Code.ALREADY_EXISTS,
            f"{describe(target.engine)} holds a ledger, and a restore replaces nothing. Give it an "
            "empty ONRECORD_HOME, or an empty database in ONRECORD_DATABASE_URL.",
        )


def transfer(source: Connection, target: Connection) -> None:
    """The target must be in a write transaction."""
    lock_head(target)
    require_empty(target)
    if not is_sqlite(target):
        # The triggers plan their look-ups while the tables are empty, and keep those plans.
        target.exec_driver_sql("SET LOCAL enable_seqscan = off")
    # A server that ran on the empty ledger has left cursors at its start.
    target.execute(cursors.delete())
    for table in COPIED_TABLES:
        for batch in _batches(source, table):
            target.execute(table.insert(), batch)
    target.execute(head.update(), read_head(source)._asdict())
    if not is_sqlite(target):
        target.exec_driver_sql(f"ANALYZE {', '.join(table.name for table in COPIED_TABLES)}")


def _batches(source: Connection, table: Table) -> Iterator[list[dict[str, Any]]]:
    names = table.columns.keys()
    order = [table.c.position] if table is parts else table.primary_key
    batch: list[dict[str, Any]] = []
    num_bytes = 0
    query = select(table).order_by(*order)
    num_rows = _FETCHED_PARTS if table is parts else _BATCH_ROWS
    for row in source.execute(query, execution_options={"yield_per": num_rows}):
        batch.append(dict(zip(names, row, strict=True)))
        num_bytes += sum(len(value) for value in row if isinstance(value, bytes))
        if len(batch) == _BATCH_ROWS or num_bytes >= _BATCH_BYTES:
            yield batch
            batch, num_bytes = [], 0
    if batch:
        yield batch
