"""Describes the Numba back end for one type of weights."""

import platform
from functools import partial

import numpy as np

from inference.exact import target
from inference.exact.numba.native import load_forward
from inference.exact.numba.packing import pack
from inference.exact.numba.transformer import NumbaTransformer
from inference.exact.transformer import CPU_PASS_ROWS, Backend


def numba_backend(weight_type: str) -> Backend:
    """The weight type int8 is numerics 2, and the others are numerics 1."""
    name = f"numba, {target.TILE_ROWS}x{target.LANES} tiles, {weight_type} weights"
    layout = f"panels of {target.LANES}"
    if is_integer := weight_type == "int8":
        name += f", {target.DOT_PRODUCT}"
        layout += f" by {target.WORD_INPUTS}, offset {target.INPUT_OFFSET}"
    return Backend(
        numerics=2 if is_integer else 1,
        weight_type=weight_type,
        name=name,
        hardware=f"{platform.machine()} {target.CPU}",
        libraries=("llvmlite", "numba"),
        layout=layout,
        max_rows=CPU_PASS_ROWS,
        pack=partial(pack, weight_type=weight_type),
        build=partial(NumbaTransformer, weight_type=weight_type),
        keeps_subnormals=_keeps_subnormals,
        warm_up=partial(load_forward, weight_type),
    )


def _keeps_subnormals() -> bool:
    smallest = np.array([1], np.uint32).view(np.float32)
    return bool((smallest + smallest).view(np.uint32)[0] == 2)
