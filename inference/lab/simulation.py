"""Tests the flip-rate formula on randomly drawn gaps and noise."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inference.engine import Value

SIGMAS = (0.01, 0.03, 0.1, 0.3, 1.0)
ROUNDS, ROUND = 10, 1_000_000


class Shape(NamedTuple):
    draw: Callable[[np.random.Generator], NDArray[np.float64]]
    f0: float


SHAPES = {
    "exponential": Shape(lambda rng: rng.standard_exponential(ROUND), 1),
    "half-normal": Shape(lambda rng: abs(rng.standard_normal(ROUND)), math.sqrt(2 / math.pi)),
    "rayleigh": Shape(lambda rng: rng.rayleigh(size=ROUND), 0),
}


class Simulated(Value):
    gaps: str
    sigma: float
    """The standard deviation of δ, which is normal."""
    f0: float
    predicted: float
    observed: float
    flips: int


def simulate() -> Iterator[Simulated]:
    rng = np.random.default_rng(0)
    for name, (draw, f0) in SHAPES.items():
        counts = np.zeros(len(SIGMAS), np.int64)
        for _ in range(ROUNDS):
            gaps, noise = draw(rng), rng.standard_normal(ROUND)
            counts += [np.count_nonzero(sigma * noise > gaps) for sigma in SIGMAS]
        for sigma, flips in zip(SIGMAS, counts.tolist(), strict=True):
            # Where f(0) is 0 the next term leads: f'(0) σ² / 4, and f'(0) is 1 here.
            predicted = f0 * sigma * math.sqrt(2 / math.pi) / 2 if f0 else sigma**2 / 4
            observed = flips / (ROUNDS * ROUND)
            yield Simulated(
                gaps=name, sigma=sigma, f0=f0, predicted=predicted, observed=observed, flips=flips
            )
