"""The chance that noise overturns a choice of token. It needs margins, and no model."""

import math
from collections.abc import Iterable

DEFAULT_NOISE = 0.02
"""E|δ| in logits: about what running GPT-2 in bfloat16 instead of float32 does to a gap."""
KNIFE_EDGE = 0.1
"""A gap under this is within reach of the default noise: four standard deviations of it."""


def near_tie_margin(noise: float) -> float:
    """What KNIFE_EDGE is to the default noise."""
    return KNIFE_EDGE * (noise / DEFAULT_NOISE)


def flip_chance(margin: float, noise: float) -> float:
    """Under normal noise, whose standard deviation is E|δ| times the root of π/2."""
    return math.erfc(margin / (noise * math.sqrt(math.pi))) / 2


def chance_of_any(chances: Iterable[float]) -> float:
    """That at least one of some independent things happens."""
    return 1 - math.prod(1 - chance for chance in chances)
