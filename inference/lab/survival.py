"""How long an answer stays the same when each token may flip: exp(-Σp) after t tokens."""

import math
import random
from bisect import bisect_left, bisect_right
from statistics import NormalDist

from inference.engine import Value

POINTS = 100
"""The most points on the curve."""
SIMULATED_ANSWERS = 100_000
_NODES = [step / 20 for step in range(-160, 161)]
"""Quadrature nodes, in standard deviations. The tails beyond them are negligible."""


class Point(Value):
    tokens: int
    survival: float
    simulated: float


class Survival(Value):
    rate: float
    spread: float
    tokens: int
    survival: float
    """The share of answers that are still the same after `tokens`."""
    diverged: float
    median: int
    """The token by which half of all answers have diverged, if they run so long."""
    simulated: float
    """`survival` again, counted among answers whose first flip was drawn at random."""
    curve: tuple[Point, ...]


def survival(rate: float, tokens: int, spread: float = 0.0) -> Survival:
    """`rate` is the mean chance of a flip. `spread` is the σ of its logarithm over prompts."""

    def rate_at(deviations: float) -> float:
        return rate * math.exp(spread * deviations - spread**2 / 2)

    weights = [NormalDist().pdf(node) for node in _NODES]
    rates, total = [rate_at(node) for node in _NODES], math.fsum(weights)

    def surviving(length: int) -> float:
        terms = (weight * math.exp(-p * length) for weight, p in zip(weights, rates, strict=True))
        return math.fsum(terms) / total

    rng = random.Random(0)
    flips = sorted(_first_flip(rate_at(rng.gauss()), rng) for _ in range(SIMULATED_ANSWERS))
    curve = tuple(
        Point(
            tokens=length,
            survival=surviving(length),
            simulated=(len(flips) - bisect_right(flips, length)) / len(flips),
        )
        for length in sorted({tokens * point // POINTS for point in range(POINTS + 1)})
    )
    return Survival(
        rate=rate,
        spread=spread,
        tokens=tokens,
        survival=curve[-1].survival,
        diverged=1 - curve[-1].survival,
        median=bisect_left(range(2**62), True, key=lambda length: surviving(length) <= 0.5),
        simulated=curve[-1].simulated,
        curve=curve,
    )


def _first_flip(rate: float, rng: random.Random) -> int:
    """Draws the first flip's position from a geometric distribution."""
    return 1 if rate >= 1 else 1 + int(math.log(1 - rng.random()) / math.log1p(-rate))
