"""The straight lines that are drawn on a page, which may part the cells of a table."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import groupby

from app.reading.layout.boxes import Box
from app.reading.layout.runs import Row, Run


class Rules:
    def __init__(self, lines: Iterable[Box] = ()) -> None:
        """Each line is a box with no height or no width, measured as the runs are."""
        self.lines = list(lines)
        self._level = sorted((y0, x0, x1) for x0, y0, x1, y1 in self.lines if x1 - x0 > y1 - y0)
        upright = sorted((round(x0), y0, y1) for x0, y0, x1, y1 in self.lines if y1 - y0 > x1 - x0)
        self._upright = {
            x: _merged((top, bottom) for _, top, bottom in pieces)
            for x, pieces in groupby(upright, key=lambda piece: piece[0])
        }
        self._xs = list(self._upright)

    def separate(self, above: Row, below: Row) -> bool:
        """Whether a rule runs between two lines of text. An underline does not count."""
        first = bisect_left(self._level, (max(run.middle for run in above),))
        last = bisect_left(self._level, (min(run.middle for run in below),))
        run = above[0]
        return any(
            left <= run.left + 1 and right > run.right + run.height / 4
            for _, left, right in self._level[first:last]
        )

    def crossing(self, run: Run, left: float, right: float) -> list[float]:
        """The upright rules between two positions, at the height of a run."""
        found: list[float] = []
        for x in self._xs[bisect_left(self._xs, left) : bisect_right(self._xs, right)]:
            pieces = self._upright[x]
            index = bisect_left(pieces, (run.middle,))
            if index and pieces[index - 1][1] > run.middle:
                found.append(x)
        return found


def _merged(pieces: Iterable[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for top, bottom in pieces:
        if merged and top <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(bottom, merged[-1][1])
        else:
            merged.append((top, bottom))
    return merged
