"""Arithmetic that gives the same bits on any machine.

Long sums are of integers, which no order changes, or run from first to last. The rest is single
IEEE 754 operations on each element, so neither BLAS nor the platform's libm has a say.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Bytes = NDArray[np.int8]
Weights = NDArray[np.int16]

MAX_WEIGHT = 32767
CHUNK = 512
"""So many products of a byte and a weight fit in 32 bits."""

_LN2 = 0.6931471805599453
_EXP_SERIES = [1 / math.factorial(power) for power in range(9, -1, -1)]
_LOG_SERIES = [2 / power for power in range(19, 0, -2)]
_EXP_LIMIT = 300.0


def total(values: NDArray[Any]) -> float:
    """A running sum. NumPy leaves the order of `sum` open, but not that of `cumsum`."""
    return float(np.cumsum(values)[-1]) if len(values) else 0.0


def totals(values: NDArray[np.floating[Any]], groups: NDArray[Any], count: int) -> Floats:
    """The running sum of each group's values."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def exp(x: Floats) -> Floats:
    """Good to ten digits. It never underflows: below -300 it stays at about 1e-130."""
    x = np.maximum(x, -_EXP_LIMIT)
    halvings = np.rint(x / _LN2)
    series = _polynomial(_EXP_SERIES, x - halvings * _LN2)
    return np.ldexp(series, halvings.astype(np.int32))


def log(x: Floats) -> Floats:
    """Good to ten digits, for positive numbers."""
    fraction, exponent = np.frexp(x)
    ratio = (fraction - 1) / (fraction + 1)
    logarithm: Floats = ratio * _polynomial(_LOG_SERIES, ratio * ratio) + exponent * _LN2
    return logarithm


def quantise(weights: Floats) -> tuple[Weights, float]:
    """Rounds weights to 16 bits. Returns them, and what one step is worth."""
    step = float(np.abs(weights).max()) / MAX_WEIGHT or 1.0
    return np.rint(weights / step).astype(np.int16), step


def products(rows: Bytes, weights: Weights) -> Integers:
    """[row][vector]: the dot product of each row with each vector of weights."""
    sums = np.zeros((len(rows), len(weights)), np.int64)
    for start in range(0, rows.shape[1], CHUNK):
        left, right = (one[:, start : start + CHUNK].astype(np.int32) for one in (rows, weights))
        sums += np.einsum("rd,vd->rv", left, right)
    return sums


def _polynomial(coefficients: list[float], x: Floats) -> Floats:
    value = np.full_like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        value *= x
        value += coefficient
    return value
