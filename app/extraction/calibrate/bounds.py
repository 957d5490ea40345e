"""A sequential binomial test of an error rate, with documents as its independent trials.

A document's values are often wrong together, so a bound that counted each as a trial would be too
tight. The test instead bets, document by document, that fewer than a given share of the accepted
values are wrong (Waudby-Smith and Ramdas, arXiv 2010.09686). If that is false, the stake grows to
1/p times itself with a chance of at most p, however the values of a document depend on each other
and however often one looks. With one value a document, this is the binomial likelihood ratio.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping
from typing import NamedTuple

CONFIDENCE = 0.95

# (share of the capital, share of it that one wholly wrong document loses). Bold bets win soonest
# where errors are few or scattered, and timid ones where whole documents go wrong.
BETS = ((0.5, 0.97), (0.2, 0.8), (0.15, 0.5), (0.1, 0.25), (0.05, 0.1))
# Halvings of the range 0 to 1 in the search for an interval's end.
BISECTIONS = 24
# Needing more reviews than this counts as never.
MAX_DOCUMENTS = 100_000


class Tally(NamedTuple):
    """One reviewed document's accepted values."""

    accepted: int
    wrong: int
    weight: float = 1.0
    """At most 1. Lower for a kind of document that is reviewed more often than others."""


Sample = Mapping[Tally, float]
"""How many documents had each tally."""


def p_value(sample: Sample, size: int, rate: float) -> float:
    """Tests the hypothesis that at least `rate` are wrong. A document has up to `size` values."""
    gains = [
        (tally.weight * (rate * tally.accepted - tally.wrong) / (size * (1 - rate)), number)
        for tally, number in sample.items()
    ]
    logs = [
        math.log(share) + math.fsum(number * math.log1p(stake * gain) for gain, number in gains)
        for share, stake in BETS
    ]
    top = max(logs)
    log_capital = top + math.log(math.fsum(math.exp(each - top) for each in logs))
    return math.exp(-max(log_capital, 0))


def error_rate(sample: Sample) -> float | None:
    accepted = math.fsum(t.weight * t.accepted * number for t, number in sample.items())
    wrong = math.fsum(t.weight * t.wrong * number for t, number in sample.items())
    return wrong / accepted if accepted else None


def interval(sample: Sample, size: int) -> tuple[float, float]:
    """The error rates that the sample does not rule out, at `CONFIDENCE` for both ends together."""
    right = {t._replace(wrong=t.accepted - t.wrong): number for t, number in sample.items()}
    return 1 - _upper_bound(right, size), _upper_bound(sample, size)


def _upper_bound(sample: Sample, size: int) -> float:
    low, high = 0.0, 1.0
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        if p_value(sample, size, middle) <= (1 - CONFIDENCE) / 2:
            high = middle
        else:
            low = middle
    return high


def documents_to_bound(sample: Sample, size: int, rate: float, level: float) -> int | None:
    """How many more documents like these would bring the p-value down to `level`, if any would.

    With no document to go by, they are taken to be flawless.
    """
    seen = sum(sample.values())
    shares = {t: number / seen for t, number in sample.items()} or {Tally(size, 0): 1.0}

    def suffices(more: int) -> bool:
        grown = {tally: share * (seen + more) for tally, share in shares.items()}
        return p_value(grown, size, rate) <= level

    more = bisect_left(range(MAX_DOCUMENTS), True, key=suffices)
    return more if more < MAX_DOCUMENTS else None
