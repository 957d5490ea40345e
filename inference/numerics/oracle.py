"""The reference implementation of docs/numerics.md. The kernels must equal it bit for bit.

NumPy serves only to do the same float32 operation to many numbers at once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.model.architecture import Architecture
from inference.model.tensors import Tensors, widen
from inference.numerics.constants import EXP_LIMIT, EXP_SERIES, LN2_HIGH, LN2_LOW, LOG2_E, ROUNDER
from inference.numerics.rotary import rotations

Floats = NDArray[np.float32]
ZERO, ONE = np.float32(0), np.float32(1)


def fma(a: Any, b: Any, c: Any) -> Floats:
    """a * b + c, rounded once.

    The product is exact in float64. The sum is rounded to odd there, which leaves the final
    rounding to float32 the only one that counts.
    """
    a, b, c = (np.asarray(value, np.float32).astype(np.float64) for value in (a, b, c))
    product = a * b
    rounded = np.asarray(product + c)
    share = rounded - product
    error = (product - (rounded - share)) + (c - share)
    wrongly_even = (np.abs(error) > 0) & (rounded.view(np.int64) % 2 == 0)
    odd = np.where(wrongly_even, np.nextafter(rounded, np.copysign(np.inf, error)), rounded)
    return odd.astype(np.float32)


def dot(x: Floats, matrix: Floats) -> Floats:
    """The dot product of `x` with each row of `matrix`."""
    sums = np.zeros(len(matrix), np.float32)
    for value, column in zip(x, matrix.T, strict=True):
        sums = fma(value, column, sums)
    return sums + ZERO


def total(x: Floats) -> np.float32:
    sums = np.zeros(16, np.float32)
    for index, value in enumerate(x):
        sums[index % 16] += value
    while half := len(sums) // 2:
        sums = sums[:half] + sums[half:]
    return np.float32(sums[0])


def exp(x: Floats) -> Floats:
    n = fma(x, LOG2_E, ROUNDER) - np.float32(ROUNDER)
    r = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x))
    series = np.zeros_like(x)
    for coefficient in EXP_SERIES:
        series = fma(series, r, coefficient)
    return np.where(x < -EXP_LIMIT, ZERO, np.ldexp(series, n.astype(np.int32)))


def silu(x: Floats) -> Floats:
    return x / (ONE + exp(np.minimum(-x, np.float32(EXP_LIMIT))))


def scale(x: Floats, squares: np.float32, gain: Floats, epsilon: float) -> Floats:
    scaled: Floats = x * (ONE / np.sqrt(squares / np.float32(len(x)) + np.float32(epsilon))) * gain
    return scaled


def rotate(head: Floats, cos: Floats, sin: Floats) -> Floats:
    a, b = np.split(head, 2)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin])


def attend(query: Floats, keys: Floats, values: Floats, multiplier: float | None) -> Floats:
    usual = ONE / np.sqrt(np.float32(len(query)))
    scores = dot(query * (usual if multiplier is None else np.float32(multiplier)), keys)
    weights = exp(scores - scores.max())
    return dot(weights, values.T) / total(weights)


@np.errstate(all="ignore")
def logits(shape: Architecture, tensors: Tensors, tokens: Sequence[int]) -> Floats:
    """Returns a row of logits for each token."""
    weights = {name.removeprefix("model."): widen(tensor) for name, tensor in tensors.items()}
    turns = rotations(shape, len(tokens))
    cache = np.zeros((2, shape.num_layers, shape.num_kv_heads, len(tokens), shape.head_size), "f4")

    def linear(x: Floats, name: str) -> Floats:
        return dot(x, weights[f"{name}.weight"]) + weights.get(f"{name}.bias", ZERO)

    def norm(x: Floats, name: str) -> Floats:
        return scale(x, total(x * x), weights[f"{name}.weight"], shape.epsilon)

    def heads(x: Floats, name: str, turn: Floats | None) -> list[Floats]:
        split = list(linear(x, f"{name}_proj").reshape(-1, shape.head_size))
        if shape.has_head_norms:
            gain = weights[f"{name}_norm.weight"]
            split = [scale(head, dot(head, head[None])[0], gain, shape.epsilon) for head in split]
        return split if turn is None else [rotate(head, *turn) for head in split]

    def attention(x: Floats, index: int, position: int) -> Floats:
        name, (keys, values) = f"layers.{index}.self_attn", cache[:, index]
        turn = None if index in shape.unrotated_layers else turns[position]
        keys[:, position] = heads(x, f"{name}.k", turn)
        values[:, position] = linear(x, f"{name}.v_proj").reshape(-1, shape.head_size)
        group, seen = shape.num_heads // shape.num_kv_heads, position + 1
        multiplier = shape.attention_multiplier
        attended = [
            attend(query, keys[head // group, :seen], values[head // group, :seen], multiplier)
            for head, query in enumerate(heads(x, f"{name}.q", turn))
        ]
        return linear(np.concatenate(attended), f"{name}.o_proj")

    def mlp(x: Floats, layer: str) -> Floats:
        if shape.has_fused_mlp:
            gate, up = np.split(linear(x, f"{layer}.shared_mlp.input_linear"), 2)
            return linear(silu(gate) * up, f"{layer}.shared_mlp.output_linear")
        gated = silu(linear(x, f"{layer}.mlp.gate_proj")) * linear(x, f"{layer}.mlp.up_proj")
        return linear(gated, f"{layer}.mlp.down_proj")

    rows, residual = [], np.float32(shape.residual_multiplier)
    for position, token in enumerate(tokens):
        x = weights["embed_tokens.weight"][token] * np.float32(shape.embedding_multiplier)
        for index in range(shape.num_layers):
            layer = f"layers.{index}"
            x = x + attention(norm(x, f"{layer}.input_layernorm"), index, position) * residual
            x = x + mlp(norm(x, f"{layer}.post_attention_layernorm"), layer) * residual
        rows.append(linear(norm(x, "norm"), "embed_tokens" if shape.ties_embeddings else "lm_head"))
    return np.stack(rows) / np.float32(shape.logits_divisor)
