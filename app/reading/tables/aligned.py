"""Finds tables in text whose columns are lined up with spaces."""

import re
from collections.abc import Iterator, Sequence
from unicodedata import east_asian_width

from app.reading.layout.grids.columns import GridRow
from app.reading.layout.grids.find import find_grids
from app.reading.layout.rules import Rules
from app.reading.layout.runs import Run, Word
from app.reading.layout.table import Cell, Row, Span, Table

_LINE_HEIGHT = 2
"""In character widths."""
_RUN = re.compile(r"\S+(?:[^\S\t]\S+)*")
_RULED_LINE = re.compile(r"[-=_+*.─━═\s]*")


def aligned_tables(text: str) -> Iterator[Table]:
    if not re.search(r"\S[^\S\n]{2,}\S", text):
        return
    lines, offset, top = [], 0, 0
    for line in text.split("\n"):
        if not _RULED_LINE.fullmatch(line):
            lines.append(list(_runs(line, offset, top)))
        # A line of dashes takes no room, so that it does not part a table from its headings.
        if not line.strip() or not _RULED_LINE.fullmatch(line):
            top += _LINE_HEIGHT
        offset += len(line) + 1
    for grid in find_grids(lines, Rules()):
        yield grid.to_table(lambda row: _row(text, row))


def _runs(line: str, offset: int, top: int) -> Iterator[Run]:
    """The box of each word holds its offsets in the text."""
    right = end = 0
    for match in _RUN.finditer(line):
        left = right + match.start() - end
        num_wide = 0 if match[0].isascii() else sum(east_asian_width(c) in "WF" for c in match[0])
        right, end, start = left + len(match[0]) + num_wide, match.end(), offset + match.start()
        words = tuple(
            Word(word[0], (start + word.start(), 0, start + word.end(), 1))
            for word in re.finditer(r"\S+", match[0])
        )
        yield Run(words, left, top, right, top + _LINE_HEIGHT)


def _row(text: str, row: GridRow) -> Row:
    cells = []
    for column, runs in sorted(row.cells.items()):
        (start, end), *wrapped = _spans(text, runs)
        cells.append(Cell(column, start, end, row.column_spans.get(column, 1), 1, tuple(wrapped)))
    return Row(tuple(cells), tuple(_spans(text, row.notes)))


def _spans(text: str, runs: Sequence[Run]) -> list[Span]:
    spans: list[Span] = []
    for run in runs:
        start, end = int(run.words[0].box[0]), int(run.words[-1].box[2])
        if spans and text[spans[-1][1] : start].isspace():
            start = spans.pop()[0]
        spans.append((start, end))
    return spans
