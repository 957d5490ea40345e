"""The tables of a reading, each one whole across its pages."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from app.reading.layout.cell_text import is_figure
from app.reading.layout.table import Column, Row, Table
from app.reading.result import Reading
from app.reading.tables.aligned import aligned_tables
from app.reading.tables.delimited import separated_tables, tabbed_tables

_FINDERS: tuple[Callable[[str], Iterable[Table]], ...] = (
    tabbed_tables,
    *(partial(separated_tables, delimiter=delimiter) for delimiter in "|;,"),
    aligned_tables,
)
_MAX_TABLES_BETWEEN = 3
"""A page's footer and the next one's header may be small tables themselves."""


@dataclass
class _Joined:
    columns: tuple[Column, ...]
    rows: list[Row]
    page: int


def find_tables(reading: Reading) -> tuple[Table, ...]:
    """The tables in the order in which they start. Every span slices `reading.text`.

    They are the ones that the reader stored, and those in the rest of the text. That covers text
    files, and readings that were stored without tables.
    """
    text, joined = reading.text, list[_Joined]()
    stored = {table.extent for table in reading.tables}
    for table in _with_text_tables(text, reading.tables):
        page = reading.page_at(table.extent[0])
        # Plain text does not show where its pages end, and the sheets of a workbook do not run on.
        is_paged = table.extent in stored
        for earlier in reversed(joined[-_MAX_TABLES_BETWEEN - 1 :]):
            may_run_on = not is_paged or (page == earlier.page + 1 and bool(reading.layout))
            if may_run_on and (places := _continued_columns(text, earlier, table, page)):
                _extend(text, earlier, [_moved(row, places) for row in table.rows])
                earlier.page = page
                break
        else:
            joined.append(_Joined(table.columns, list(table.rows), page))
    return tuple(Table(table.columns, tuple(table.rows)) for table in joined)


def _with_text_tables(text: str, known: Sequence[Table]) -> list[Table]:
    """Each finder looks at the text that the ones before it have left."""
    tables = list(known)
    for finder in _FINDERS:
        tables += [
            table.shifted(start)
            for start, end in list(_gaps(text, tables))
            for table in finder(text[start:end])
        ]
        tables.sort(key=lambda table: table.extent)
    return tables


def _gaps(text: str, tables: Sequence[Table]) -> Iterator[tuple[int, int]]:
    """The whole lines between tables."""
    position = 0
    for start, end in (table.extent for table in tables):
        yield position, max(position, text.rfind("\n", position, start))
        position = text.find("\n", end) + 1 or len(text)
    yield position, len(text)


def _continued_columns(text: str, earlier: _Joined, table: Table, page: int) -> list[int] | None:
    """Where a table's columns are in an earlier one, if it continues that one."""
    names, earlier_names = ([c.name(text) for c in t.columns] for t in (table, earlier))
    if any(names):
        if names == earlier_names:
            return list(range(len(names)))
        if list(filter(None, names)) != list(filter(None, earlier_names)):
            return None
    elif page == earlier.page or len(names) < min(3, len(earlier_names)):
        return None
    places = [_nearest(earlier.columns, column) for column in table.columns]
    found = [place for place in places if place is not None]
    return found if len(set(found)) == len(places) else None


def _nearest(columns: Sequence[Column], column: Column) -> int | None:
    if column.edges is None:
        return None
    left, right = column.edges
    overlaps = {
        index: min(right, other.edges[1]) - max(left, other.edges[0])
        for index, other in enumerate(columns)
        if other.edges
    }
    best = max(overlaps, key=lambda index: overlaps[index], default=None)
    return best if best is not None and overlaps[best] > 0 else None


def _moved(row: Row, places: Sequence[int]) -> Row:
    return row._replace(cells=tuple(c._replace(column=places[c.column]) for c in row.cells))


def _extend(text: str, table: _Joined, rows: list[Row]) -> None:
    """Adds the next page's rows. A short row on each side with the same sum carries it over."""
    last, first = table.rows[-1], rows[0]
    is_short = 2 * max(len(last.cells), len(first.cells)) <= len(table.columns) + 1
    amount = last.cells[-1].of(text)
    if is_short and is_figure(amount) and amount == first.cells[-1].of(text):
        table.rows[-1], rows[0] = last._replace(is_carried=True), first._replace(is_carried=True)
    table.rows += rows
