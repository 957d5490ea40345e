import numpy as np

from app.extraction.heads.linear import arithmetic, kernels
from app.extraction.heads.linear.lbfgs import minimise

CHANCE = np.random.default_rng(0)


def test_exp_and_log_are_good_to_ten_digits():
    x = np.linspace(-250, 40, 5001)
    np.testing.assert_allclose(arithmetic.exp(x), np.exp(x), rtol=1e-10)
    np.testing.assert_allclose(arithmetic.log(np.exp(x)), x, atol=1e-10)


def test_the_largest_sums_do_not_overflow():
    rows, weights = np.full((1300, 1300), -127, np.int8), np.full((1, 1300), -32767, np.int16)
    blocks, expected = np.zeros(1300, np.int64), {1300 * 127 * 32767}

    assert set(arithmetic.products(rows, weights).flat) == expected
    assert set(kernels.dot_rows(rows, blocks, weights)) == expected
    assert set(kernels.add_rows(rows, blocks, weights[0], 1).flat) == expected


def test_a_mean_state_is_rounded_to_the_nearest_step():
    states = CHANCE.integers(-127, 128, (3000, 40), np.int8)
    states[:, 0], states[:, 1] = 127, -127
    starts, ends = np.array([5, 7, 0, 9]), np.array([6, 14, 3000, 9])

    means = kernels.mean_states(states, starts, ends)

    expected = [states[5], states[7:14].mean(0), states.mean(0), np.zeros(40)]
    np.testing.assert_allclose(means, expected, atol=0.55)


def test_lbfgs_finds_the_least_of_an_ill_conditioned_bowl():
    weights, centre = np.geomspace(1, 300, 12), CHANCE.normal(size=12)

    def bowl(x):
        return float((weights * (x - centre) ** 2).sum()) + 1e-9, 2 * weights * (x - centre)

    np.testing.assert_allclose(minimise(bowl, np.zeros(12), 150), centre, atol=1e-3)
