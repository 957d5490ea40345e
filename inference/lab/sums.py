"""Shows that float32 addition is not associative: the same numbers, summed in three orders."""

import math
import random

import numpy as np

from inference.engine import Value

TERMS = 4096
"""As many as a dot product has in a model of 7 billion weights."""


class Sums(Value):
    terms: int
    forward: float
    reverse: float
    pairwise: float
    exact: float


def sums() -> Sums:
    rng = random.Random(0)
    terms = np.array([2 * rng.random() - 1 for _ in range(TERMS)], np.float32)
    pairs = terms
    while len(pairs) > 1:
        pairs = pairs[::2] + pairs[1::2]
    # Unlike `sum`, `cumsum` adds in the order given.
    forward, reverse = (float(np.cumsum(order)[-1]) for order in (terms, terms[::-1]))
    return Sums(
        terms=TERMS,
        forward=forward,
        reverse=reverse,
        pairwise=float(pairs[0]),
        exact=math.fsum(terms.tolist()),
    )
