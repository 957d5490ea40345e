"""Finds the tables of figures among the lines of a page, in one pass."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from app.reading.layout.cell_text import (
    CURRENCY_SIGN,
    are_headings,
    is_amount,
    is_figure,
    is_number,
)
from app.reading.layout.grids.columns import GridRow, find_columns, line_up, place
from app.reading.layout.grids.rows import NOTE_GAP, RowBuilder
from app.reading.layout.rules import Rules
from app.reading.layout.runs import Row, gap_between, join_runs
from app.reading.layout.table import Edges, Table, make_table
from app.reading.layout.table import Row as TableRow

_TABLE_GAP = 4.0
"""Line heights of white space that end a table."""
_HEADING_GAP = 0.5
"""Line heights of white space within headings that take several lines."""
_MAX_HEADING_LINES = 5
_MAX_TEXT_LINES = 20
"""Lines without figures between two rows, as in a long description."""


@dataclass(frozen=True)
class Grid:
    """A table whose cells are runs."""

    lines: range
    columns: list[Edges]
    headings: list[GridRow]
    rows: list[GridRow]

    def to_table(self, convert: Callable[[GridRow], TableRow]) -> Table:
        """`convert` gives a row's spans. It is called for each row in turn, headings first."""
        headings = [convert(row) for row in self.headings]
        edges = [(round(left, 1), round(right, 1)) for left, right in self.columns]
        return make_table(headings, [convert(row) for row in self.rows], edges)


def find_grids(page: Sequence[Row], rules: Rules) -> Iterator[Grid]:
    lines = [_cells(line, rules) for line in page]
    floor = index = 0
    while index < len(lines):
        if not _has_figures(lines[index]):
            index += 1
            continue
        headings = _headings_above(lines, index, floor, rules)
        if not headings:
            start = _first_line(lines, index, floor)
            headings = range(start, start)
        body = range(headings.stop, _end(lines, index, is_headed=bool(headings)))
        if grid := _grid(lines, headings, body, rules):
            yield grid
        floor = index = body.stop


def _cells(line: Row, rules: Rules) -> Row:
    """Cuts runs at rules, and joins a currency sign to an amount that is set apart from it."""
    cells: Row = []
    for run in line:
        for x in rules.crossing(run, run.left, run.right):
            if parts := run.split_between(x, x):
                cells.append(parts[0])
                run = parts[1]
        is_signed = cells and re.fullmatch(CURRENCY_SIGN, cells[-1].text)
        if (
            is_signed
            and is_figure(run.text)
            and not (len(cells) > 1 and _is_suffix(cells, run.left))
        ):
            run = join_runs([cells.pop(), run])
        cells.append(run)
    return cells


def _is_suffix(cells: Row, following: float) -> bool:
    before, sign = cells[-2:]
    is_bare = is_figure(before.text) and not re.search(CURRENCY_SIGN, before.text)
    return is_bare and sign.left - before.right < min(sign.height, following - sign.right)


def _has_figures(line: Row) -> bool:
    return any(is_figure(run.text) for run in line[1:]) and not _is_heading(line)


def _is_heading(line: Row) -> bool:
    return are_headings([run.text for run in line])


def _headings_above(lines: Sequence[Row], first: int, floor: int, rules: Rules) -> range:
    """The lines that name the columns of a first line of figures. Empty if there are none."""
    reach = next(run for run in lines[first][1:] if is_figure(run.text)).left
    main = None
    for index in range(first - 1, max(floor, first - 2 * _MAX_HEADING_LINES) - 1, -1):
        line = lines[index]
        if gap_between(line, lines[index + 1]) > (_TABLE_GAP if main is None else _HEADING_GAP):
            break
        is_over_figures = line[-1].right > reach or len(line) >= len(lines[first])
        if _is_heading(line) and is_over_figures and (main is None or len(line) > len(lines[main])):
            main = index
    if main is None:
        return range(first, first)

    def belongs(index: int, upper: int) -> bool:
        line = lines[index]
        # A title above and a section's name below start at the margin. Headings reach further.
        return (
            abs(index - main) < _MAX_HEADING_LINES
            and gap_between(lines[upper], lines[upper + 1]) <= _HEADING_GAP
            and not (index > main and rules.separate(lines[upper], line) and line[-1].right < reach)
            and line[-1].left > lines[main][1].left - line[-1].height
            and (index < main or line[-1].right > reach)
            and not any(is_amount(run.text) or ": " in run.text for run in line)
        )

    start, stop = main, main + 1
    while start > floor and belongs(start - 1, start - 1):
        start -= 1
    while stop < first and belongs(stop, stop - 1):
        stop += 1
    return range(start, stop)


