"""The arithmetic of numerics 2, under the names that forward.py calls."""

from inference.exact.numba.kernels.int8.activations import silu
from inference.exact.numba.kernels.int8.attention import attend_run, head_norm_factor, store_head
from inference.exact.numba.kernels.int8.linear import embed, normalise, prepare, project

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
