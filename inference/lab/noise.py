"""The probability that noise flips a token, computed from stored margins without a model."""

import math
from collections.abc import Iterable

DEFAULT_NOISE = 0.02
"""E|δ| in logits: about what running GPT-2 in bfloat16 instead of float32 does to a gap."""
KNIFE_EDGE = 0.1
"""A gap under this is within reach of the default noise: four standard deviations of it."""


def near_tie_margin(noise: float) -> float:
    """KNIFE_EDGE, scaled from the default noise to `noise`."""
    return KNIFE_EDGE * (noise / DEFAULT_NOISE)


def flip_chance(margin: float, noise: float) -> float:
    """The probability that normal noise with E|δ| = `noise` exceeds `margin`."""
    return math.erfc(margin / (noise * math.sqrt(math.pi))) / 2


def chance_of_any(chances: Iterable[float]) -> float:
    """The probability that at least one of several independent events happens."""
    return 1 - math.prod(1 - chance for chance in chances)
