"""The constants of docs/numerics.md. Each is rounded to float32 where it is used."""

import math

LOG2_E = 1.4426950408889634
ROUNDER = 1.5 * 2**23
"""Adding this leaves the nearest integer in the low bits."""

# Numerics 1

EXP_LIMIT = 60.0
"""Far enough to be negligible beside 1, and near enough that products stay normal numbers."""
LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469057e-4
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(7, -1, -1))

# Numerics 2

EXP2_LIMIT = 40.0
EXP2_SERIES = (0.009618129, 0.05550411, 0.2402265, 0.6931472, 1.0)
"""Taylor's series of 2^x, highest power first. From -1/2 to 1/2 it is right to 14 bits."""

BYTE_LIMIT = 127
"""The largest weight, and the largest input of a linear layer."""
WIDE_LIMIT = 32767
"""The largest attention weight, and the largest element under a mean square."""
VALUE_LIMIT = 511
"""The largest element of a cached value."""
POSITIONS_PER_SUM = 128
"""How many products of an attention weight and a value fit in 32 bits."""
TOTAL_UNIT = 2.0**22
"""What the largest attention weight counts for in the softmax's denominator."""
LEAST_PEAK = 2.0**-60
"""Keeps the step of a row of zeros, and its reciprocal, normal numbers."""
LEAST_SHARE = 2.0**-10
"""In balancing, no size counts as less than this share of the largest."""

SMALLEST_BLOCK = 64
"""A linear layer's inputs are padded to a multiple of this, and rotated in blocks no smaller."""
MAX_INPUTS = 65536
"""The widest linear layer whose sums fit in 32 bits, even with 128 added to every input."""
MAX_POSITIONS = 2**29
"""The longest context whose sums a float64 holds exactly."""


def key_limit(head_size: int) -> int:
    """The largest element of a query or a key: their dot product then fits in 32 bits."""
    return min(WIDE_LIMIT, math.isqrt((2**31 - 1) // head_size))
