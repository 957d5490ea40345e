"""The functions of numerics 2 on tensors, written so that no device has a choice of rounding.

Each call into torch is one IEEE 754 operation on every element, a maximum, or an exact sum. So
nothing here may be compiled or fused, or use `alpha`, `addcmul` or `lerp`. docs/numerics.md lists
what torch does with each operation on CUDA.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from inference.numerics.constants import (
    BYTE_LIMIT,
    EXP2_LIMIT,
    EXP2_SERIES,
    LEAST_PEAK,
    LOG2_E,
    TOTAL_UNIT,
    WIDE_LIMIT,
)
from inference.numerics.quantisation import block_size, padded_inputs

# On CUDA, `_int_mm` takes more than 16 rows, and a multiple of 8 inputs and of 8 outputs.
ROW_MULTIPLE, OUTPUT_MULTIPLE = 32, 8
SLICE_ROWS = 1024
"""A sum of bytes widens them first, so a matrix is added up a slice at a time."""


class Quantised(NamedTuple):
    whole: Tensor
    step: Tensor


class Matrix(NamedTuple):
    weights: Tensor
    """[output][input], int8, with both padded."""
    scales: Tensor
    bias: Tensor
    gain: Tensor


def f32(constant: float) -> float:
    """Rounded beforehand, so that it is the same in whatever precision torch takes a scalar."""
    return float(np.float32(constant))


def divide(x: Tensor, divisor: float) -> Tensor:
    """CUDA would multiply by the reciprocal of a divisor that is not on the device."""
    return x / torch.full_like(x[..., :1], f32(divisor))


def reciprocal(x: Tensor) -> Tensor:
    return torch.ones_like(x) / x


def quantise(x: Tensor, limit: int) -> Quantised:
    peak = x.abs().amax(-1, keepdim=True).clamp(min=LEAST_PEAK)
    step = peak * f32(1 / limit) + (peak - peak)
    return Quantised((x * reciprocal(step)).round(), step)


def inverse_rms(x: Tensor, epsilon: float) -> Tensor:
    whole, step = quantise(x, WIDE_LIMIT)
    squares = (whole.double() * whole.double()).sum(-1, keepdim=True).float()
    mean = squares * f32(1 / x.shape[-1]) * step * step
    # MKL's root can be wrong in the last bit. In float64, such an error cannot reach a float32.
    return reciprocal((mean + f32(epsilon)).double().sqrt().float())


def hadamard(x: Tensor) -> Tensor:
    rows, size = x.shape
    x = pad(x, (0, padded_inputs(size) - size))
    for stage in range(block_size(size).bit_length() - 1):
        a, b = x.reshape(-1, 2, 1 << stage).unbind(1)
        x = torch.stack([a + b, a - b], 1)
    return x.reshape(rows, -1)


def exp2(x: Tensor) -> Tensor:
    x = x.clamp(-EXP2_LIMIT, EXP2_LIMIT)
    n = x.round()
    rest, series = x - n, torch.full_like(x, f32(EXP2_SERIES[0]))
    for coefficient in EXP2_SERIES[1:]:
        series = series * rest + f32(coefficient)
    return series * ((n.int() + 127) << 23).view(torch.float32)


def silu(x: Tensor) -> Tensor:
    return x / (exp2(x * f32(-LOG2_E)) + 1)


def multiply(inputs: Tensor, weights: Tensor) -> Tensor:
    """The dot product of each row of bytes with each row of `weights`, in 32 bits."""
    padding = -len(inputs) % ROW_MULTIPLE if inputs.is_cuda else 0
    return torch._int_mm(pad(inputs, (0, 0, 0, padding)), weights.T)[: len(inputs)]


def multiplies_exactly(weights: Tensor, rows: int) -> bool:
    """Whether each row of a random product has the sum that the sums of the columns predict."""
    size, generator = (rows, weights.shape[1]), torch.Generator().manual_seed(rows)
    inputs = torch.randint(-BYTE_LIMIT, BYTE_LIMIT + 1, size, generator=generator)
    inputs = inputs.to(weights.device)
    columns = torch.stack([part.sum(0) for part in torch.split(weights, SLICE_ROWS)]).sum(0)
    return torch.equal(multiply(inputs.to(torch.int8), weights).sum(1), (inputs * columns).sum(1))


def linear(x: Tensor, matrix: Matrix, epsilon: float | None = None) -> Tensor:
    """With `epsilon`, RMSNorm comes first."""
    whole, step = quantise(hadamard(x * matrix.gain), BYTE_LIMIT)
    if epsilon is not None:
        step = step * inverse_rms(x, epsilon)
    sums = multiply(whole.to(torch.int8), matrix.weights)[:, : len(matrix.scales)]
    return sums.float() * step * matrix.scales + matrix.bias


def attend(queries: Quantised, keys: Quantised, values: Quantised, visible: Tensor) -> Tensor:
    """Each is [sequence][head][query or position][dimension]; `visible` ends [query][position].

    A float64 product of these integers is exact, whatever its order and whether or not it fuses.
    """
    scores = (queries.whole.double() @ keys.whole.double().mT).float() * keys.step.mT
    scores = torch.where(visible, scores, -torch.inf)
    weights = exp2((scores - scores.amax(-1, keepdim=True)) * queries.step)
    total = (weights * TOTAL_UNIT).round().double().sum(-1, keepdim=True).float()
    shares, step = quantise(torch.where(visible, weights * values.step.mT, 0), WIDE_LIMIT)
    sums = (shares.double() @ values.whole.double()).float()
    return sums * (step / (total * (1 / TOTAL_UNIT)))
