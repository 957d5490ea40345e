import math
import random
from collections import Counter

import pytest

from app.extraction.calibrate.bounds import Tally, documents_to_bound, interval, p_value


@pytest.mark.parametrize(("size", "documents"), [(1, 60), (1, 300), (4, 150)])
def test_a_rate_at_the_bound_passes_no_more_often_than_the_level(size, documents):
    """Summed exactly, for the worst case: a document's values are all right or all wrong."""
    rate = 0.1
    passing = sum(
        math.comb(documents, bad) * rate**bad * (1 - rate) ** (documents - bad)
        for bad in range(documents + 1)
        if p_value({Tally(size, size): bad, Tally(size, 0): documents - bad}, size, rate) <= 0.05
    )
    assert 0 < passing <= 0.05


def test_scattered_errors_prove_more_than_as_many_in_whole_documents():
    scattered = {Tally(4, 1): 16, Tally(4, 0): 184}
    clustered = {Tally(4, 4): 4, Tally(4, 0): 196}
    assert p_value(scattered, 4, 0.05) < 0.05 < p_value(clustered, 4, 0.05)


def test_the_interval_covers_the_true_rate_when_errors_come_together():
    rng, true_rate = random.Random(1), 0.1 * 0.7 + 0.9 * 0.01

    def document():
        chance = 0.7 if rng.random() < 0.1 else 0.01
        return Tally(4, sum(rng.random() < chance for _ in range(4)))

    intervals = [interval(Counter(document() for _ in range(100)), 4) for _ in range(200)]
    assert sum(not low <= true_rate <= high for low, high in intervals) <= 10
    assert sorted(high - low for low, high in intervals)[100] < 0.2


def test_no_documents_rule_nothing_out():
    assert interval({}, 3) == (0, 1)


def test_the_documents_asked_for_are_just_enough():
    more = documents_to_bound({Tally(2, 0): 10}, 2, 0.05, 0.05)
    enough, short = (p_value({Tally(2, 0): 10 + n}, 2, 0.05) for n in (more, more - 1))
    assert enough <= 0.05 < short
    assert documents_to_bound({Tally(2, 1): 10}, 2, 0.05, 0.05) is None
