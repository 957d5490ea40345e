"""The order in which a person reads a page.

The order in which a PDF draws its text often parts labels from values, and plain top-to-bottom
order shuffles columns. So a page is read row by row, except where a gutter of white space has
blocks on its two sides that stand alone: columns of prose, or one address beside another.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from app.reading.layout.boxes import Place
from app.reading.layout.runs import CELL_GAP, RIGHT_TO_LEFT, Row, Run, rows_of
from app.reading.pages import DocumentPage

_PARAGRAPH_GAP = 1.2
"""Line heights of white space that end a block."""


class _Gutter(NamedTuple):
    end: int
    """The first row below it."""
    x: float


def arrange(layers: Iterable[Sequence[Run]], *, is_unread: bool = False) -> DocumentPage:
    """A page from its runs, in layers that each run in one direction.

    Cells are parted by a tab, so that a quantity and a price never read as `1 399,00`.
    """
    text: list[str] = []
    places: list[Place] = []
    length = 0
    for row in (row for layer in layers for row in _in_order(layer)):
        for separator, run in _cells(row):
            for index, word in enumerate(run.words):
                before = ("" if word.is_joined else " ") if index else separator
                text.append(before + word.text if text else word.text)
                length += len(text[-1])
                places.append(Place(length - len(word.text), length, word.box))
    return DocumentPage("".join(text), tuple(places), is_unread)


def _cells(row: Row) -> Iterator[tuple[str, Run]]:
    if _is_right_to_left(row):
        row = row[::-1]
    yield "\n", row[0]
    for before, run in pairwise(row):
        gap = max(run.left - before.right, before.left - run.right)
        are_figures = before.text[-1].isdigit() and run.text[0].isdigit()
        # Justified prose stretches its spaces to twice the gap that parts a figure from a word.
        least = CELL_GAP if _is_figure(before) or _is_figure(run) else 2 * CELL_GAP
        is_wide = gap > least * min(run.height, before.height)
        yield "\t" if is_wide or are_figures else " ", run


def _in_order(runs: Sequence[Run]) -> Iterator[Row]:
    rows = rows_of(runs)
    tried: set[_Gutter] = set()
    start = 0
    while start < len(rows):
        for gutter in _gutters(rows, start):
            if gutter in tried:
                continue
            tried.add(gutter)
            block = rows[start : gutter.end]
            left = [[run for run in row if run.left < gutter.x] for row in block]
            right = [[run for run in row if run.left >= gutter.x] for row in block]
            if _stand_alone(left, right):
                sides = [[run for row in side for run in row] for side in (left, right)]
                for side in sides[::-1] if _is_right_to_left(sides[0] + sides[1]) else sides:
                    yield from _in_order(side)
                start = gutter.end
                break
        else:
            yield rows[start]
            start += 1


def _gutters(rows: list[Row], start: int) -> list[_Gutter]:
    """The strips of white space that run down from a row, the longest first.

    Each is also offered as far as the first blank line, since it may run on into a table by chance.
    """
    found: set[_Gutter] = set()
    strips = [(-math.inf, math.inf)]
    has_paused = False
    for index in range(start, len(rows) + 1):
        row = rows[index] if index < len(rows) else []
        narrowed = {strip: _narrow(strip, row) for strip in strips}
        pauses = not has_paused and index > start and _is_blank_between(rows[index - 1], row)
        has_paused |= pauses
        found.update(
            _Gutter(index, right)
            for (left, right), rest in narrowed.items()
            if (pauses or not rest) and math.isfinite(right - left) and index - start > 1
        )
        if not (strips := [strip for rest in narrowed.values() for strip in rest]):
            break
    return sorted(found, key=lambda gutter: (-gutter.end, gutter.x))


def _narrow(strip: tuple[float, float], row: Row) -> list[tuple[float, float]]:
    """What a row leaves of a strip. Nothing passes the foot of the page, an empty row."""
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


def _stand_alone(left: list[Row], right: list[Row]) -> bool:
    """Whether two sides of a gutter are separate blocks, and not the halves of a table's rows."""
    pairs = [(a, b) for a, b in zip(left, right, strict=True) if a and b]
    left, right = [row for row in left if row], [row for row in right if row]
    if min(len(left), len(right)) < 2:
        return False
    if _is_prose(left) and _is_prose(right):
        return True
    return _drawn_apart(left, right) and not _belong_together(pairs)


def _is_prose(rows: list[Row]) -> bool:
    def is_line(row: Row) -> bool:
        num_words = sum(len(run.words) for run in row)
        return num_words >= 4 and sum(_is_figure(run) for run in row) == 0

    return len(rows) >= 3 and sum(map(is_line, rows)) >= 0.7 * len(rows)


def _drawn_apart(left: list[Row], right: list[Row]) -> bool:
    """Whether the file draws one side and then the other, rather than going to and fro."""
    turns = [
        (run.drawn, side)
        for side, rows in enumerate((left, right))
        for row in rows
        for run in row
        if run.drawn is not None
    ]
    crossings = sum(a != b for (_, a), (_, b) in pairwise(sorted(turns)))
    return 0 < crossings <= max(2, min(len(left), len(right)) // 5)


def _belong_together(pairs: list[tuple[Row, Row]]) -> bool:
    """Whether rows read across a gutter as labels with values, or as items with amounts."""

    def mostly(holds: Callable[[Row, Row], bool]) -> bool:
        return 2 * sum(holds(left, right) for left, right in pairs) > len(pairs)

    if mostly(lambda left, right: _is_figure(right[0])):
        return True
    if mostly(lambda left, right: _is_label(left[-1]) and not _is_label(right[0])):
        return True
    if mostly(lambda left, right: ": " in right[0].text or _is_label(right[0])):
        return False
    # Addresses have numbers in them, and a column of labels has none.
    are_words = not any(char.isdigit() for left, _ in pairs for char in left[-1].text)
    return mostly(lambda left, right: _is_figure(right[-1])) or (
        are_words and any(char.isdigit() for _, right in pairs[:2] for char in right[0].text)
    )


def _is_label(run: Run) -> bool:
    return run.text.endswith((":", "："))


def _is_figure(run: Run) -> bool:
    num_digits = sum(map(str.isdigit, run.text))
    return num_digits > 0 and num_digits >= sum(map(str.isalpha, run.text))


def _is_right_to_left(runs: Sequence[Run]) -> bool:
    text = "".join(run.text for run in runs)
    return 2 * len(RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text))
