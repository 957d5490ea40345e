"""Finds the columns of a table, and puts the runs of a line into them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from app.reading.layout.cell_text import is_figure
from app.reading.layout.runs import Row, Run
from app.reading.layout.table import Edges


@dataclass
class GridRow:
    """A line of a table, or a row that is made of several lines."""

    cells: dict[int, list[Run]] = field(default_factory=dict)
    column_spans: dict[int, int] = field(default_factory=dict)
    notes: list[Run] = field(default_factory=list)

    def text(self, column: int) -> str:
        return " ".join(run.text for run in self.cells.get(column, ()))


def line_up(heading: Row, body: list[Row]) -> list[Row]:
    """Moves cells under their headings if equal gaps show that they were typed between spaces."""
    full = [line for line in body if len(line) == len(heading) > 2]
    gaps = [b.left - a.right for line in (heading, *full) for a, b in pairwise(line)]
    if not full or max(gaps) - min(gaps) > heading[0].height / 8:
        return body

    def moved(line: Row) -> Row:
        pairs = zip(line, heading, strict=True)
        return [replace(run, left=over.left, right=over.right) for run, over in pairs]

    return [moved(line) if len(line) == len(heading) else line for line in body]


def find_columns(headings: Sequence[Row], body: Sequence[Row]) -> list[Edges]:
    """The fullest lines decide, so that a total's label or a long note joins no two columns."""
    columns: list[Edges] = []
    lines = sorted([*body, *headings], key=len, reverse=True)
    for line in lines:
        if 2 * len(line) <= len(lines[0]):
            break
        for run in line:
            hit = _overlapped(columns, run)
            if not hit:
                columns.insert(hit.start, (run.left, run.right))
            elif len(hit) == 1:
                left, right = columns[hit.start]
                columns[hit.start] = min(left, run.left), max(right, run.right)
    return _match_headings(columns, headings, body) if headings else columns


def place(line: Row, columns: Sequence[Edges], *, is_heading: bool = False) -> GridRow:
    placed = GridRow()
    for run in (part for whole in line for part in _split(whole, columns, is_heading)):
        hit = _overlapped(columns, run)
        if not hit:
            beside = range(max(hit.start - 1, 0), min(hit.start + 1, len(columns)))
            column = min(beside, key=lambda index: _distance(columns[index], run))
        elif len(hit) > 1 and is_figure(run.text):
            column = min(hit, key=lambda index: _distance(columns[index], run))
        else:
            column = hit.start
            placed.column_spans[column] = len(hit)
        placed.cells.setdefault(column, []).append(run)
    for column, following in pairwise(sorted(placed.cells)):
        placed.column_spans[column] = min(placed.column_spans.get(column, 1), following - column)
    return placed


def _overlapped(columns: Sequence[Edges], run: Run) -> range:
    first = bisect_right(columns, run.left, key=lambda edges: edges[1])
    return range(first, bisect_left(columns, run.right, key=lambda edges: edges[0]))


def _distance(edges: Edges, run: Run) -> float:
    """Negative where they overlap."""
    return max(edges[0], run.left) - min(edges[1], run.right)


def _split(run: Run, columns: Sequence[Edges], is_heading: bool) -> Iterator[Run]:
    """Parts neighbouring cells that were set so close as to read as one."""
    for index in _overlapped(columns, run)[:-1]:
        parts = run.split_between(columns[index][1], columns[index + 1][0])
        if parts and (is_heading or _are_cells(parts, columns[index : index + 2])):
            yield parts[0]
            run = parts[1]
    yield run


def _are_cells(parts: Sequence[Run], columns: Sequence[Edges]) -> bool:
    """Whether one part is a figure that is lined up with its column, and no part of a sentence."""
    return any(
        is_figure(part.text)
        and min(abs(part.left - left), abs(part.right - right)) < part.height / 4
        for part, (left, right) in zip(parts, columns, strict=True)
    )


def _match_headings(
    columns: list[Edges], headings: Sequence[Row], body: Sequence[Row]
) -> list[Edges]:
    """Joins a heading to figures that are aligned the other way, and text to the text before it."""
    named = {index for line in headings for run in line for index in _overlapped(columns, run)}
    filled: dict[int, list[bool]] = {}
    for run in (run for line in body if len(line) > 1 for run in line):
        for index in _overlapped(columns, run)[:1]:
            filled.setdefault(index, []).append(is_figure(run.text))
    textual = {index for index, figures in filled.items() if 2 * sum(figures) < len(figures)}
    vacant, joins_previous = named - filled.keys(), set()
    for index in sorted(filled.keys() - named):
        if index - 1 in vacant or {index - 1, index} <= textual:
            joins_previous.add(index)
        elif index + 1 in vacant:
            vacant.remove(index + 1)
            joins_previous.add(index + 1)
    joined: list[Edges] = []
    for index, (left, right) in enumerate(columns):
        joined.append((joined.pop()[0] if index in joins_previous else left, right))
    return joined