def _first_line(lines: Sequence[Row], first: int, floor: int) -> int:
    """Where a table without headings starts: its first row may begin above its figures."""
    start, figures = first, lines[first]
    while start > max(floor, first - _MAX_TEXT_LINES):
        line = lines[start - 1]
        if gap_between(line, lines[start]) > _HEADING_GAP or line[-1].right > figures[-1].left:
            break
        start -= 1
    return start


def _end(lines: Sequence[Row], first: int, *, is_headed: bool) -> int:
    last = index = first
    for index in range(first + 1, len(lines) + 1):
        if index == len(lines) or index - last > _MAX_TEXT_LINES:
            break
        line, gap = lines[index], gap_between(lines[index - 1], lines[index])
        if gap > _TABLE_GAP:
            break
        if _has_figures(line) or (len(line) == 1 and _is_under_amount(line, lines[last])):
            last = index
        elif _is_heading(line):
            is_over_figures = len(line) > 2 and line[-1].right > lines[last][-1].left
            if is_over_figures or (not is_headed and (len(line) > 2 or gap > NOTE_GAP)):
                break
    end = last + 1
    while end < index and _hangs_under(lines[end], lines[end - 1], lines[last]):
        end += 1
    return end


def _is_under_amount(line: Row, above: Row) -> bool:
    return is_amount(line[0].text) and line[0].right > above[-1].left


def _hangs_under(line: Row, above: Row, figures: Row) -> bool:
    return gap_between(above, line) <= NOTE_GAP and line[-1].right < figures[-1].left


def _grid(lines: Sequence[Row], headings: range, body: range, rules: Rules) -> Grid | None:
    names, content = [lines[index] for index in headings], [lines[index] for index in body]
    if len(names) == 1:
        content = line_up(names[0], content)
    columns = find_columns(names, [line for line in content if len(line) > 1])
    builder = RowBuilder(content, columns, rules)
    heading_rows = _heading_rows(names, columns)
    named = {column for row in heading_rows for column in row.cells}
    anchors = [content[index] for index in builder.anchors]
    items = [line for line in anchors if _is_like_an_item(line)]
    if named & builder.figure_columns and len(named) > 1:
        is_table = bool(items) or (len(anchors) >= 3 and len(columns) >= 3)
    else:
        # Labels and their values, perhaps beside an address, have few amounts.
        wide = [line for line in items if len(line) >= 3]
        num_amounts = sum(is_amount(run.text) for line in wide for run in line)
        is_table = 2 * len(wide) > len(anchors) and (len(wide) >= 3 or num_amounts >= 2)
    if not is_table:
        return None
    return Grid(range(headings.start, body.stop), columns, heading_rows, builder.rows())


def _is_like_an_item(line: Row) -> bool:
    return sum(is_number(run.text) for run in line) >= 2 or any(is_amount(run.text) for run in line)


def _heading_rows(lines: Sequence[Row], columns: Sequence[Edges]) -> list[GridRow]:
    """The headings that several columns share, line by line, and then each column's own."""
    rows, own = [], GridRow()
    fullest = max(map(len, lines), default=0)
    for line in lines:
        placed, shared = place(line, columns, is_heading=2 * len(line) > fullest), GridRow()
        for column, runs in placed.cells.items():
            if placed.column_spans.get(column, 1) > 1 and len(lines) > 1:
                shared.cells[column] = runs
                shared.column_spans[column] = placed.column_spans[column]
            else:
                own.cells.setdefault(column, []).extend(runs)
        rows.append(shared)
    return [row for row in (*rows, own) if row.cells]
