"""Picks one of the allowed tokens, by the arithmetic that docs/numerics.md specifies."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from inference.engine import Parameters
from inference.numerics.oracle import exp

UNIT = 2**32
"""The best token's weight. Integer weights have the same sum in any order."""
NEGLIGIBLE = -23.0
"""Below this exponent a weight is 0 in any case."""


def choose(scores: NDArray[np.float32], parameters: Parameters, step: int) -> int:
    """Returns the chosen index into `scores`, which are finite and in order of token id."""
    if parameters.temperature == 0:
        return int(scores.argmax())
    with np.errstate(over="ignore"):
        exponents = (scores.astype(np.float64) - float(scores.max())) / parameters.temperature
    contenders = np.flatnonzero(exponents > NEGLIGIBLE)
    weights = (exp(exponents[contenders].astype(np.float32)) * np.float32(UNIT)).astype(np.int64)
    sums = np.cumsum(weights)
    draw = int.from_bytes(hashlib.sha256(f"{parameters.seed} {step}".encode()).digest()[:8])
    return int(contenders[np.searchsorted(sums, draw * int(sums[-1]) >> 64, side="right")])
