"""Cuts rows of cells, such as a sheet's, into tables, and tells their headings from their rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

from app.reading.layout.cell_text import are_headings, is_amount, is_figure, reads_on
from app.reading.layout.table import Row, Table, make_table

_MAX_LONE_LINES = 8
"""Lines of one cell between two rows. More are prose, and end the table."""
_MAX_HEADING_WORDS = 20


@dataclass
class Section:
    headings: list[Row] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    width: int = 0
    """The most cells in one of its lines."""


def split_tables(text: str, lines: Sequence[Row], marked: Collection[int] = ()) -> list[Table]:
    return [make_table(found.headings, found.rows) for found in sections(text, lines, marked)]


def sections(text: str, lines: Sequence[Row], marked: Collection[int] = ()) -> Iterator[Section]:
    """A line with no cells is blank. `marked` are the lines that the file calls headings."""
    current, lone = Section(), list[Row]()
    for index, line in enumerate(lines):
        cells = _texts(text, line)
        if len(cells) < 2 and not (cells and current.rows and is_amount(cells[0])):
            lone.append(line)
            continue
        is_apart = any(not row.cells for row in lone)
        if _is_interrupted(current, lone, line):
            yield from _finished(text, current, lone)
            current, lone = Section(), []
        if index in marked or _is_heading(text, current, lines[index : index + 4], is_apart):
            if current.rows or lone or not _are_stacked(current.headings, line):
                yield from _finished(text, current, lone)
                current = Section()
            current.headings.append(line)
        else:
            if current.width:
                current.rows += filter(_has_cells, _attach_notes(text, current, lone))
            current.rows.append(line)
        current.width, lone = max(current.width, len(cells)), []
    yield from _finished(text, current, lone)


def _texts(text: str, row: Row) -> list[str]:
    return [text[cell.start : cell.end] for cell in row.cells]


def _has_cells(row: Row) -> bool:
    return bool(row.cells)


def _is_interrupted(section: Section, lone: Sequence[Row], line: Row) -> bool:
    num_lone = sum(map(_has_cells, lone))
    if num_lone > _MAX_LONE_LINES:
        return True
    if num_lone == len(lone) or len(line.cells) == section.width:
        return False
    # Past a blank line come the totals, or the next page's rows.
    return len(line.cells) > section.width or bool(num_lone and len(line.cells) < 3)


def _is_heading(text: str, section: Section, lines: Sequence[Row], is_apart: bool) -> bool:
    cells = _texts(text, lines[0])
    if not are_headings(cells, _MAX_HEADING_WORDS):
        return False
    if section.headings and cells == _texts(text, section.headings[-1]):
        return True
    below = [_texts(text, line) for line in lines[1:] if len(line.cells) > 1]
    is_over_figures = bool(below) and any(map(is_figure, below[0]))
    if not section.width:
        return is_over_figures or len(cells) > 2 or not any(map(is_figure, chain(*below)))
    if not section.rows and _are_stacked(section.headings, lines[0]):
        return is_over_figures
    # A row may have words for its figures, so inside a table it takes more to start another.
    is_other_shape = len(cells) > section.width or (
        len(cells) > 2 and bool(below) and len(below[0]) == len(cells) != section.width
    )
    return is_over_figures and (is_apart or is_other_shape)


def _are_stacked(headings: Sequence[Row], line: Row) -> bool:
    """Whether a line subdivides the headings above it."""
    return bool(headings) and (
        any(cell.column_span > 1 or cell.row_span > 1 for cell in headings[-1].cells)
        or line.cells[0].column != headings[-1].cells[0].column
    )


def _attach_notes(text: str, section: Section, lone: Sequence[Row]) -> Sequence[Row]:
    """Gives the last row the lines directly under it, and returns the other lines."""
    if not section.rows:
        return lone
    for index, line in enumerate(lone):
        row = section.rows[-1]
        if not line.cells or index == _MAX_LONE_LINES:
            return lone[index:]
        span = line.cells[0].start, line.cells[0].end
        cell = max(row.cells, key=lambda cell: sum(map(str.isalpha, cell.of(text))))
        if not row.notes and reads_on(cell.of(text), line.cells[0].of(text)):
            longer = cell._replace(wrapped=(*cell.wrapped, span))
            row = row._replace(cells=tuple(longer if c is cell else c for c in row.cells))
        else:
            row = row._replace(notes=(*row.notes, span))
        section.rows[-1] = row
    return ()


def _finished(text: str, section: Section, lone: Sequence[Row]) -> Iterator[Section]:
    _attach_notes(text, section, lone)
    if len(section.rows) >= (1 if section.headings else 2):
        yield section
