"""Rebuilds the projection tables from the events, or checks them against the events.

A document's rows depend on its own events alone, so a rebuild walks the documents in order of id
and replaces a range of them at a time, each in a short transaction. The tables are whole at every
moment: a rebuild can be interrupted anywhere, and documents can arrive meanwhile.
"""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pydantic import JsonValue
from pydantic_core import to_json
from sqlalchemy import ColumnElement, Table, and_, delete, select

from ledger.database.connections import read_transaction, write_transaction
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from ledger.store.parallel import map_in_workers
from projections.rows import Row, Rows, project
from projections.runner import advance, catch_up, projected_position
from projections.tables import PROJECTED, progress
from projections.writes import insert_rows

BATCH_SUBJECTS = 500
# Keeps the report short when a whole table is wrong.
MAX_DRIFT_REPORTED = 1000


class Drift(Value):
    """A stored row that differs from what the events give."""

    table: str
    key: dict[str, JsonValue]
    kind: Literal["missing", "unexpected", "changed"]
    columns: tuple[str, ...] = ()


class Rebuilt(Value):
    digest: str
    """SHA-256 over the canonical rows as of `position`."""
    events: int
    position: int
    documents: int
    num_drifted: int
    drifted: tuple[Drift, ...]
    """The first rows that differed. A rebuild has repaired them, and a check has not."""


@dataclass(frozen=True)
class _Batch:
    """The subjects after `start`, up to `end`. The last range has no end."""

    start: str
    end: str | None
    subjects: list[str]

    def covers(self, table: Table) -> ColumnElement[bool]:
        id_ = table.c.document_id
        low = id_ > self.start if self.start else id_.is_not(None)
        return low if self.end is None else and_(low, id_ <= self.end)


def rebuild(
    ledger: Ledger, *, check: bool = False, on_progress: Callable[[int], None] = lambda _: None
) -> Rebuilt:
    """`on_progress` is called with the number of documents in each finished batch."""
    # Empty tables have nothing to compare with, so they are filled in the same pass as the digest.
    empty = projected_position(ledger) < 0 and not check
    position = ledger.size() - 1 if empty else catch_up(ledger)
    digests = {table: hashlib.sha256() for table in PROJECTED}
    changed = _ChangedSubjects(ledger, position)
    drifted: list[Drift] = []
    num_drifted = num_documents = 0
    for batch, rows in _project_all(ledger, position):
        for table, found in rows.items():
            digests[table].update(b"".join([to_json(row) + b"\n" for row in found]))
        drift = [] if empty else _compare(ledger, batch, rows, changed)
        num_drifted += len(drift)
        drifted += drift[: MAX_DRIFT_REPORTED - len(drifted)]
        if empty or (drift and not check):
            _replace(ledger, batch, rows, changed)
        num_documents += len(rows[PROJECTED[0]])
        on_progress(len(rows[PROJECTED[0]]))
    if empty:
        # If `catch_up` started meanwhile, it may have written older rows, and must continue.
        with write_transaction(ledger.database) as connection:
            advance(connection, -1, position)
    catch_up(ledger)
    summary = "".join(f"{table.name} {digest.hexdigest()}\n" for table, digest in digests.items())
    return Rebuilt(
        digest=hashlib.sha256(summary.encode()).hexdigest(),
        events=position + 1,
        position=position,
        documents=num_documents,
        num_drifted=num_drifted,
        drifted=tuple(drifted),
    )


def _project_all(ledger: Ledger, position: int) -> Iterator[tuple[_Batch, Rows]]:
    work = partial(_project, position=position)
    with map_in_workers(ledger, work, _batches(ledger)) as done:
        for batch, found in done:
            yield batch, dict(zip(PROJECTED, found or work(ledger, batch), strict=True))


def _project(ledger: Ledger, batch: _Batch, position: int) -> list[list[Row]]:
    """Returns a list for each table, since a pickled `Table` is no longer a valid key."""
    rows = project(ledger, batch.subjects, position, strict=True)
    return [rows[table] for table in PROJECTED]


def _batches(ledger: Ledger) -> Iterator[_Batch]:
    start = ""
    while len(subjects := ledger.subjects(start, BATCH_SUBJECTS)) == BATCH_SUBJECTS:
        yield _Batch(start, subjects[-1], subjects)
        start = subjects[-1]
    yield _Batch(start, None, subjects)


class _ChangedSubjects:
    """Tracks the subjects with events after a position, whose rows `catch_up` will replace."""

    def __init__(self, ledger: Ledger, position: int) -> None:
        self._ledger = ledger
        self._seen = position
        self._subjects: set[str] = set()

    def subjects(self) -> set[str]:
        head = self._ledger.size() - 1
        self._subjects |= self._ledger.subjects_between(self._seen, head)
        self._seen = head
        return self._subjects


def _compare(ledger: Ledger, batch: _Batch, rows: Rows, changed: _ChangedSubjects) -> list[Drift]:
    with read_transaction(ledger.database) as connection:
        stored = {
            table: [
                tuple(row) for row in connection.execute(select(table).where(batch.covers(table)))
            ]
            for table in PROJECTED
        }
    # Queried after the rows were read, so that it covers every change that they could show.
    skipped = changed.subjects()
    return [
        drift
        for table in PROJECTED
        for drift in _differences(table, rows[table], stored[table])
        if drift.key["document_id"] not in skipped
    ]


def _differences(table: Table, expected: list[Row], stored: list[Row]) -> Iterator[Drift]:
    names, width = table.columns.keys(), len(table.primary_key)
    unmatched = {row[:width]: row for row in stored}

    def key_of(row: Row) -> dict[str, JsonValue]:
        return dict(zip(names, row[:width], strict=False))

    for row in expected:
        found = unmatched.pop(row[:width], None)
        if found is None:
            yield Drift(table=table.name, key=key_of(row), kind="missing")
        elif found != row:
            columns = tuple(name for name, a, b in zip(names, row, found, strict=True) if a != b)
            yield Drift(table=table.name, key=key_of(row), kind="changed", columns=columns)
    for row in unmatched.values():
        yield Drift(table=table.name, key=key_of(row), kind="unexpected")


def _replace(ledger: Ledger, batch: _Batch, rows: Rows, changed: _ChangedSubjects) -> None:
    with write_transaction(ledger.database) as connection:
        # Locks out `catch_up`, so that no row becomes newer than ours before we write.
        connection.execute(select(progress).with_for_update())
        skipped = {
            subject
            for subject in changed.subjects()
            if subject > batch.start and (batch.end is None or subject <= batch.end)
        }
        for table in PROJECTED:
            kept = table.c.document_id.in_(skipped)
            connection.execute(delete(table).where(batch.covers(table), ~kept))
        insert_rows(
            connection,
            {table: [row for row in rows[table] if row[0] not in skipped] for table in PROJECTED},
        )
