"""Measures how often noise flips the best token, against the formula p = f(0) E|δ| / 2.

The gap is the reference's best logit less its second, f is the density of gaps, and δ is what
another stack adds to that gap. Both read the same text, so one flip does not cause the next.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from inference.decoding.decoder import Logits
from inference.engine import Value
from inference.errors import InferenceError
from inference.lab.noise import KNIFE_EDGE
from onrecord.errors import Code

BINS = 40
"""Bins in the histogram of gaps, each KNIFE_EDGE wide."""


class TopTwo(NamedTuple):
    """The reference's two best tokens at each position of one window."""

    pairs: NDArray[np.intp]
    gaps: NDArray[np.float64]


class Outcomes(NamedTuple):
    """The gap, flip and δ at each position of every window."""

    gaps: NDArray[np.float64]
    flipped: NDArray[np.bool_]
    deltas: NDArray[np.float64]


class Flips(Value):
    tokens: int
    knife_edge: float
    """The share of gaps under KNIFE_EDGE."""
    f0: float
    noise: float | None
    """E|δ| at those gaps; None if there were none."""
    predicted: float
    observed: float
    flips: int
    density: tuple[float, ...]
    """The density of gaps, in bins of KNIFE_EDGE from 0. The first is `f0`."""


def top_two(rows: Logits) -> TopTwo:
    """Finds the two best tokens of each row. On a tie the lowest id wins, as in the decoder."""
    places, best = np.arange(len(rows)), _best(rows)
    rest = rows.copy()
    rest[places, best] = -np.inf
    pairs = np.stack([best, rest.argmax(1)], axis=1)
    return TopTwo(pairs, _gaps(rows, pairs))


def outcomes(reference: Iterable[TopTwo], other: Iterable[Logits]) -> Outcomes:
    windows = [
        (gaps, _best(rows) != pairs[:, 0], _gaps(rows, pairs) - gaps)
        for (pairs, gaps), rows in zip(reference, other, strict=True)
    ]
    return Outcomes(*map(np.concatenate, zip(*windows, strict=True)))


def flips(found: Outcomes) -> Flips:
    tokens, close = len(found.gaps), found.gaps < KNIFE_EDGE
    f0 = float(close.mean()) / KNIFE_EDGE
    noise = float(np.abs(found.deltas[close]).mean()) if close.any() else None
    counts, _ = np.histogram(found.gaps, BINS, (0, BINS * KNIFE_EDGE))
    return Flips(
        tokens=tokens,
        knife_edge=float(close.mean()),
        f0=f0,
        noise=noise,
        predicted=f0 * (noise or 0) / 2,
        observed=float(found.flipped.mean()),
        flips=int(found.flipped.sum()),
        density=tuple(round(float(count) / tokens / KNIFE_EDGE, 4) for count in counts),
    )


def _best(rows: Logits) -> NDArray[np.intp]:
    if not np.isfinite(rows).all():
        raise InferenceError(
            Code.NUMERICS_FAILED,
            "some logits are not finite. float16 overflows in many models; try bfloat16.",
        )
    best: NDArray[np.intp] = rows.argmax(1)
    return best


def _gaps(rows: Logits, pairs: NDArray[np.intp]) -> NDArray[np.float64]:
    both = np.take_along_axis(rows, pairs, axis=1).astype(np.float64)
    return both[:, 0] - both[:, 1]
