"""Writes the text of a page from its runs: tables row by row, and the rest in reading order."""

from collections.abc import Iterable, Sequence

from app.reading.layout.boxes import WordBox
from app.reading.layout.direction import is_right_to_left, join_phrases, mirrored
from app.reading.layout.grids.columns import GridRow
from app.reading.layout.grids.find import find_grids
from app.reading.layout.order import reading_order, separated_runs
from app.reading.layout.page import DocumentPage
from app.reading.layout.rules import Rules
from app.reading.layout.runs import Row, Run, group_rows
from app.reading.layout.table import Cell, Span, Table
from app.reading.layout.table import Row as TableRow


def layout_page(
    layers: Iterable[Sequence[Run]], rules: Rules | None = None, *, is_unread: bool = False
) -> DocumentPage:
    """Builds a page from layers of runs, each in one direction. `rules` go with the first layer."""
    writer = _Writer()
    for index, layer in enumerate(layers):
        lines = [join_phrases(line) for line in group_rows(layer)]
        searched, ruled = lines, rules if rules and not index else Rules()
        if is_right_to_left(layer):
            searched = [mirrored(line) for line in lines]
            ruled = Rules((-x1, y0, -x0, y1) for x0, y0, x1, y1 in ruled.lines)
        position = 0
        for grid in find_grids(searched, ruled):
            writer.add_lines(lines[position : grid.lines.start])
            writer.tables.append(grid.to_table(writer.add_row))
            position = grid.lines.stop
        writer.add_lines(lines[position:])
    text = "".join(writer.pieces)
    return DocumentPage(text, tuple(writer.word_boxes), is_unread, tuple(writer.tables))


class _Writer:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.word_boxes: list[WordBox] = []
        self.tables: list[Table] = []
        self._length = 0

    def add_lines(self, lines: list[Row]) -> None:
        for line in reading_order(lines):
            for separator, run in separated_runs(line):
                self._add(separator, [run])

    def add_row(self, row: GridRow) -> TableRow:
        """One line, with a tab for each column, so that a wrapped cell can be quoted whole."""
        cells: list[Cell] = []
        for column, runs in sorted(row.cells.items()):
            separator = "\t" * (column - cells[-1].column) if cells else "\n" + "\t" * column
            cells.append(Cell(column, *self._add(separator, runs), row.column_spans.get(column, 1)))
        notes = []
        for line in group_rows(row.notes):
            spans = [self._add("\t" if i else "\n", [run]) for i, run in enumerate(line)]
            notes.append((spans[0][0], spans[-1][1]))
        return TableRow(tuple(cells), tuple(notes))

    def _add(self, separator: str, runs: Sequence[Run]) -> Span:
        first = len(self.word_boxes)
        if not self.pieces:
            separator = separator.removeprefix("\n")
        for run in runs:
            for index, word in enumerate(run.words):
                before = ("" if word.is_joined else " ") if index else separator
                self.pieces.append(before + word.text)
                self._length += len(self.pieces[-1])
                self.word_boxes.append(
                    WordBox(self._length - len(word.text), self._length, word.box)
                )
            separator = " "
        return self.word_boxes[first].start, self._length
