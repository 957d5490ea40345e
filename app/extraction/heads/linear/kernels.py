"""The inner loops of fitting. Each sums integers, so no compiler or processor can change a bit."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

from app.extraction.heads.linear.arithmetic import CHUNK, Bytes, Integers, Weights

F = TypeVar("F", bound=Callable[..., Any])


def _compiled(function: F) -> F:
    return cast(F, njit(nogil=True)(function))


@_compiled
def dot_rows(rows: Bytes, blocks: Integers, weights: Weights) -> Integers:
    """Each row's dot product with the weights of its block."""
    sums = np.zeros(len(rows), np.int64)
    for index in range(len(rows)):
        for start in range(0, rows.shape[1], CHUNK):
            left = rows[index, start : start + CHUNK]
            right = weights[blocks[index], start : start + CHUNK]
            partial = np.int32(0)
            for at in range(len(left)):
                partial = np.int32(partial + np.int32(left[at]) * np.int32(right[at]))
            sums[index] += partial
    return sums


@_compiled
def add_rows(rows: Bytes, blocks: Integers, factors: Weights, num_blocks: int) -> Integers:
    """For each block, the sum of its rows, each multiplied by its factor."""
    sums = np.zeros((num_blocks, rows.shape[1]), np.int64)
    partials = np.zeros((num_blocks, rows.shape[1]), np.int32)
    counts = np.zeros(num_blocks, np.int64)
    for index in range(len(rows)):
        if factors[index] != 0:
            block, factor = blocks[index], np.int32(factors[index])
            row, partial = rows[index], partials[block]
            for at in range(len(row)):
                partial[at] += factor * np.int32(row[at])
            counts[block] += 1
            if counts[block] % CHUNK == 0:
                for at in range(len(row)):
                    sums[block, at] += partial[at]
                    partial[at] = 0
    for block in range(num_blocks):
        for at in range(rows.shape[1]):
            sums[block, at] += partials[block, at]
    return sums


@_compiled
def mean_states(states: Bytes, starts: Integers, ends: Integers) -> Bytes:
    """For each range of tokens, the mean of their states, rounded. Zero for an empty range."""
    means = np.zeros((len(starts), states.shape[1]), np.int8)
    sums = np.zeros(states.shape[1], np.int32)
    for index in range(len(starts)):
        for at in range(len(sums)):
            sums[at] = 0
        for token in range(starts[index], ends[index]):
            state = states[token]
            for at in range(len(sums)):
                sums[at] += state[at]
        # A division in fixed point, which unlike a true one runs on whole vectors.
        share = np.int32((1 << 22) // max(1, ends[index] - starts[index]))
        mean = means[index]
        for at in range(len(sums)):
            mean[at] = np.int32(sums[at] * share + (1 << 21)) >> 22
    return means
