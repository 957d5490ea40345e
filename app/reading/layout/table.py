"""A table as rows and columns of spans. These tuples are stored, so fields are only ever added."""

from collections.abc import Sequence
from typing import NamedTuple

Span = tuple[int, int]
"""Start and end, in code points of the stored text."""

Edges = tuple[float, float]
"""Left and right."""


class Cell(NamedTuple):
    """A cell that has text. A merged cell stands once, in its first row and column."""

    column: int
    start: int
    end: int
    column_span: int = 1
    row_span: int = 1
    wrapped: tuple[Span, ...] = ()
    """Its further lines, where other cells come between them, as they do in a text file."""

    @property
    def spans(self) -> tuple[Span, ...]:
        return (self.start, self.end), *self.wrapped

    def of(self, text: str) -> str:
        return _joined(text, self.spans)


class Row(NamedTuple):
    cells: tuple[Cell, ...]
    """In column order. A blank cell is left out, and the others keep their columns."""
    notes: tuple[Span, ...] = ()
    """The lines under the row that do not continue one of its cells."""
    is_guessed: bool = False
    """Whether the text did not say which cells are blank, so that the columns are a guess."""
    is_carried: bool = False
    """Whether it is a sum that ends one page and opens the next."""

    def cell(self, column: int) -> Cell | None:
        return next((cell for cell in self.cells if cell.column == column), None)


class Column(NamedTuple):
    heading: tuple[Span, ...] = ()
    """From the top, including a heading that it shares with its neighbours."""
    edges: Edges | None = None
    """Where it stands on its page, if that is known. Only comparable within a document."""

    def name(self, text: str) -> str:
        return _joined(text, self.heading)


class Table(NamedTuple):
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    """The rows under the headings, subtotals and totals included."""

    @property
    def extent(self) -> Span:
        spans = [span for column in self.columns for span in column.heading]
        for row in (self.rows[0], self.rows[-1]):
            spans += (*row.notes, *(span for cell in row.cells for span in cell.spans))
        return min(start for start, _ in spans), max(end for _, end in spans)

    def shifted(self, offset: int) -> "Table":
        def shift(spans: tuple[Span, ...]) -> tuple[Span, ...]:
            return tuple((start + offset, end + offset) for start, end in spans)

        def shift_cell(cell: Cell) -> Cell:
            start, end = cell.start + offset, cell.end + offset
            return cell._replace(start=start, end=end, wrapped=shift(cell.wrapped))

        if not offset:
            return self
        return Table(
            tuple(column._replace(heading=shift(column.heading)) for column in self.columns),
            tuple(
                row._replace(cells=tuple(map(shift_cell, row.cells)), notes=shift(row.notes))
                for row in self.rows
            ),
        )


def make_table(headings: Sequence[Row], rows: Sequence[Row], edges: Sequence[Edges] = ()) -> Table:
    """Puts rows under their rows of headings. Drops the columns in which no cell starts."""
    used = sorted({cell.column for row in (*headings, *rows) for cell in row.cells})
    numbers = {column: number for number, column in enumerate(used)}

    def covered(cell: Cell) -> list[int]:
        return [c for c in range(cell.column, cell.column + cell.column_span) if c in numbers]

    def renumbered(cell: Cell) -> Cell:
        return cell._replace(column=numbers[cell.column], column_span=len(covered(cell)))

    names: dict[int, list[Span]] = {column: [] for column in used}
    for cell in (cell for row in headings for cell in row.cells):
        for column in covered(cell):
            names[column] += cell.spans
    return Table(
        tuple(Column(tuple(names[column]), edges[column] if edges else None) for column in used),
        tuple(row._replace(cells=tuple(map(renumbered, row.cells))) for row in rows),
    )


def _joined(text: str, spans: Sequence[Span]) -> str:
    return " ".join(word for start, end in spans for word in text[start:end].split())
