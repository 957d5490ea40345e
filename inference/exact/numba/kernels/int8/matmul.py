"""Integer matrix multiplication of rows by one panel. Most of the time is spent here.

The sums are exact, so neither their order nor the shape of a tile can change a bit.
"""

from typing import Any

from inference.exact.numba.kernels.int8.instructions import dot_rows, start_tile, store_tile
from inference.exact.numba.kernels.intrinsics import kernel, switch
from inference.exact.numba.kernels.vector import prefetch_far, prefetch_line
from inference.exact.numba.layout import BLOCK, LOOKAHEAD, Floats, Integers, Weights
from inference.exact.target import LANES, TILE_ROWS, WORD_INPUTS


def _tile_kernel(height: int, word_inputs: int, size: int) -> Any:
    rows, words, step = tuple(range(height)), LANES // word_inputs, LANES * word_inputs
    line = 64 // size

    @kernel
    def tile(
        out: Floats,
        out_stride: int,
        x: Floats,
        stride: int,
        w: Weights,
        blocks: Integers,
        count: int,
        start: Floats,
        ahead: int,
    ) -> None:
        sums = start_tile(rows, start)
        for block in range(count):
            inputs, weights = x + block * stride, w + blocks[block]
            later_weights = w + blocks[block + LOOKAHEAD * 2 // size]
            prefetch_far(weights + ahead)
            for i in range(words):
                prefetch_far(later_weights + i * step)
                if step > line:
                    prefetch_far(later_weights + (i * step + line))
                if height > TILE_ROWS // 2:
                    prefetch_line(inputs + (stride + i * height))
                sums = dot_rows(sums, inputs + i, weights + i * step)
        store_tile(out, out_stride, sums)

    return tile


def _product_kernel(word_inputs: int, size: int) -> Any:
    tile = switch([_tile_kernel(height, word_inputs, size) for height in range(1, TILE_ROWS + 1)])
    words = LANES // word_inputs

    @kernel
    def multiply(
        out: Floats,
        out_stride: int,
        x: Floats,
        stride: int,
        rows: int,
        w: Weights,
        blocks: Integers,
        count: int,
        start: Floats,
    ) -> None:
        """out[row][lane] = start[lane] + dot(x[row], w[lane]), as 32-bit integers.

        The panels of `x` are `stride` words apart. `blocks` locates `count` blocks of `w`.
        """
        row = 0
        tiles = (rows + TILE_ROWS - 1) // TILE_ROWS
        for index in range(tiles):
            height = (rows - row) // (tiles - index)
            ahead = count * BLOCK + index * 64 % BLOCK if size == 1 else 0
            place, inputs = out + row * out_stride, x + row * words
            tile(height - 1, (place, out_stride, inputs, stride, w, blocks, count, start, ahead))
            row += height

    return multiply


multiply_bytes = _product_kernel(WORD_INPUTS, 1)
multiply_shorts = _product_kernel(2, 2)
