"""The constants of docs/numerics.md. Each is rounded to float32 where it is used."""

import math

NUMERICS_VERSION = 1

EXP_LIMIT = 60.0
"""Far enough to be negligible beside 1, and near enough that products stay normal numbers."""
LOG2_E = 1.4426950408889634
LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469057e-4
ROUNDER = 1.5 * 2**23
"""Adding this leaves the nearest integer in the low bits."""
EXP_SERIES = tuple(1 / math.factorial(power) for power in range(7, -1, -1))
