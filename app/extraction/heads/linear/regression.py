"""Fits a linear softmax model to questions, each of which has one or more right options."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.extraction.heads.linear import kernels
from app.extraction.heads.linear.arithmetic import (
    Bytes,
    Floats,
    Integers,
    exp,
    log,
    quantise,
    total,
    totals,
)
from app.extraction.heads.linear.lbfgs import minimise

# A column's variance is averaged with this many rows' worth of its role's.
VARIANCE_PRIOR_ROWS = 20


@dataclass(frozen=True)
class Options:
    """What can be chosen. An option's score is linear in its row, plus a term for each trait."""

    rows: Bytes
    """[option][role][dimension]: pooled hidden states."""
    blocks: Integers
    """Which set of weights, and which bias, scores each option."""
    traits: Bytes
    """[option][trait]: a level from 0. Neighbouring levels are drawn towards the same term."""


@dataclass(frozen=True)
class Questions:
    """Entries that each put one option to one question. A question's entries are adjacent."""

    numbers: Integers
    options: Integers
    right: NDArray[np.bool_]

    def only(self, kept: NDArray[np.bool_]) -> Self:
        return replace(
            self, numbers=self.numbers[kept], options=self.options[kept], right=self.right[kept]
        )


class Linear(NamedTuple):
    weights: Floats
    """[block][role][dimension]"""
    biases: Floats
    terms: Floats
    """[trait][level]"""


class Regression:
    """The loss is minus the log of the probability of the right options, plus squared parameters.

    Parameters are a flat vector, in units that give each role the length that `gains` names.
    """

    def __init__(self, sample: Options, gains: Floats, priors: Floats, trait_gain: float) -> None:
        """`gains` is [block][role]. `priors` is [trait][level]: the terms before any question."""
        self._priors, self._trait_gain = priors, trait_gain
        self._means = np.zeros((len(gains), *sample.rows.shape[1:]))
        self._scales = np.zeros_like(self._means)
        width = sample.rows.shape[2]
        for block in np.unique(sample.blocks):
            rows = sample.rows[sample.blocks == block]
            self._means[block] = mean = rows.sum(0, np.int64) / len(rows)
            squares = np.square(rows, dtype=np.int16).sum(0, np.int64) - len(rows) * mean * mean
            typical = np.cumsum(squares, 1)[:, -1:] / (len(rows) * width) + 1
            variance = (squares + VARIANCE_PRIOR_ROWS * typical) / (len(rows) + VARIANCE_PRIOR_ROWS)
            self._scales[block] = gains[block][:, None] / np.sqrt(variance * width)
        self._used = np.flatnonzero(self._scales)

    @property
    def start(self) -> Floats:
        return np.zeros(len(self._used) + len(self._means) + self._priors.size)

    def linear(self, x: Floats) -> Linear:
        own, biases, steps = np.split(x, [len(self._used), len(self._used) + len(self._means)])
        weights = np.zeros_like(self._means)
        weights.ravel()[self._used] = own
        weights *= self._scales
        centres = np.cumsum((weights * self._means).reshape(len(weights), -1), 1)[:, -1]
        terms = self._priors + np.cumsum(steps.reshape(self._priors.shape), 1) * self._trait_gain
        return Linear(weights, biases - centres, terms)

    def fit(
        self, options: Options, questions: Questions, x: Floats, *, penalty: float, steps: int
    ) -> Floats:
        """Returns the parameters after at most so many steps from `x`."""
        if not len(questions.numbers):
            return x
        rows, blocks = options.rows.reshape(len(options.rows), -1), options.blocks
        num_traits, num_levels = self._priors.shape
        cells = options.traits + np.arange(num_traits) * num_levels
        owners = np.repeat(np.arange(len(rows)), num_traits)
        _, firsts, numbers = np.unique(questions.numbers, return_index=True, return_inverse=True)

        def objective(x: Floats) -> tuple[float, Floats]:
            linear = self.linear(x)
            weights, step = quantise(linear.weights.reshape(len(self._means), -1))
            scores = kernels.dot_rows(rows, blocks, weights) * step + linear.biases[blocks]
            scores += totals(linear.terms.ravel()[cells.ravel()], owners, len(rows))
            loss, slopes = _softmax_loss(
                scores[questions.options], numbers, firsts, questions.right
            )
            factors, step = quantise(totals(slopes, questions.options, len(rows)))
            by_bias = totals(factors * step, blocks, len(self._means))
            sums = kernels.add_rows(rows, blocks, factors, len(self._means)) * step
            by_weight = sums.reshape(self._means.shape) - by_bias[:, None, None] * self._means
            by_term = totals((factors * step)[owners], cells.ravel(), self._priors.size)
            by_step = np.cumsum(by_term.reshape(self._priors.shape)[:, ::-1], 1)[:, ::-1]
            by_own = (by_weight * self._scales).ravel()[self._used]
            gradient = np.concatenate([by_own, by_bias, by_step.ravel() * self._trait_gain])
            return loss + penalty * total(x * x), gradient + 2 * penalty * x

        return minimise(objective, x, steps)


def _softmax_loss(
    scores: Floats, numbers: Integers, firsts: Integers, right: NDArray[np.bool_]
) -> tuple[float, Floats]:
    """The loss, and its slope in each entry's score."""
    masses = exp(scores - np.maximum.reduceat(scores, firsts)[numbers])
    everything = totals(masses, numbers, len(firsts))
    wanted = totals(masses * right, numbers, len(firsts))
    slopes = masses / everything[numbers] - masses * right / wanted[numbers]
    return total(log(everything / wanted)), slopes
