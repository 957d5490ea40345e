"""Linear layers: a row is rotated and rounded to bytes once, and then meets every panel.

In `Memory.inputs`, the first panel's room holds each row's step, and the words follow.
"""

from numba import float32

from inference.exact.numba.kernels.int8.activations import hadamard, inverse_rms, row_step
from inference.exact.numba.kernels.int8.instructions import (
    first_lanes,
    load_sums,
    store_inputs,
    to_integers,
)
from inference.exact.numba.kernels.int8.matmul import multiply_bytes
from inference.exact.numba.kernels.intrinsics import kernel
from inference.exact.numba.kernels.tasks import claim_rows
from inference.exact.numba.kernels.vector import load, splat, store
from inference.exact.numba.layout import Batch, Floats, Matrix, Memory, Model, Scratch
from inference.exact.target import LANES, WORD_INPUTS
from inference.numerics.constants import BYTE_LIMIT

WORDS = LANES // WORD_INPUTS
"""The words of one row in one panel."""


@kernel
def embed(model: Model, memory: Memory, batch: Batch, scratch: Scratch, row: int) -> None:
    """Rotates a token's weights back, so that a tied matrix is kept only once."""
    matrix, token, stride = model.embedding, batch.tokens[row], batch.num_rows * LANES
    weights = matrix.weights + (token // LANES * matrix.width * LANES + token % LANES * WORD_INPUTS)
    for word in range(matrix.width // WORD_INPUTS):
        for i in range(WORD_INPUTS):
            scratch.row[word * WORD_INPUTS + i] = weights[word * WORD_INPUTS * LANES + i]
    hadamard(scratch.row, matrix.width)
    for panel in range((matrix.inputs + LANES - 1) // LANES):
        x = load(scratch.row + panel * LANES) * splat(matrix.scales[token])
        store(
            memory.residual + (panel * stride + row * LANES), x * load(matrix.gain + panel * LANES)
        )


@kernel
def normalise(
    model: Model, memory: Memory, batch: Batch, scratch: Scratch, rows: int, matrix: Matrix
) -> None:
    """RMSNorm changes only a row's step: its bytes are the same at any scale."""
    stride, panels = batch.num_rows * LANES, (matrix.inputs + LANES - 1) // LANES
    for row in claim_rows(batch, scratch, rows):
        _quantise_row(memory, scratch, memory.residual, stride, row, matrix)
        source = memory.residual + row * LANES
        memory.inputs[row] *= inverse_rms(source, stride, panels, matrix.inputs, model.epsilon)


@kernel
def prepare(
    memory: Memory, batch: Batch, scratch: Scratch, rows: int, x: Floats, matrix: Matrix
) -> Floats:
    for row in claim_rows(batch, scratch, rows):
        _quantise_row(memory, scratch, x, batch.num_rows * LANES, row, matrix)
    return memory.inputs


@kernel
def _quantise_row(
    memory: Memory, scratch: Scratch, x: Floats, stride: int, row: int, matrix: Matrix
) -> None:
    panels = matrix.width // LANES
    for panel in range(panels):
        vector = load(x + (panel * stride + row * LANES)) * load(matrix.gain + panel * LANES)
        store(
            scratch.row + panel * LANES,
            first_lanes(vector, matrix.inputs - panel * LANES, splat(0.0)),
        )
    hadamard(scratch.row, matrix.width)
    step = memory.inputs[row] = row_step(scratch.row, LANES, panels, BYTE_LIMIT)
    inverse, words = splat(float32(1) / step), memory.inputs + (stride + row * WORDS)
    for panel in range(panels):
        integers = to_integers(load(scratch.row + panel * LANES) * inverse)
        store_inputs(words + panel * (stride // WORD_INPUTS), integers)


@kernel
def project(
    out: Floats, x: Floats, stride: int, rows: int, model: Model, matrix: Matrix, panel: int
) -> None:
    first, blocks = panel * LANES, matrix.width // LANES
    weights, offsets = matrix.weights + first * matrix.width, matrix.offsets + first
    words, word_stride = x + stride, stride // WORD_INPUTS
    multiply_bytes(
        out, LANES, words, word_stride, rows, weights, model.consecutive, blocks, offsets
    )
    scales, bias = load(matrix.scales + first), load(matrix.bias + first)
    for row in range(rows):
        store(out + row * LANES, load_sums(out + row * LANES) * splat(x[row]) * scales + bias)
