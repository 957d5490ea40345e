import math
import random

import numpy as np
import pytest

from inference.errors import InferenceError
from inference.lab.flips import flips, outcomes, top_two
from inference.lab.noise import chance_of_any, flip_chance
from inference.lab.simulation import simulate
from inference.lab.sums import sums
from inference.lab.survival import survival
from inference.lab.temperature import ks_distance


@pytest.fixture(scope="module")
def ratios():
    return {(row.gaps, row.sigma): row.observed / row.predicted for row in simulate()}


@pytest.mark.parametrize("gaps", ["exponential", "half-normal"])
def test_the_formula_holds_for_small_noise_and_fails_for_large(ratios, gaps):
    assert [ratios[gaps, 0.01], ratios[gaps, 0.03]] == pytest.approx([1, 1], rel=0.04)
    assert ratios[gaps, 1] < 0.8


def test_without_gaps_near_zero_the_rate_is_a_quarter_of_the_variance(ratios):
    assert [ratios["rayleigh", 0.03], ratios["rayleigh", 0.1]] == pytest.approx([1, 1], rel=0.05)


def test_a_known_density_and_noise_are_measured_back():
    chance, size = np.random.default_rng(0), 400_000
    rows = np.zeros((size, 3), np.float32)
    rows[:, 0], rows[:, 2] = -9, chance.uniform(0, 2, size)
    noisy = rows + np.float32(5)  # What moves all logits alike is no noise.
    noisy[:, 1] += chance.uniform(-0.04, 0.04, size).astype(np.float32)

    found = flips(outcomes([top_two(rows)], [noisy]))
    assert (found.f0, found.noise) == pytest.approx((0.5, 0.02), rel=0.03)
    assert (found.predicted, found.observed) == pytest.approx((0.005, 0.005), rel=0.06)
    assert sum(found.density) / 10 == pytest.approx(1, abs=0.001)


def test_a_third_token_can_win_and_an_overflow_is_refused():
    rows = np.array([[3, 2, 1], [1, 5, 0]], np.float32)
    found = flips(outcomes([top_two(rows)], [np.array([[3, 2, 4], [1, 5, 0]], np.float32)]))
    assert (found.flips, found.noise, found.predicted) == (1, None, 0)
    with pytest.raises(InferenceError, match="not finite"):
        outcomes([top_two(rows)], [rows + np.float32("inf")])


def test_the_chance_of_a_flip_is_that_of_normal_noise_with_that_mean_size():
    chance = random.Random(0)
    noise = [chance.gauss(0, 0.5) for _ in range(100_000)]
    size = math.fsum(map(abs, noise)) / len(noise)
    for margin in (0, 0.3, 1):
        crossed = sum(each > margin for each in noise) / len(noise)
        assert flip_chance(margin, size) == pytest.approx(crossed, abs=0.004)
    assert (chance_of_any([]), chance_of_any([0.5, 0.5])) == (0, 0.75)


@pytest.mark.parametrize(
    ("rate", "spread", "median", "survive"),
    [(0.001, 0, 694, 0.61), (0.005, 0, 139, 0.08), (0.005, 1, 210, 0.28)],
)
def test_the_published_survival_figures(rate, spread, median, survive):
    found = survival(rate, 500, spread)
    assert (found.median, round(found.survival, 2)) == (median, survive)
    assert max(abs(point.survival - point.simulated) for point in found.curve) < 0.006


def test_three_orders_give_three_sums():
    found = sums()
    orders = {found.forward, found.reverse, found.pairwise}
    assert len(orders) == 3
    assert all(total == pytest.approx(found.exact, rel=1e-5) for total in orders)


def test_the_distance_is_the_widest_gap_between_two_distributions():
    assert ks_distance([1, 0.5], [0.5, 1, 1, 0.5]) == 0
    assert ks_distance([1, 1, 1, 0.5], [0.25, 0.5, 0.75, 1]) == 0.5
    assert ks_distance([1], [0.5]) == 1
