"""From the tables, the next few documents that a search has to look at.

Each query walks one index in order of arrival and stops when it has enough. Its other conditions
are subqueries that no planner can turn into a join, so the size of the ledger does not matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Select, func, literal, select, text

from ledger.database.connections import is_sqlite
from projections.tables import conclusions, documents, extractions, lookups

# Where several indexes could be walked, so many entries of each are counted to find the shortest.
_PROBE = 1000
# Expecting few matches, PostgreSQL would fetch them all and sort them, and compile that plan too.
_ONLY_WALK = text("SELECT set_config('enable_sort', 'off', true), set_config('jit', 'off', true)")

# A document's position of arrival, and its id.
Arrival = tuple[int, str]


@dataclass(frozen=True)
class Conditions:
    """What the tables must show of a document as it stands now."""

    states: Sequence[str]
    keys: Sequence[str]
    status: str | None = None
    extractor: str | None = None

    def indexed(self) -> list[tuple[Column[str], str]]:
        """The conditions that have an index in order of arrival."""
        found = [(lookups.c.key, key) for key in self.keys]
        if self.status is not None:
            found.append((conclusions.c.status, self.status))
        if self.extractor is not None:
            found.append((conclusions.c.extractor, self.extractor.partition("@")[0]))
        if len(self.states) == 1 and "active" not in self.states:
            found.append((documents.c.state, self.states[0]))
        return found


@dataclass(frozen=True)
class Window:
    """The first or the last `limit` documents that arrived at these positions."""

    positions: range
    limit: int
    newest_first: bool

    def holds(self, position: ColumnElement[int]) -> ColumnElement[bool]:
        return position.between(self.positions.start, self.positions.stop - 1)

    def up_to(self, found: Sequence[Arrival]) -> "Window":
        """The part that was gone through to find these. Fewer than the limit took all of it."""
        if len(found) < self.limit:
            return self
        start, stop, last = self.positions.start, self.positions.stop, found[-1][0]
        part = range(last, stop) if self.newest_first else range(start, last + 1)
        return replace(self, positions=part)

    def beyond(self, part: "Window") -> "Window":
        whole, done = self.positions, part.positions
        rest = range(whole.start, done.start) if self.newest_first else range(done.stop, whole.stop)
        return replace(self, positions=rest)


def narrow(
    connection: Connection, now: Conditions, ever: Conditions, window: Window, later: range
) -> tuple[list[str], Window]:
    """The ids that may have matched before the `later` events, and the window that is left.

    What the tables say of a document held then too, unless it has changed since. If it has, only
    the conditions that hold for `ever` can rule it out.
    """
    if not is_sqlite(connection):
        connection.execute(_ONLY_WALK)
    unchanged = _first(connection, _walk(connection, now, window), window)
    covered = window.up_to(unchanged)
    changed = _first(connection, _changed(connection, ever, covered, later), covered)
    covered = covered.up_to(changed)
    found = sorted({*unchanged, *changed}, reverse=window.newest_first)
    return [id_ for position, id_ in found if position in covered.positions], window.beyond(covered)


def _changed(
    connection: Connection, ever: Conditions, window: Window, later: range
) -> Select[int, str]:
    row = documents.c
    if ever.keys or len(later) > len(window.positions):
        query = _walk(connection, ever, window)
        return query.where(_of(query, row.changed).scalar_subquery() >= later.start)
    # Few events have come since, so start from them. The sum hides the index of arrivals.
    arrival = row.position + 0
    query = select(arrival, row.document_id).where(row.changed >= later.start)
    return query.where(window.holds(arrival), row.state.concat("").in_(ever.states))


def _walk(connection: Connection, conditions: Conditions, window: Window) -> Select[int, str]:
    def entries(row: Any) -> Select[int, str]:
        return select(row.position, row.document_id).where(window.holds(row.position))

    def length(walk: Select[int, str]) -> int:
        probe = walk.order_by(walk.selected_columns[0]).limit(_PROBE).subquery()
        return connection.execute(select(func.count()).select_from(probe)).scalar_one()

    needed = conditions.indexed()
    walks = [entries(column.table.c).where(column == value) for column, value in needed]
    query = min(walks, key=length) if len(walks) > 1 else (*walks, entries(documents.c))[0]
    if conditions.extractor is not None and "@" in conditions.extractor:
        needed.append((extractions.c.extractor_version, conditions.extractor))
    return query.where(
        _of(query, documents.c.state).scalar_subquery().in_(conditions.states),
        *(literal(value).in_(_of(query, column)) for column, value in needed),
    )


def _of(walk: Select[int, str], column: Column[Any]) -> Select[Any]:
    """That column of the rows of the document at which the walk stands."""
    rows = column.table.alias().c
    return select(rows[column.name]).where(rows.document_id == walk.selected_columns[1])


def _first(connection: Connection, query: Select[int, str], window: Window) -> list[Arrival]:
    arrival = query.selected_columns[0]
    query = query.order_by(arrival.desc() if window.newest_first else arrival).limit(window.limit)
    return [(position, id_) for position, id_ in connection.execute(query)]
