"""The arithmetic of numerics 1, under the names that forward.py calls."""

from inference.exact.numba.kernels.float32.activations import silu
from inference.exact.numba.kernels.float32.attention import attend_run, head_norm_factor, store_head
from inference.exact.numba.kernels.float32.linear import embed, normalise, prepare
from inference.exact.numba.kernels.float32.matmul import project

__all__ = [
    "attend_run",
    "embed",
    "head_norm_factor",
    "normalise",
    "prepare",
    "project",
    "silu",
    "store_head",
]
