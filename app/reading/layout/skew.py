"""Estimates how crooked a scan is from where its lines of text are."""

import math
from collections.abc import Sequence
from itertools import pairwise

_STEP = math.radians(0.1)
_NUM_STEPS = 20
"""On each side. Much further, and one row's label would be level with the next row's amount."""
_CLEAR_GAIN = 1.3


def refine_skew(skew: float, centres: Sequence[tuple[float, float]], height: float) -> float:
    """The angle near `skew` at which clearly more lines are level with each other, or else `skew`.

    The cells of a table are too short for their own slopes to show a degree or two.
    """

    def levelness(angle: float) -> float:
        ys = sorted(y * math.cos(angle) - x * math.sin(angle) for x, y in centres)
        return sum(max(0, 1 - 4 * (below - above) / height) for above, below in pairwise(ys))

    steps = sorted(range(-_NUM_STEPS, _NUM_STEPS + 1), key=abs)
    best = max((skew + step * _STEP for step in steps), key=levelness)
    return best if levelness(best) > _CLEAR_GAIN * levelness(skew) + 1 else skew
