"""Rearranges a model's tensors into the panels that the kernels read (see layout.py).

Padding only ever adds products that are zero to a sum, which changes nothing.
"""

import numpy as np

from inference.exact.numba.layout import padded
from inference.exact.target import INPUT_OFFSET, LANES, WORD_INPUTS
from inference.model.architecture import Architecture
from inference.model.tensors import STORAGE, Tensor, Tensors, widen
from inference.model.weights import ModelWeights, Projection, stacked
from inference.numerics.quantisation import NamedArrays, padded_inputs, quantise_model


def pack(shape: Architecture, tensors: Tensors, weight_type: str) -> NamedArrays:
    """Yields the packed arrays by name, in the order in which a pass reads them.

    The weight type int8 is numerics 2. The others are numerics 1, with the file's own weights.
    """
    is_integer = weight_type == "int8"
    arrays = quantise_model(shape, tensors) if is_integer else _floats(shape, tensors, weight_type)
    for name, array in arrays:
        if name.endswith(".gain"):
            yield name, np.pad(array, (0, padded_inputs(len(array)) - len(array)))
            continue
        rows = _arrange_outputs(name, array, shape.head_size)
        if rows.ndim == 1:
            yield name, rows
        elif is_integer:
            yield from _integer_panels(name, rows)
        else:
            yield name, _float_panels(rows, weight_type)


def _floats(shape: Architecture, tensors: Tensors, weight_type: str) -> NamedArrays:
    def arrays(name: str, projection: Projection) -> NamedArrays:
        weights, bias = projection
        yield name, weights if weights.dtype == STORAGE[weight_type] else widen(weights)
        # With -0 made +0, adding the bias also does the specification's "+ 0" after a chain.
        yield f"{name}.bias", bias + np.float32(0)

    model = ModelWeights(shape, tensors)
    yield from arrays("embedding", model.embedding())
    for index in range(shape.num_layers):
        layer = model.layer(index)
        yield f"{index}.qkv.gain", layer.attention_gain
        yield from arrays(f"{index}.qkv", stacked(layer.query, layer.key, layer.value))
        yield f"{index}.head_gains", layer.head_gains
        output = _pad_heads(layer.output.weights.T, shape.head_size).T
        yield from arrays(f"{index}.output", layer.output._replace(weights=output))
        yield f"{index}.gate_up.gain", layer.mlp_gain
        yield from arrays(f"{index}.gate_up", stacked(layer.gate, layer.up))
        yield from arrays(f"{index}.down", layer.down)
    yield "unembedding.gain", model.final_gain()
    if not shape.ties_embeddings:
        yield from arrays("unembedding", model.unembedding())


def _arrange_outputs(name: str, array: Tensor, head_size: int) -> Tensor:
    if "qkv" in name or "head_gains" in name:
        return _pad_heads(array, head_size)
    if "gate_up" in name:
        rest = array.shape[1:]
        halves = _pad(array.reshape(2, -1, *rest), axis=1).reshape(2, -1, LANES, *rest)
        return halves.swapaxes(0, 1).reshape(-1, *rest)
    return _pad(array, axis=0)


def _float_panels(weights: Tensor, weight_type: str) -> Tensor:
    weights = _pad(weights, axis=1)
    panels: Tensor = weights.reshape(-1, LANES, weights.shape[1]).transpose(0, 2, 1)
    if weight_type == "bfloat16":
        # Lane i and lane i + LANES/2 share 32 bits; see vector.load.
        panels = panels.reshape(*panels.shape[:2], 2, LANES // 2).transpose(0, 1, 3, 2)
    return np.ascontiguousarray(panels).reshape(len(panels), -1, LANES)


def _integer_panels(name: str, weights: Tensor) -> NamedArrays:
    """The weights that meet one word of inputs stay together in their lane."""
    words = weights.view(f"i{WORD_INPUTS}").reshape(len(weights) // LANES, LANES, -1)
    panels = np.ascontiguousarray(words.transpose(0, 2, 1)).view(np.int8)
    yield name, panels.reshape(len(panels), -1, LANES)
    yield f"{name}.offsets", weights.sum(axis=1, dtype=np.int32) * np.int32(-INPUT_OFFSET)


def _pad(array: Tensor, *, axis: int) -> Tensor:
    widths = [(0, 0)] * array.ndim
    widths[axis] = 0, (missing := padded(array.shape[axis]) - array.shape[axis])
    return np.pad(array, widths) if missing else array


def _pad_heads(array: Tensor, head_size: int) -> Tensor:
    """Pads each half of each head, along the first axis, to whole panels."""
    rest = array.shape[1:]
    return _pad(array.reshape(-1, head_size // 2, *rest), axis=1).reshape(-1, *rest)
