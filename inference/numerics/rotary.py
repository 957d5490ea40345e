"""The cosines and sines of rotary position embedding, without a maths library.

Frequencies and angles are rounded to float32 where transformers rounds them, since the models were
trained with those roundings.
"""

import math
from decimal import Context, Decimal

import numpy as np
from numpy.typing import NDArray

from inference.model.architecture import Architecture, RotaryScaling

# Pi/2 in two parts. The first has 33 bits, so its product with a count of quarter turns is exact.
QUARTER_TURN_HIGH, QUARTER_TURN_LOW = 1.5707963267341256, 6.077100506506192e-11
SERIES_TERMS = 7


def rotations(architecture: Architecture, length: int) -> NDArray[np.float32]:
    """[position][cosines, sines][half a head]"""
    positions = np.arange(length, dtype=np.float32)
    table = np.empty((length, 2, architecture.head_size // 2), np.float32)
    for index, frequency in enumerate(_frequencies(architecture)):
        angles = (positions * frequency).astype(np.float64)
        table[:, 0, index], table[:, 1, index] = _cos_sin(angles)
    return table


def _frequencies(architecture: Architecture) -> list[np.float32]:
    # Decimal's ln and exp are correctly rounded, so they agree everywhere; pow does not.
    context = Context(prec=40)
    log_base = context.ln(Decimal(architecture.rotary_base))
    frequencies = []
    for index in range(0, architecture.head_size, 2):
        exponent = Decimal(float(np.float32(index) / np.float32(architecture.head_size)))
        power = float(context.exp(context.multiply(log_base, exponent)))
        frequency = np.float32(1) / np.float32(power)
        if scaling := architecture.rotary_scaling:
            frequency = np.float32(_stretch(float(frequency), scaling))
        frequencies.append(frequency)
    return frequencies


def _stretch(frequency: float, scaling: RotaryScaling) -> float:
    turns = scaling.original_context_length * frequency / math.tau
    low, high = scaling.low_frequency_factor, scaling.high_frequency_factor
    if turns <= low:
        return frequency / scaling.factor
    if turns >= high:
        return frequency
    blend = (turns - low) / (high - low)
    return (1 - blend) * frequency / scaling.factor + blend * frequency


def _cos_sin(angles: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    quarters = np.rint(angles / QUARTER_TURN_HIGH)
    rest = (angles - quarters * QUARTER_TURN_HIGH) - quarters * QUARTER_TURN_LOW
    square = rest * rest
    cos = sin = np.zeros_like(rest)
    for term in reversed(range(SERIES_TERMS)):
        cos = cos * square + (-1) ** term / math.factorial(2 * term)
        sin = sin * square + (-1) ** term / math.factorial(2 * term + 1)
    sin = sin * rest
    quadrant = quarters.astype(np.int64) % 4
    return np.choose(quadrant, (cos, -sin, -cos, sin)), np.choose(quadrant, (sin, cos, -sin, -cos))
