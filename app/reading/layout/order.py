"""Puts the text of a page into reading order.

A PDF's drawing order often separates labels from values, and plain top-to-bottom order interleaves
columns. So a page is read row by row, except where a gutter (a vertical strip of white space)
separates independent blocks: columns of prose, or one address beside another.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from app.reading.layout.direction import is_right_to_left
from app.reading.layout.runs import CELL_GAP, Row, Run, group_rows

_PARAGRAPH_GAP = 1.2
"""Line heights of white space that end a block."""


class _Gutter(NamedTuple):
    end: int
    """The first row below it."""
    x: float


_Strips = tuple[tuple[float, float], ...]


def reading_order(rows: list[Row]) -> Iterator[Row]:
    tried: set[_Gutter] = set()
    followed: set[tuple[int, _Strips, bool]] = set()
    start = 0
    while start < len(rows):
        for gutter in _gutters(rows, start, followed):
            if gutter in tried:
                continue
            tried.add(gutter)
            block = rows[start : gutter.end]
            left = [[run for run in row if run.left < gutter.x] for row in block]
            right = [[run for run in row if run.left >= gutter.x] for row in block]
            if _are_separate_blocks(left, right):
                sides = [[run for row in side for run in row] for side in (left, right)]
                for side in sides[::-1] if is_right_to_left(sides[0] + sides[1]) else sides:
                    yield from reading_order(group_rows(side))
                start = gutter.end
                break
        else:
            yield rows[start]
            start += 1


def separated_runs(row: Row) -> Iterator[tuple[str, Run]]:
    """Each run after its separator: a tab between cells, so `1` and `399,00` stay two numbers."""
    if is_right_to_left(row):
        row = row[::-1]
    yield "\n", row[0]
    for before, run in pairwise(row):
        gap = max(run.left - before.right, before.left - run.right)
        are_numbers = before.text[-1].isdigit() and run.text[0].isdigit()
        # Justified prose stretches its spaces to twice the gap between a number and a word.
        min_gap = CELL_GAP if _is_number(before) or _is_number(run) else 2 * CELL_GAP
        height = min(run.height, before.height)
        is_apart = gap > min_gap * height or gap < -height
        yield "\t" if is_apart or are_numbers else " ", run


def _gutters(
    rows: list[Row], start: int, followed: set[tuple[int, _Strips, bool]]
) -> list[_Gutter]:
    """The gutters that start at a row, longest first.

    Each is also returned cut at the first blank line, since it may continue into a table by chance.
    """
    found: set[_Gutter] = set()
    strips: _Strips = ((-math.inf, math.inf),)
    passed_blank = False
    for index in range(start, len(rows) + 1):
        # A search from a higher row came by here, so what lies below has been tried. Without
        # this, every row is followed to the foot of the page.
        if (index, strips, passed_blank) in followed:
            break
        followed.add((index, strips, passed_blank))
        row = rows[index] if index < len(rows) else []
        narrowed = {strip: _subtract_row(strip, row) for strip in strips}
        at_first_blank = (
            not passed_blank and index > start and _is_blank_between(rows[index - 1], row)
        )
        passed_blank |= at_first_blank
        found.update(
            _Gutter(index, right)
            for (left, right), rest in narrowed.items()
            if (at_first_blank or not rest) and math.isfinite(right - left) and index - start > 1
        )
        if not (strips := tuple(strip for rest in narrowed.values() for strip in rest)):
            break
    return sorted(found, key=lambda gutter: (-gutter.end, gutter.x))


def _subtract_row(strip: tuple[float, float], row: Row) -> list[tuple[float, float]]:
    """The parts of a strip that a row does not cover. An empty row is the end of the page."""
    if not row:
        return []
    left, right = strip
    rest = []
    for run in row:
        if run.left >= right:
            break
        if run.right > left:
            rest.append((left, run.left))
            left = run.right
    rest.append((left, right))
    return [(a, b) for a, b in rest if b - a >= CELL_GAP * row[0].height]


def _is_blank_between(above: Row, below: Row) -> bool:
    return not below or below[0].top - above[0].bottom > _PARAGRAPH_GAP * below[0].height


def _are_separate_blocks(left: list[Row], right: list[Row]) -> bool:
    """Whether two sides of a gutter are separate blocks, and not the halves of a table's rows."""
    pairs = [(a, b) for a, b in zip(left, right, strict=True) if a and b]
    left, right = [row for row in left if row], [row for row in right if row]
    if min(len(left), len(right)) < 2:
        return False
    if _is_prose(left) and _is_prose(right):
        return True
    return _are_drawn_separately(left, right) and not _are_table_rows(pairs)


def _is_prose(rows: list[Row]) -> bool:
    def is_line(row: Row) -> bool:
        num_words = sum(len(run.words) for run in row)
        return num_words >= 4 and sum(_is_number(run) for run in row) == 0

    return len(rows) >= 3 and sum(map(is_line, rows)) >= 0.7 * len(rows)


def _are_drawn_separately(left: list[Row], right: list[Row]) -> bool:
    """Whether the file draws one side and then the other, rather than alternating."""
    draws = [
        (run.draw_order, side)
        for side, rows in enumerate((left, right))
        for row in rows
        for run in row
        if run.draw_order is not None
    ]
    crossings = sum(a != b for (_, a), (_, b) in pairwise(sorted(draws)))
    return 0 < crossings <= max(2, min(len(left), len(right)) // 5)


def _are_table_rows(pairs: list[tuple[Row, Row]]) -> bool:
    """Whether rows read across a gutter as labels with values, or as items with amounts."""

    def mostly(predicate: Callable[[Row, Row], bool]) -> bool:
        return 2 * sum(predicate(left, right) for left, right in pairs) > len(pairs)

    if mostly(lambda left, right: _is_number(right[0])):
        return True
    if mostly(lambda left, right: _is_label(left[-1]) and not _is_label(right[0])):
        return True
    if mostly(lambda left, right: ": " in right[0].text or _is_label(right[0])):
        return False
    # Addresses have numbers in them, and a column of labels has none.
    are_words = not any(char.isdigit() for left, _ in pairs for char in left[-1].text)
    return mostly(lambda left, right: _is_number(right[-1])) or (
        are_words and any(char.isdigit() for _, right in pairs[:2] for char in right[0].text)
    )


def _is_label(run: Run) -> bool:
    return run.text.endswith((":", "："))


def _is_number(run: Run) -> bool:
    num_digits = sum(map(str.isdigit, run.text))
    return num_digits > 0 and num_digits >= sum(map(str.isalpha, run.text))
