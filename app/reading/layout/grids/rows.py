"""Groups the lines of a table into rows.

A line with figures anchors a row. Any other line continues a cell, is a note under a row, or
stands alone, as the title of a section does.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from app.reading.layout.cell_text import is_figure, is_labelled, reads_on
from app.reading.layout.grids.columns import GridRow, place
from app.reading.layout.rules import Rules
from app.reading.layout.runs import Row, Run, gap_between
from app.reading.layout.table import Edges

NOTE_GAP = 0.9
"""Line heights of white space, past which a line is no part of the row above or below it."""
_OVERLAP = -0.2
"""Line heights. Lines that overlap by more are in one row."""
_PADDED = 0.55
"""Line heights of white space, which the lines of one cell seldom have between them."""
_FULL_LINE = 0.75
"""The share of the way to the next column at which text is taken to wrap, where no rule says."""


class RowBuilder:
    def __init__(self, lines: Sequence[Row], columns: Sequence[Edges], rules: Rules) -> None:
        self._lines, self._columns, self._rules = lines, columns, rules
        self._placed = [place(line, columns) for line in lines]
        self._text_column, self.figure_columns = _column_roles(self._placed)
        self.anchors = [index for index in range(len(lines)) if self._is_anchor(index)]

    def rows(self) -> list[GridRow]:
        starts = [self._first_line(a, b) for a, b in pairwise([-1, *self.anchors])]
        rows = self._placed[: starts[0]]
        for anchor, (start, end) in zip(
            self.anchors, pairwise([*starts, len(self._lines)]), strict=True
        ):
            rows += self._row(start, anchor, end)
        return rows

    def _is_anchor(self, index: int) -> bool:
        line = self._placed[index]
        filled = self.figure_columns & line.cells.keys()
        # A word may stand for the figures: `Delivery  free`.
        is_priced = len(line.cells) > 1 and max(self.figure_columns, default=-1) in filled
        return is_priced or any(is_figure(line.text(column)) for column in filled)

    def _gap_above(self, index: int) -> float:
        return gap_between(self._lines[index - 1], self._lines[index])

    def _is_ruled_above(self, index: int) -> bool:
        return self._rules.separate(self._lines[index - 1], self._lines[index])

    def _first_line(self, previous: int, anchor: int) -> int:
        """Where a row starts. Its figures may be level with its first, middle or last line."""
        choices = range(previous + 1, anchor + 1)
        if len(choices) == 1:
            return anchor
        if ruled := [index for index in choices if index and self._is_ruled_above(index)]:
            return ruled[-1]
        # A date or an item number opens a row.
        for index in reversed(choices):
            column = min(self._placed[index].cells)
            is_key = column < self._text_column and is_figure(self._placed[index].text(column))
            if is_key and index < anchor and column not in self._placed[anchor].cells:
                return index
        if previous < 0:
            return 0
        gaps = {index: self._gap_above(index) for index in choices}
        widest = [index for index in choices if gaps[index] > max(gaps.values()) - 0.15]
        start = widest[-1]
        while start - 1 in widest and self._opens_in_lower_case(start):
            start -= 1
        return widest[-1] if self._opens_in_lower_case(start) else start

    def _opens_in_lower_case(self, index: int) -> bool:
        return self._placed[index].text(self._text_column)[:1].islower()

    def _row(self, start: int, anchor: int, end: int) -> list[GridRow]:
        """The row of an anchor, between any lines before and after it that stand alone."""
        first = anchor
        while first > start and self._leads_into(first - 1, anchor):
            first -= 1
        row = GridRow(column_spans=self._placed[anchor].column_spans)
        last = next((index for index in range(anchor + 1, end) if self._is_apart(index)), end)
        for index in range(first, last):
            for column, runs in self._placed[index].cells.items():
                if index <= anchor or self._is_part(row, index, column):
                    row.cells.setdefault(column, []).extend(runs)
                else:
                    row.notes += runs
        return [*self._placed[start:first], row, *self._placed[last:end]]

    def _is_apart(self, index: int) -> bool:
        return self._gap_above(index) > NOTE_GAP or self._is_ruled_above(index)

    def _leads_into(self, index: int, anchor: int) -> bool:
        gap, line = self._gap_above(index + 1), self._placed[index]
        if gap > NOTE_GAP:
            return False
        below = self._placed[index + 1].cells
        may_wrap = gap < _PADDED or self._opens_in_lower_case(index + 1)
        return (
            gap < _OVERLAP
            or len(line.cells) > 1
            or any(
                column not in self._placed[anchor].cells
                or (
                    column in below and may_wrap and self._wraps(runs[-1], below[column][0], column)
                )
                for column, runs in line.cells.items()
            )
        )

    def _is_part(self, row: GridRow, index: int, column: int) -> bool:
        line = self._placed[index]
        run = line.cells[column][0]
        if column in self.figure_columns or line.column_spans.get(column, 1) > 1:
            return False
        if column not in row.cells:
            return not row.notes and not is_labelled(run.text)
        above = row.cells[column][-1]
        is_next = run.top - above.bottom < NOTE_GAP * run.height
        # Figures that stand between two lines are centred on a cell that holds both.
        is_centred = self._gap_above(index) < _OVERLAP and above not in self._lines[index - 1]
        return is_next and (is_centred or self._wraps(above, run, column))

    def _wraps(self, above: Run, below: Run, column: int) -> bool:
        """Whether a line is in the same type as the one above, and had no room there."""
        # The heights that OCR measures vary with the letters.
        slack = 0.3 if above.draw_order is None else 0.06
        if abs(above.height - below.height) > slack * above.height or is_labelled(below.text):
            return False
        if reads_on(above.text, below.text):
            return True
        left, right = self._columns[column]
        if column + 1 < len(self._columns):
            following = self._columns[column + 1][0]
            if ruled := self._rules.crossing(above, right, following):
                right = max(right, ruled[0] - above.height / 2)
            else:
                right = max(right, left + _FULL_LINE * (following - left))
        word_left, word_right = below.word_edges()[0]
        return above.right + above.height / 4 + word_right - word_left > right


def _column_roles(lines: Sequence[GridRow]) -> tuple[int, set[int]]:
    """The column with the most text, and the columns of figures after it (or else before it)."""
    letters: Counter[int] = Counter()
    votes: Counter[int] = Counter()
    for line in lines:
        figures = {column for column in line.cells if is_figure(line.text(column))}
        for column in line.cells:
            letters[column] += 0 if column in figures else len(line.text(column))
            # The labels of totals stand in the columns of figures, on lines with few cells.
            if figures and len(line.cells) > 1:
                votes[column] += len(line.cells) ** 2 * (1 if column in figures else -1)
    numeric = {column for column, vote in votes.items() if vote > 0}
    text_column = max(letters.keys() - numeric, key=lambda column: letters[column], default=-1)
    return text_column, {column for column in numeric if column > text_column} or numeric
