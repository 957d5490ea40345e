"""Measures this machine's peak FLOP/s, and counts the FLOPs that a call needs."""

import ctypes
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import types

from inference.exact.numba.kernels.compiler import compile_function
from inference.exact.numba.kernels.vector import fma, load, store
from inference.exact.numba.native import load_function
from inference.exact.target import LANES
from inference.model.architecture import Architecture

CHAINS = 6
STEPS = 50_000_000


def _only_fma(values: Any) -> None:
    """Runs enough independent chains of fma instructions to hide their latency."""
    x = load(values)
    a, b, c = load(values + 1), load(values + 2), load(values + 3)
    d, e, f = load(values + 4), load(values + 5), load(values + 6)
    for _ in range(STEPS):
        a, b, c = fma(x, x, a), fma(x, x, b), fma(x, x, c)
        d, e, f = fma(x, x, d), fma(x, x, e), fma(x, x, f)
    store(values, a + b + c + d + e + f)


def peak_meter(threads: int) -> Callable[[], float]:
    """Returns a function that measures the FLOP/s of `threads` threads, on registers alone."""
    code = compile_function(_only_fma, types.void(types.CPointer(types.float32)), "only_fma")
    only_fma = load_function(code, "only_fma", ctypes.c_void_p)

    def one_thread(_: int) -> float:
        values, start = np.ones(LANES + CHAINS, np.float32), time.perf_counter()
        only_fma(values.ctypes.data)
        return 2 * LANES * CHAINS * STEPS / (time.perf_counter() - start)

    def measure() -> float:
        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(one_thread, range(threads)))

    return measure


def count_flops(shape: Architecture, start: int, prompt: int, answer: int) -> int:
    """Counts the multiplications and additions that a call needs from position `start` on."""
    queries, keys = shape.num_heads * shape.head_size, shape.num_kv_heads * shape.head_size
    keys_and_values = 2 * keys * shape.hidden_size
    total = answer * shape.vocabulary_size * shape.hidden_size
    for position in range(start, prompt + answer - 1):
        rest = (2 * queries + 3 * shape.mlp_size) * shape.hidden_size + 2 * queries * (position + 1)
        whole_layers = shape.num_layers - (position < prompt - 1)
        total += shape.num_layers * keys_and_values + whole_layers * rest
    return 2 * total
