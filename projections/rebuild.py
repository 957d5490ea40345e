"""Makes every row again from the events, or only compares.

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
# A wrecked table should not make a report as long as itself.
MAX_DRIFT_NAMED = 1000


class Drift(Value):
    """A stored row that is not what the events give."""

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
    """The first of the rows that differed; a rebuild has mended them, a check has not."""


@dataclass(frozen=True)
class _Range:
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
    """`on_progress` is told how many more documents are done."""
    # Empty tables have nothing to compare with, so they are filled in the same pass as the digest.
    empty = projected_position(ledger) < 0 and not check
    position = ledger.size() - 1 if empty else catch_up(ledger)
    digests = {table: hashlib.sha256() for table in PROJECTED}
    newer = _Newer(ledger, position)
    drifted: list[Drift] = []
    num_drifted = num_documents = 0
    for span, rows in _projected(ledger, position):
        for table, found in rows.items():
            digests[table].update(b"".join([to_json(row) + b"\n" for row in found]))
        drift = [] if empty else _compare(ledger, span, rows, newer)
        num_drifted += len(drift)
        drifted += drift[: MAX_DRIFT_NAMED - len(drifted)]
        if empty or (drift and not check):
            _replace(ledger, span, rows, newer)
        num_documents += len(rows[PROJECTED[0]])
        on_progress(len(rows[PROJECTED[0]]))
    if empty:
        # If a runner has set out meanwhile, it may have put older rows over ours, and must go on.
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


def _projected(ledger: Ledger, position: int) -> Iterator[tuple[_Range, Rows]]:
    work = partial(_project, position=position)
    with map_in_workers(ledger, work, _ranges(ledger)) as done:
        for span, found in done:
            yield span, dict(zip(PROJECTED, found or work(ledger, span), strict=True))


def _project(ledger: Ledger, span: _Range, position: int) -> list[list[Row]]:
    """A list for each table: a table is not itself any more once it has crossed processes."""
    rows = project(ledger, span.subjects, position, strict=True)
    return [rows[table] for table in PROJECTED]


def _ranges(ledger: Ledger) -> Iterator[_Range]:
    start = ""
    while len(subjects := ledger.subjects(start, BATCH_SUBJECTS)) == BATCH_SUBJECTS:
        yield _Range(start, subjects[-1], subjects)
        start = subjects[-1]
    yield _Range(start, None, subjects)


class _Newer:
    """The subjects with events after a position. The runner makes their rows afresh anyway."""

    def __init__(self, ledger: Ledger, position: int) -> None:
        self._ledger = ledger
        self._seen = position
        self._subjects: set[str] = set()

    def subjects(self) -> set[str]:
        head = self._ledger.size() - 1
        self._subjects |= self._ledger.subjects_between(self._seen, head)
        self._seen = head
        return self._subjects


def _compare(ledger: Ledger, span: _Range, rows: Rows, newer: _Newer) -> list[Drift]:
    with read_transaction(ledger.database) as connection:
        stored = {
            table: [
                tuple(row) for row in connection.execute(select(table).where(span.covers(table)))
            ]
            for table in PROJECTED
        }
    # Asked after the rows were read, so that it covers every change that they could show.
    skipped = newer.subjects()
    return [
        drift
        for table in PROJECTED
        for drift in _differences(table, rows[table], stored[table])
        if drift.key["document_id"] not in skipped
    ]


def _differences(table: Table, expected: list[Row], stored: list[Row]) -> Iterator[Drift]:
    names, width = table.columns.keys(), len(table.primary_key)
    unmatched = {row[:width]: row for row in stored}

    def named(row: Row) -> dict[str, JsonValue]:
        return dict(zip(names, row[:width], strict=False))

    for row in expected:
        found = unmatched.pop(row[:width], None)
        if found is None:
            yield Drift(table=table.name, key=named(row), kind="missing")
        elif found != row:
            columns = tuple(name for name, a, b in zip(names, row, found, strict=True) if a != b)
            yield Drift(table=table.name, key=named(row), kind="changed", columns=columns)
    for row in unmatched.values():
        yield Drift(table=table.name, key=named(row), kind="unexpected")


def _replace(ledger: Ledger, span: _Range, rows: Rows, newer: _Newer) -> None:
    with write_transaction(ledger.database) as connection:
        # With the runner locked out, no row can become newer than ours between asking and writing.
        connection.execute(select(progress).with_for_update())
        skipped = {
            subject
            for subject in newer.subjects()
            if subject > span.start and (span.end is None or subject <= span.end)
        }
        for table in PROJECTED:
            kept = table.c.document_id.in_(skipped)
            connection.execute(delete(table).where(span.covers(table), ~kept))
        insert_rows(
            connection,
            {table: [row for row in rows[table] if row[0] not in skipped] for table in PROJECTED},
        )
