"""exp, SiLU and softmax, from IEEE 754 operations alone."""

import math

from inference.exact.numba.kernels.intrinsics import kernel
from inference.exact.numba.kernels.vector import (
    Vector,
    accumulate,
    fma,
    if_less,
    largest,
    load,
    no_partials,
    power_of_two,
    splat,
    store,
    total,
)
from inference.exact.numba.layout import Floats
from inference.exact.target import LANES
from inference.numerics.constants import EXP_LIMIT, EXP_SERIES, LN2_HIGH, LN2_LOW, LOG2_E, ROUNDER

C7, C6, C5, C4, C3, C2, C1, C0 = EXP_SERIES


@kernel
def exp(x: Vector) -> Vector:
    """The exponential, for x up to EXP_LIMIT."""
    rounded = fma(x, splat(LOG2_E), splat(ROUNDER))
    n = rounded - splat(ROUNDER)
    r = fma(n, splat(-LN2_LOW), fma(n, splat(-LN2_HIGH), x))
    series = fma(fma(fma(splat(C7), r, splat(C6)), r, splat(C5)), r, splat(C4))
    series = fma(fma(fma(fma(series, r, splat(C3)), r, splat(C2)), r, splat(C1)), r, splat(C0))
    return if_less(x, splat(-EXP_LIMIT), splat(0.0), series * power_of_two(rounded))


@kernel
def silu(x: Vector) -> Vector:
    negated, limit = splat(0.0) - x, splat(EXP_LIMIT)
    return x / (splat(1.0) + exp(if_less(limit, negated, limit, negated)))


@kernel
def exponentiate(scores: Floats, stride: int, length: int) -> float:
    """Replaces a row of scores by exp(score - largest), and gives their total.

    A score's partial sum is chosen by its position. The lanes past `length` become exact zeros.
    """
    last = (length - 1) // LANES
    for lane in range(length - last * LANES, LANES):
        scores[last * stride + lane] = -math.inf

    peaks = load(scores)
    for panel in range(1, last + 1):
        vector = load(scores + panel * stride)
        peaks = if_less(peaks, vector, vector, peaks)
    peak = splat(largest(peaks))

    partials = no_partials()
    for panel in range(last + 1):
        weights = exp(load(scores + panel * stride) - peak)
        store(scores + panel * stride, weights)
        partials = accumulate(partials, weights)
    result: float = total(partials)
    return result
