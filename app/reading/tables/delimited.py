"""Finds tables whose cells are parted by commas, semicolons, bars or tabs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from app.reading.layout.cell_text import are_headings, is_figure
from app.reading.layout.table import Cell, Row, Table, make_table
from app.reading.tables.sections import Section, sections, split_tables

# Prose has a space after its commas, and an amount has digits around them.
_SEPARATES = {
    "|": re.compile(r"\|"),
    ";": re.compile(r";(?! )"),
    ",": re.compile(r"(?<!\d),(?!\s)|,[^\d\s]|\A[\d,./:-]+\Z"),
}
_RULED_LINE = re.compile(r"[-=+|:_ \t]*")


class _Record(NamedTuple):
    line: str
    row: Row
    num_fields: int


def separated_tables(text: str, delimiter: str) -> Iterator[Table]:
    """The tables in CSV (RFC 4180) with one of its usual delimiters, or in Markdown."""
    if delimiter not in text:
        return
    lines: list[Row] = []
    records, width = list(_records(text, delimiter)), 0
    for index, record in enumerate(records, 1):
        following = records[index] if index < len(records) else None
        is_separated = _SEPARATES[delimiter].search(record.line) is not None
        if is_separated and following and _opens_table(text, record, following):
            width = record.num_fields
        elif record.line.strip() and record.num_fields != width and not is_separated:
            width = 0
        if not width:
            yield from split_tables(text, lines)
            lines = []
        elif record.row.cells and record.row.cells[-1].column >= width:
            lines.append(record.row._replace(is_guessed=True))
        else:
            lines.append(record.row)
    yield from split_tables(text, lines)


def tabbed_tables(text: str) -> Iterator[Table]:
    if "\t" in text:
        for section in sections(text, [record.row for record in _records(text, "\t")]):
            yield _aligned(text, section)


def _records(text: str, delimiter: str) -> Iterator[_Record]:
    # The `csv` module does not give offsets.
    mark = re.escape(delimiter)
    field = re.compile(rf' *"((?:[^"]|""){{0,2000}}+)" *(?={mark}|\n|\Z)|([^{mark}\n]*)')
    position = 0
    while position < len(text):
        start, cells, column = position, [], 0
        while match := field.match(text, position):
            group = 1 if match[1] is not None else 2
            if content := match[group].strip():
                first = match.start(group) + match[group].index(content)
                cells.append(Cell(column, first, first + len(content)))
            position, column = match.end() + 1, column + 1
            if not text.startswith(delimiter, match.end()):
                break
        line = text[start : position - 1]
        if not (cells and _RULED_LINE.fullmatch(line)):
            yield _Record(line, Row(tuple(cells)), column)


def _opens_table(text: str, record: _Record, following: _Record) -> bool:
    cells, below = ([cell.of(text) for cell in one.row.cells] for one in (record, following))
    if record.num_fields != following.num_fields or "\t" in record.line:
        return False
    has_figure = any(map(is_figure, below))
    if are_headings(cells):
        return has_figure or len(cells) > 2
    # A till receipt's `TEA,HOT 2 1,500 3,000` has commas too, and spaces between its numbers.
    return len(cells) > 2 and has_figure and not re.search(r",\d{2,3} +\d", record.line)


def _aligned(text: str, section: Section) -> Table:
    """Text that was copied from a page has no tab for a blank cell, so its rows are ragged."""
    widths = Counter(_width(row) for row in section.rows if len(row.cells) > 2 or section.width < 3)
    width = max([*map(_width, section.headings), *(w for w, _ in widths.most_common(1))], default=0)
    width = width or max(map(_width, section.rows))
    full = [row for row in section.rows if _width(row) == width]
    heads = [row for row in section.headings if _width(row) == width]
    used = sorted({cell.column for row in (*heads, *full) for cell in row.cells})
    numeric = {
        column: _are_mostly_figures(text, list(cells))
        for column, cells in groupby(sorted(c for row in full for c in row.cells), lambda c: c[0])
    }
    keeps_blanks = any(len(row.cells) < len(used) for row in full)

    def align(row: Row) -> Row:
        if _width(row) == width or (len(row.cells) == 1 and not is_figure(row.cells[0].of(text))):
            return row
        fits = all(
            cell.column in used and numeric.get(cell.column) in (None, is_figure(cell.of(text)))
            for cell in row.cells
        )
        is_total = _width(row) == 2 and len(used) > 3 and not is_figure(row.cells[0].of(text))
        return row if keeps_blanks and fits and not is_total else _guess(text, row, used)

    # Headings that ran together leave the last ones, over the figures, in place.
    headings = [row if row in heads else _guess(text, row, used, 1) for row in section.headings]
    return make_table(headings, [align(row) for row in section.rows])


def _width(row: Row) -> int:
    return row.cells[-1].column + 1


def _are_mostly_figures(text: str, cells: Sequence[Cell]) -> bool:
    return 2 * sum(is_figure(cell.of(text)) for cell in cells) > len(cells)


def _guess(text: str, row: Row, columns: Sequence[int], num_leading: int | None = None) -> Row:
    """Puts the figures that end a row in the last columns, and the rest in the first."""
    cells = list(row.cells)
    words = [index for index, cell in enumerate(cells) if not is_figure(cell.of(text))]
    if (excess := len(cells) - len(columns)) > 0:
        first = min(*words[:1], len(columns) - 1) if words else 0
        last = cells[first + excess]
        cells[first : first + excess + 1] = [cells[first]._replace(end=last.end)]
    if num_leading is None:
        num_leading = words[-1] + 1 if words else 0
    num_blank = len(columns) - len(cells)
    placed = (
        cell._replace(column=columns[index if index < num_leading else index + num_blank])
        for index, cell in enumerate(cells)
    )
    return row._replace(cells=tuple(placed), is_guessed=len(row.cells) != len(columns))
