"""Writes the tables of HTML, DOCX and XLSX files as text: a line a row, and a tab a column."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from app.reading.decoding import normalise_text
from app.reading.layout.cell_text import is_figure
from app.reading.layout.table import Cell, Row, Table
from app.reading.tables.sections import split_tables

_MAX_EMPTY_CELLS = 16
"""Empty cells keep a row's values under their headings. Past this many they only use up tokens."""
MAX_SPAN = 1000
"""The HTML standard's limit on the columns of one cell."""


class SourceCell(NamedTuple):
    text: str
    column: int
    column_span: int = 1
    row_span: int = 1


class SourceRow(NamedTuple):
    cells: tuple[SourceCell, ...]
    is_heading: bool = False
    """Whether the file marks it as one."""


SourceTable = tuple[SourceRow, ...]


def write_table(table: SourceTable) -> tuple[str, list[Table]]:
    """The text, and the tables in it. A sheet, or a table that lays out a page, may hold many."""
    rows = [list(_tidied(row.cells)) for row in table]
    used = sorted({cell.column for row in rows for cell in row})
    places = {column: index for index, column in enumerate(used)}
    pieces: list[str] = []
    lines, length = [], 0
    for row in rows:
        cells, previous = list[Cell](), 0
        for text, column, column_span, row_span in row:
            line_break = "\n" if pieces and not cells else ""
            tabs = "\t" * min(places[column] - previous, _MAX_EMPTY_CELLS)
            pieces.append(line_break + tabs + text)
            length, previous = length + len(pieces[-1]), places[column]
            cells.append(Cell(column, length - len(text), length, column_span, row_span))
        lines.append(Row(tuple(cells)))
    written = "".join(pieces)
    marked = {index for index, row in enumerate(table) if row.is_heading}
    return written, split_tables(written, lines, marked)


def _tidied(cells: Sequence[SourceCell]) -> Iterator[SourceCell]:
    """A row of figures becomes one line. Other cells, such as an address, keep their lines."""
    texts = [list(_lines(cell.text)) for cell in cells]
    separator = " " if any(is_figure(" ".join(lines)) for lines in texts) else "\n"
    for cell, lines in zip(cells, texts, strict=True):
        if lines:
            yield cell._replace(text=separator.join(lines))


def _lines(text: str) -> Iterable[str]:
    return filter(None, map(str.strip, normalise_text(text).replace("\t", " ").split("\n")))
