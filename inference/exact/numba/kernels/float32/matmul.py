"""Matrix multiplication of rows by one panel of weights. Nearly all the time is spent here.

Each output is one fma chain over the inputs in ascending order, in a lane of its own. Lanes and
rows never meet, so the shape of a tile cannot change a bit.
"""

from typing import Any

from inference.exact.numba.kernels.intrinsics import kernel, switch
from inference.exact.numba.kernels.vector import (
    fma_rows,
    load,
    prefetch_line,
    prefetch_vector,
    store_rows,
    zero_tile,
)
from inference.exact.numba.layout import LOOKAHEAD, Floats, Integers, Matrix, Model, Weights
from inference.exact.target import LANES, TILE_ROWS


def _tile_kernel(height: int) -> Any:
    rows = tuple(range(height))

    @kernel
    def tile(
        out: Floats, x: Floats, stride: int, w: Weights, blocks: Integers, inputs: int, bias: Floats
    ) -> None:
        sums = zero_tile(rows)
        for block in range((inputs + LANES - 1) // LANES):
            columns, weights = x + block * stride, w + blocks[block]
            later_weights = w + blocks[block + LOOKAHEAD]
            for i in range(min(LANES, inputs - block * LANES)):
                prefetch_vector(later_weights + i * LANES)
                if height > TILE_ROWS // 2:
                    prefetch_line(columns + (stride + i * height))
                sums = fma_rows(sums, columns + i, load(weights + i * LANES))
        store_rows(out, sums, load(bias))

    return tile


_tile = switch([_tile_kernel(height) for height in range(1, TILE_ROWS + 1)])


@kernel
def multiply(
    out: Floats,
    x: Floats,
    stride: int,
    rows: int,
    w: Weights,
    blocks: Integers,
    inputs: int,
    bias: Floats,
) -> None:
    """out[row][lane] = dot(x[row], w[lane]) + bias[lane].

    The panels of `x` are `stride` apart. `blocks` gives the offset of each block of `w`.
    """
    row = 0
    tiles = (rows + TILE_ROWS - 1) // TILE_ROWS
    for tile in range(tiles):
        # Even heights: a last tile of one row would wait on its own fma at every step.
        height = (rows - row) // (tiles - tile)
        _tile(height - 1, (out + row * LANES, x + row * LANES, stride, w, blocks, inputs, bias))
        row += height


@kernel
def project(
    out: Floats, x: Floats, stride: int, rows: int, model: Model, matrix: Matrix, panel: int
) -> None:
    weights = matrix.weights + panel * matrix.width * LANES
    bias = matrix.bias + panel * LANES
    multiply(out, x, stride, rows, weights, model.consecutive, matrix.width, bias)
