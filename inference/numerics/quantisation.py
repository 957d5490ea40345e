"""How numerics 2 turns floats into integers: any row, and all of a model's weights."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from inference.errors import InferenceError
from inference.model.architecture import Architecture
from inference.model.tensors import Tensor, Tensors, widen
from inference.model.weights import LayerWeights, ModelWeights, Projection, stacked
from inference.numerics.constants import (
    BYTE_LIMIT,
    LEAST_PEAK,
    LEAST_SHARE,
    MAX_INPUTS,
    SMALLEST_BLOCK,
    WIDE_LIMIT,
)
from onrecord.errors import Code

NamedArrays = Iterator[tuple[str, Tensor]]

SLICE_ELEMENTS = 1 << 17
"""A matrix is widened a slice at a time, which stays in the processor's cache."""
LEAST_SLICE_ROWS = 32
MAX_OUTPUTS = 2**23
"""The longest column whose sum of squares a float64 holds exactly."""


def quantise(x: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Rounds each row to whole numbers up to `limit`. Returns them, and what 1 stands for."""
    peak = np.maximum(np.abs(x).max(-1, keepdims=True), np.float32(LEAST_PEAK))
    step = peak * np.float32(1 / limit) + (peak - peak)  # NaN, unless the row is finite.
    return np.rint(x * (np.float32(1) / step)), step


def mean_square(x: Tensor) -> Tensor:
    whole, step = quantise(x, WIDE_LIMIT)
    squares = np.square(whole, dtype=np.float64).sum(-1, keepdims=True)  # Exact, in any order.
    mean: Tensor = squares.astype(np.float32) * np.float32(1 / x.shape[-1]) * step * step
    return mean


def padded_inputs(size: int) -> int:
    return -(-size // SMALLEST_BLOCK) * SMALLEST_BLOCK


def block_size(size: int) -> int:
    """The largest power of two that divides the padded size."""
    return padded_inputs(size) & -padded_inputs(size)


def hadamard(x: Tensor) -> Tensor:
    """Pads the rows of a matrix with zeros, and multiplies each block by a Hadamard matrix."""
    rows, size = x.shape
    # By columns, so that NumPy adds long runs of memory even where the pairs are neighbours.
    columns = np.zeros((padded_inputs(size), rows), np.float32)
    columns[:size], spare = x.T, np.empty_like(columns)
    for stage in range(block_size(size).bit_length() - 1):
        pairs, results = (array.reshape(-1, 2, rows << stage) for array in (columns, spare))
        np.add(pairs[:, 0], pairs[:, 1], out=results[:, 0])
        np.subtract(pairs[:, 0], pairs[:, 1], out=results[:, 1])
        columns, spare = spare, columns
    return columns.T


class QuantisedMatrix(NamedTuple):
    weights: Tensor
    """[output][padded input], int8."""
    scales: Tensor
    bias: Tensor
    balance: Tensor
    """What each column was divided by, and so what its input must be multiplied by."""

    def arrays(self, name: str, gain: Tensor | float) -> NamedArrays:
        yield name, self.weights
        yield f"{name}.scales", self.scales
        yield f"{name}.bias", self.bias
        yield f"{name}.gain", self.balance * np.float32(gain)


def quantise_model(shape: Architecture, tensors: Tensors) -> NamedArrays:
    """Yields a model's arrays in numerics 2, in the order in which a pass reads them."""
    _require_exact_sums(shape)
    model = ModelWeights(shape, tensors)
    gain = model.final_gain()
    expected = np.abs(gain) if shape.ties_embeddings else np.ones_like(gain)
    matrix = _quantise_matrix(model.embedding(), expected)
    yield from matrix.arrays("embedding", shape.embedding_multiplier)
    for index in range(shape.num_layers):
        layer = _quantise_layer(model.layer(index), shape)
        yield from ((f"{index}.{name}", array) for name, array in layer)
    if shape.ties_embeddings:
        yield "unembedding.gain", matrix.balance * gain
    else:
        yield from _quantise_matrix(model.unembedding(), np.abs(gain)).arrays("unembedding", gain)


def _require_exact_sums(shape: Architecture) -> None:
    widest = max(shape.hidden_size, shape.mlp_size, shape.num_heads * shape.head_size)
    sizes = (widest, "inputs", MAX_INPUTS), (shape.vocabulary_size, "outputs", MAX_OUTPUTS)
    for size, what, limit in sizes:
        if size > limit:
            raise InferenceError(
                Code.UNSUPPORTED_MODEL,
                f"a layer has {size} {what}, and numerics 2 takes at most {limit}. "
                "Set ONRECORD_NUMERICS to 1",
            )


def _quantise_layer(layer: LayerWeights, shape: Architecture) -> NamedArrays:
    gain, qkv = layer.attention_gain, stacked(layer.query, layer.key, layer.value)
    yield from _quantise_matrix(qkv, np.abs(gain)).arrays("qkv", gain)
    yield "head_gains", layer.head_gains
    values = _output_sizes(layer.value, gain).reshape(shape.num_kv_heads, -1)
    attended = np.repeat(values, shape.num_heads // shape.num_kv_heads, axis=0).ravel()
    yield from _quantise_matrix(layer.output, attended).arrays("output", 1)

    gain = layer.mlp_gain
    yield from _quantise_matrix(stacked(layer.gate, layer.up), np.abs(gain)).arrays("gate_up", gain)
    gated = _output_sizes(layer.gate, gain) * _output_sizes(layer.up, gain)
    yield from _quantise_matrix(layer.down, gated).arrays("down", 1)


@np.errstate(all="ignore")
def _quantise_matrix(projection: Projection, input_sizes: Tensor) -> QuantisedMatrix:
    """Rounding errs least where each input and its column are of one size, so they are made so."""
    outputs, inputs = projection.weights.shape
    squares = [mean_square(columns) for _, columns in _slices(projection.weights.T)]
    column_sizes = np.sqrt(np.concatenate(squares).ravel())
    balance = np.sqrt(_shares(column_sizes) / _shares(input_sizes)) * _signs(inputs)

    weights = np.empty((outputs, padded_inputs(inputs)), np.int8)
    steps = np.empty((outputs, 1), np.float32)
    for place, rows in _slices(projection.weights):
        weights[place], steps[place] = quantise(hadamard(rows / balance), BYTE_LIMIT)
    scales = steps.ravel() * np.float32(1 / block_size(inputs))
    return QuantisedMatrix(weights, scales, projection.bias, balance)


@np.errstate(all="ignore")
def _output_sizes(projection: Projection, gain: Tensor) -> Tensor:
    """The root mean square of each output, if the normalised inputs were independent."""
    squares = np.concatenate([mean_square(rows * gain) for _, rows in _slices(projection.weights)])
    sizes: Tensor = np.sqrt(squares.ravel() * np.float32(len(gain)) + np.square(projection.bias))
    return sizes


def _shares(sizes: Tensor) -> Tensor:
    shares: Tensor = sizes / np.maximum(sizes.max(), np.float32(LEAST_PEAK))
    return np.maximum(shares, np.float32(LEAST_SHARE))


def _signs(count: int) -> Tensor:
    """Without them, the rotation would gather a row's mean into one element."""
    noise = np.frombuffer(hashlib.shake_256(b"signs").digest(count), np.uint8)
    return np.where(noise % 2, np.float32(-1), np.float32(1))


def _slices(matrix: Tensor) -> Iterator[tuple[slice, Tensor]]:
    rows = max(LEAST_SLICE_ROWS, SLICE_ELEMENTS // matrix.shape[1])
    for start in range(0, len(matrix), rows):
        yield (place := slice(start, start + rows)), widen(matrix[place])
