"""What numerics 2 does to a row of floats: exp2, SiLU, steps, RMS and the Hadamard transform."""

from numba import float32

from inference.exact.numba.kernels.int8.instructions import (
    add_to_sums,
    hadamard_lanes,
    larger_magnitude,
    largest_magnitude,
    no_sums,
    squared,
    sum_total,
    to_integers,
)
from inference.exact.numba.kernels.intrinsics import kernel
from inference.exact.numba.kernels.vector import (
    Vector,
    if_less,
    inverse_root,
    load,
    power_of_two,
    splat,
    store,
)
from inference.exact.numba.layout import Floats
from inference.exact.target import LANES
from inference.numerics.constants import (
    EXP2_LIMIT,
    EXP2_SERIES,
    LEAST_PEAK,
    LOG2_E,
    ROUNDER,
    WIDE_LIMIT,
)

C4, C3, C2, C1, C0 = EXP2_SERIES


@kernel
def exp2(x: Vector) -> Vector:
    """2 to the power of x, for x up to EXP2_LIMIT."""
    x = if_less(x, splat(-EXP2_LIMIT), splat(-EXP2_LIMIT), x)
    rounded = x + splat(ROUNDER)
    r = x - (rounded - splat(ROUNDER))
    series = (((splat(C4) * r + splat(C3)) * r + splat(C2)) * r + splat(C1)) * r + splat(C0)
    return series * power_of_two(rounded)


@kernel
def silu(x: Vector) -> Vector:
    power, limit = x * splat(-LOG2_E), splat(EXP2_LIMIT)
    return x / (splat(1.0) + exp2(if_less(limit, power, limit, power)))


@kernel
def step_for(peaks: Vector, limit: int) -> float:
    """What 1 stands for, if the largest of the magnitudes is to become `limit`."""
    peak = largest_magnitude(larger_magnitude(peaks, splat(LEAST_PEAK)))
    step: float = peak * float32(1 / limit) + (peak - peak)
    return step


@kernel
def row_step(row: Floats, stride: int, panels: int, limit: int) -> float:
    peaks = splat(0.0)
    for panel in range(panels):
        peaks = larger_magnitude(peaks, load(row + panel * stride))
    return step_for(peaks, limit)


@kernel
def inverse_rms(row: Floats, stride: int, panels: int, size: int, epsilon: float) -> float:
    step = row_step(row, stride, panels, WIDE_LIMIT)
    inverse, sums = splat(float32(1) / step), no_sums()
    for panel in range(panels):
        sums = add_to_sums(sums, squared(to_integers(load(row + panel * stride) * inverse)))
    result: float = inverse_root(
        sum_total(sums) * float32(1 / size) * step * step + float32(epsilon)
    )
    return result


@kernel
def hadamard(row: Floats, width: int) -> None:
    """Transforms a row in place, in blocks of the largest power of two that divides its width."""
    for start in range(0, width, 2 * LANES):
        a, b = hadamard_lanes(load(row + start)), hadamard_lanes(load(row + (start + LANES)))
        store(row + start, a + b)
        store(row + (start + LANES), a - b)
    distance = 2 * LANES
    while distance < width & -width:
        for pair in range(0, width // 2, LANES):
            first = row + (pair + (pair & -distance))
            a, b = load(first), load(first + distance)
            store(first, a + b)
            store(first + distance, a - b)
        distance *= 2
