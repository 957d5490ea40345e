"""The reference implementation of numerics 2. Every back end must equal it bit for bit.

Each line is one float32 operation on every element, a maximum, or an exact sum of integers.
"""

from collections.abc import Sequence

import numpy as np

from inference.model.architecture import Architecture
from inference.model.tensors import Tensor, Tensors
from inference.numerics.constants import (
    BYTE_LIMIT,
    EXP2_LIMIT,
    EXP2_SERIES,
    LOG2_E,
    TOTAL_UNIT,
    VALUE_LIMIT,
    WIDE_LIMIT,
    key_limit,
)
from inference.numerics.quantisation import hadamard, mean_square, quantise, quantise_model
from inference.numerics.rotary import rotations

ONE = np.float32(1)


def dot(x: Tensor, matrix: Tensor) -> Tensor:
    """The exact dot product of each row of `x` with each row of `matrix`, rounded once."""
    sums: Tensor = x.astype(np.int64) @ matrix.astype(np.int64).T
    return sums.astype(np.float32)


def exp2(x: Tensor) -> Tensor:
    x = np.clip(x, np.float32(-EXP2_LIMIT), np.float32(EXP2_LIMIT))
    n, series = np.rint(x), np.zeros_like(x)
    for coefficient in EXP2_SERIES:
        series = series * (x - n) + np.float32(coefficient)
    power: Tensor = np.ldexp(series, n.astype(np.int32))
    return power


def silu(x: Tensor) -> Tensor:
    result: Tensor = x / (ONE + exp2(x * np.float32(-LOG2_E)))
    return result


def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """One head's causal attention. Each argument has a row for each position."""
    limit = key_limit(keys.shape[1])
    (queries, query_steps), (keys, key_steps) = quantise(queries, limit), quantise(keys, limit)
    values, value_steps = quantise(values, VALUE_LIMIT)
    rows = []
    for seen, (query, query_step) in enumerate(zip(queries, query_steps, strict=True), start=1):
        scores = dot(query, keys[:seen]) * key_steps[:seen, 0]
        weights = exp2((scores - scores.max()) * query_step)
        total = np.float32(np.rint(weights * np.float32(TOTAL_UNIT)).astype(np.int64).sum())
        shares, step = quantise(weights * value_steps[:seen, 0], WIDE_LIMIT)
        rows.append(dot(shares, values[:seen].T) * (step / (total * np.float32(1 / TOTAL_UNIT))))
    return np.stack(rows)


@np.errstate(all="ignore")
def logits(shape: Architecture, tensors: Tensors, tokens: Sequence[int]) -> Tensor:
    """Returns a row of logits for each token."""
    model = dict(quantise_model(shape, tensors))
    cos, sin = rotations(shape, len(tokens)).swapaxes(0, 1)

    def inverse_rms(x: Tensor) -> Tensor:
        inverse: Tensor = ONE / np.sqrt(mean_square(x) + np.float32(shape.epsilon))
        return inverse

    def linear(x: Tensor, name: str, *, normalise: bool = False) -> Tensor:
        whole, step = quantise(hadamard(x * model[f"{name}.gain"]), BYTE_LIMIT)
        step = step * inverse_rms(x) if normalise else step
        name = name if name in model else "embedding"  # Which a tied unembedding is.
        y: Tensor = dot(whole, model[name]) * step * model[f"{name}.scales"] + model[f"{name}.bias"]
        return y

    def prepare(head: Tensor, gain: Tensor, index: int) -> Tensor:
        head = head * inverse_rms(head) * gain if shape.has_head_norms else head
        if index in shape.unrotated_layers:
            return head
        a, b = np.split(head, 2, axis=1)
        return np.hstack([a * cos - b * sin, b * cos + a * sin])

    def attention(x: Tensor, index: int) -> Tensor:
        qkv = linear(x, f"{index}.qkv", normalise=True).reshape(len(x), -1, shape.head_size)
        ends = [shape.num_heads, shape.num_heads + shape.num_kv_heads]
        queries, keys, values = np.split(qkv.swapaxes(0, 1), ends)
        query_gain, key_gain = np.split(model[f"{index}.head_gains"], 2)
        group = shape.num_heads // shape.num_kv_heads
        multiplier = np.float32(shape.query_multiplier) * np.float32(LOG2_E)
        attended = [
            attend(
                prepare(query, query_gain, index) * multiplier,
                prepare(keys[head // group], key_gain, index),
                values[head // group],
            )
            for head, query in enumerate(queries)
        ]
        return linear(np.hstack(attended), f"{index}.output")

    rows, residual = list(tokens), np.float32(shape.residual_multiplier)
    x = hadamard(model["embedding"][rows])[:, : shape.hidden_size]
    x = x * model["embedding.scales"][rows, None] * model["embedding.gain"]
    for index in range(shape.num_layers):
        x = x + attention(x, index) * residual
        gate, up = np.split(linear(x, f"{index}.gate_up", normalise=True), 2, axis=1)
        x = x + linear(silu(gate) * up, f"{index}.down") * residual
    return linear(x, "unembedding", normalise=True) / np.float32(shape.logits_divisor)
