"""Queries the projection tables for the next batch of candidate documents.

Each query scans one index in order of arrival and stops at its limit. The other conditions are
subqueries that the planner cannot turn into joins, so the ledger's size does not affect the cost.
The indexes of words and ranges are in another order, and `_first_matches` says how they are used.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Select,
    any_,
    func,
    literal,
    or_,
    select,
    text,
)

from ledger.database.connections import is_sqlite
from projections.search.ranges import FieldRange, rank
from projections.search.text_index import positions_with
from projections.tables import (
    conclusions,
    documents,
    extractions,
    lookups,
    other_sources,
    ranks,
    texts,
)

# To choose the most selective index, up to this many entries of each are counted.
_SAMPLE_SIZE = 1000
# This many documents are tested one by one for words and ranges, before their indexes are read.
_PROBE_SIZE = 500
# Expecting few matches, PostgreSQL would fetch them all and sort them, and compile that plan too.
_FORCE_SCAN = text(
    "SELECT set_config('enable_sort', 'off', true), set_config('enable_seqscan', 'off', true),"
    " set_config('jit', 'off', true)"
)

# A document's position of arrival, and its id.
Arrival = tuple[int, str]


@dataclass(frozen=True)
class Conditions:
    """Conditions on a document's current rows in the projection tables."""

    states: Sequence[str]
    keys: Sequence[str]
    status: str | None = None
    extractor: str | None = None
    words: Sequence[str] = ()
    ranges: Sequence[FieldRange] = ()

    def indexed(self) -> list[tuple[Column[str], str]]:
        """Returns the conditions that have an index in order of arrival."""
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
    """A range of arrival positions, from which to take the first or last `limit` documents."""

    positions: range
    limit: int
    newest_first: bool

    def contains(self, position: ColumnElement[int]) -> ColumnElement[bool]:
        return position.between(self.positions.start, self.positions.stop - 1)

    def scanned_part(self, found: Sequence[Arrival]) -> "Window":
        """Returns the part that was scanned to find these: all of it, if fewer than the limit."""
        if len(found) < self.limit:
            return self
        start, stop, last = self.positions.start, self.positions.stop, found[-1][0]
        part = range(last, stop) if self.newest_first else range(start, last + 1)
        return replace(self, positions=part)

    def without(self, part: "Window") -> "Window":
        whole, done = self.positions, part.positions
        rest = range(whole.start, done.start) if self.newest_first else range(done.stop, whole.stop)
        return replace(self, positions=rest)


def next_candidates(
    connection: Connection, current: Conditions, fixed: Conditions, window: Window, later: range
) -> tuple[list[str], Window]:
    """Returns the ids that may have matched before the `later` events, and the remaining window.

    The tables show the present. A document that no `later` event changed must meet the `current`
    conditions. One that has changed can be ruled out only by the `fixed` ones.
    """
    if not is_sqlite(connection):
        connection.execute(_FORCE_SCAN)
    unchanged = _first_matches(connection, current, window)
    covered = window.scanned_part(unchanged)
    changed = _fetch(connection, _changed_since(connection, fixed, covered, later), covered)
    covered = covered.scanned_part(changed)
    found = sorted({*unchanged, *changed}, reverse=window.newest_first)
    ids = [id_ for position, id_ in found if position in covered.positions]
    return ids, window.without(covered)


class _Unordered(NamedTuple):
    """A condition whose index is not in order of arrival."""

    test: Callable[[Select[int, str]], ColumnElement[bool]]
    """Gives the condition on the document that a scan is at."""
    positions: Select[int]
    """From the index: every document that may meet it."""


def _first_matches(connection: Connection, conditions: Conditions, window: Window) -> list[Arrival]:
    """The first few documents fill a page for a common word, and a rare word's index is short."""
    scan = _index_scan(connection, conditions, window)
    unordered = [_in_range(each) for each in conditions.ranges]
    if conditions.words:
        unordered.insert(0, _with_words(connection, conditions.words))
    if not unordered:
        return _fetch(connection, scan, window)

    def matching(query: Select[int, str], tested: Sequence[_Unordered]) -> list[Arrival]:
        return _fetch(connection, query.where(*(each.test(query) for each in tested)), window)

    probe = replace(window, limit=_PROBE_SIZE)
    near = probe.scanned_part(_fetch(connection, scan, probe))
    nearest = scan.where(near.contains(scan.selected_columns[0]))
    found = matching(nearest, unordered)
    if len(found) == window.limit or near.positions == window.positions:
        return found
    rarest = unordered[0]
    if len(unordered) > 1:
        rarest = min(unordered, key=lambda each: len(matching(nearest, [each])))
    listed = rarest.positions.where(window.contains(rarest.positions.selected_columns[0]))
    row = documents.c
    # An array makes PostgreSQL look each position up, where a join would scan every document.
    is_listed = (
        row.position.in_(listed)
        if is_sqlite(connection)
        else row.position == any_(func.array(listed.scalar_subquery()))
    )
    among = select(row.position, row.document_id).where(is_listed)
    return matching(_restrict(among, conditions), unordered)


def _with_words(connection: Connection, words: Sequence[str]) -> _Unordered:
    def test(scan: Select[int, str]) -> ColumnElement[bool]:
        own = _document_column(scan, texts.c.words)
        spaced = literal(" ").concat(own.selected_columns[0])
        return _has_row(own.where(*(spaced.like(f"% {word}%") for word in words)))

    return _Unordered(test, positions_with(connection, words))


def _in_range(wanted: FieldRange) -> _Unordered:
    low, high = rank(wanted.low), rank(wanted.high)

    def test(scan: Select[int, str]) -> ColumnElement[bool]:
        row = ranks.alias().c
        own = select(row.rank).where(row.document_id == scan.selected_columns[1])
        return _has_row(own.where(row.key == wanted.key, row.rank.between(low, high)))

    row = ranks.c
    listed = select(row.position).where(row.key == wanted.key, row.rank.between(low, high))
    return _Unordered(test, listed)


def _has_row(query: Select[Any]) -> ColumnElement[bool]:
    """As EXISTS, which PostgreSQL would turn into a join."""
    return query.with_only_columns(func.count(), maintain_column_froms=True).scalar_subquery() > 0


def _changed_since(
    connection: Connection, fixed: Conditions, window: Window, later: range
) -> Select[int, str]:
    row = documents.c
    if fixed.keys or len(later) > len(window.positions):
        query = _index_scan(connection, fixed, window)
        return query.where(_document_column(query, row.changed).scalar_subquery() >= later.start)
    # There are few later events, so start from them. `+ 0` keeps the planner off the arrival index.
    arrival = row.position + 0
    query = select(arrival, row.document_id).where(row.changed >= later.start)
    return query.where(window.contains(arrival), row.state.concat("").in_(fixed.states))


def _index_scan(connection: Connection, conditions: Conditions, window: Window) -> Select[int, str]:
    def entries(row: Any) -> Select[int, str]:
        return select(row.position, row.document_id).where(window.contains(row.position))

    def length(scan: Select[int, str]) -> int:
        sample = scan.order_by(scan.selected_columns[0]).limit(_SAMPLE_SIZE).subquery()
        return connection.execute(select(func.count()).select_from(sample)).scalar_one()

    scans = [entries(key.table.c).where(key == value) for key, value in conditions.indexed()]
    query = min(scans, key=length) if len(scans) > 1 else (*scans, entries(documents.c))[0]
    return _restrict(query, conditions)


def _restrict(query: Select[int, str], conditions: Conditions) -> Select[int, str]:
    """Adds every condition but those on words and ranges."""
    needed = conditions.indexed()
    if conditions.extractor is not None and "@" in conditions.extractor:
        needed.append((extractions.c.extractor_version, conditions.extractor))
    return query.where(
        _document_column(query, documents.c.state).scalar_subquery().in_(conditions.states),
        *(literal(value).in_(_document_column(query, column)) for column, value in needed),
    )


def _document_column(scan: Select[int, str], column: Column[Any]) -> Select[Any]:
    """Returns a correlated subquery for that column of the scanned document's rows."""
    rows = column.table.alias().c
    return select(rows[column.name]).where(rows.document_id == scan.selected_columns[1])


def _fetch(connection: Connection, query: Select[int, str], window: Window) -> list[Arrival]:
    arrival = query.selected_columns[0]
    query = query.order_by(arrival.desc() if window.newest_first else arrival).limit(window.limit)
    return [(position, id_) for position, id_ in connection.execute(query)]


def rests_on(ids: Collection[str]) -> ColumnElement[bool]:
    """A condition on `extractions`: it used one of these engines, heads or extractor versions."""
    own, other = extractions.c, other_sources.c
    same = other.document_id == own.document_id, other.extraction_id == own.extraction_id
    has_other = select(other.source_id).where(*same, other.source_id.in_(ids)).exists()
    return or_(own.engine_id.in_(ids), own.extractor_version.in_(ids), has_other)
