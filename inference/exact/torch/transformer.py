"""The forward pass of numerics 2 in torch."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from inference.errors import InferenceError
from inference.exact.target import PAGE_TOKENS
from inference.exact.torch.arithmetic import (
    OUTPUT_MULTIPLE,
    Matrix,
    Quantised,
    attend,
    divide,
    f32,
    hadamard,
    inverse_rms,
    linear,
    multiplies_exactly,
    quantise,
    silu,
)
from inference.exact.torch.batch import Batch, RunGroup, build_batch
from inference.exact.transformer import TokenBatch, Transformer
from inference.model.architecture import Architecture
from inference.model.tensors import Tensors
from inference.numerics.constants import LOG2_E, VALUE_LIMIT, key_limit
from inference.numerics.rotary import rotations
from onrecord.errors import Code

KEYS, VALUES = 0, 1
STEP_SHORTS = 2
"""In the cache, a row of 16-bit integers ends with the bits of its float32 step."""
CHECKED_ROWS = 1, 64
"""A step of decoding, and a piece of a prompt."""


class TorchTransformer(Transformer):
    def __init__(
        self,
        architecture: Architecture,
        arrays: Tensors,
        device: torch.device,
        *,
        num_pages: int,
        max_rows: int,
    ) -> None:
        shape, self._device = architecture, device
        page = shape.num_layers, 2, shape.num_kv_heads, PAGE_TOKENS, shape.head_size + STEP_SHORTS
        cache = torch.empty(num_pages, *page, dtype=torch.int16, device=device)
        super().__init__(shape, cache, max_rows)
        self._tensors = {name: self._on_device(array) for name, array in arrays.items()}
        self._rotations = self._on_device(rotations(shape, self.context_length))

    def use_threads(self, count: int, check: Callable[[], None] = lambda: None) -> None:
        torch.set_num_threads(count)
        try:
            check()
            self._check_products()
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            detail = f"{self._device} cannot run the known-answer test: {cause}"
            raise InferenceError(Code.UNSUPPORTED_MACHINE, detail) from error
        self.threads = count

    def wipe(self) -> None:
        """A pass keeps no activations. What torch's allocator holds on to is out of reach."""

    def close(self) -> None:
        self._tensors.clear()

    def _check_products(self) -> None:
        """A library picks its kernel by shape, and the known answer's matrices are all small."""
        matrices = {each.shape: each for each in self._tensors.values() if each.dtype == torch.int8}
        for (outputs, inputs), weights in matrices.items():
            if not all(multiplies_exactly(weights, rows) for rows in CHECKED_ROWS):
                raise InferenceError(
                    Code.UNSUPPORTED_MACHINE,
                    f"{self._device} failed the known-answer test on a matrix of {outputs} by "
                    f"{inputs}, so its answers could not be replayed elsewhere. Use another "
                    "version of torch, or set ONRECORD_BACKEND to numba.",
                )

    def _logits(self, chunks: Sequence[TokenBatch]) -> NDArray[np.float32]:
        shape, batch = self.architecture, build_batch(chunks, self._device)
        x = self._run_layers(self._embed(batch), batch, range(shape.num_layers))
        if not len(batch.wanted):
            return np.empty((0, shape.vocabulary_size), np.float32)
        matrix = self._matrix("embedding" if shape.ties_embeddings else "unembedding")
        matrix = matrix._replace(gain=self._tensors["unembedding.gain"])
        return (
            divide(linear(x[batch.wanted], matrix, shape.epsilon), shape.logits_divisor)
            .cpu()
            .numpy()
        )

    def _states(
        self, chunks: Sequence[TokenBatch], layers: Sequence[int]
    ) -> list[NDArray[np.float32]]:
        batch, states = build_batch(chunks, self._device), []
        x = self._embed(batch)
        for first, end in pairwise([0, *layers]):
            x = self._run_layers(x, batch, range(first, end))
            states.append(x.cpu().numpy())
        return states

    def _embed(self, batch: Batch) -> Tensor:
        weights, scales, _, gain = self._matrix("embedding")
        x = hadamard(weights[batch.tokens].float())[:, : len(gain)]
        return x * scales[batch.tokens, None] * gain

    def _run_layers(self, x: Tensor, batch: Batch, layers: range) -> Tensor:
        epsilon, residual = self.architecture.epsilon, f32(self.architecture.residual_multiplier)
        for index in layers:
            qkv = linear(x, self._matrix(f"{index}.qkv"), epsilon)
            attended = self._attention(qkv, batch, index)
            x = x + linear(attended, self._matrix(f"{index}.output")) * residual
            gate, up = linear(x, self._matrix(f"{index}.gate_up"), epsilon).chunk(2, -1)
            x = x + linear(silu(gate) * up, self._matrix(f"{index}.down")) * residual
        return x

    def _attention(self, qkv: Tensor, batch: Batch, index: int) -> Tensor:
        shape, limit = self.architecture, key_limit(self.architecture.head_size)
        counts = [shape.num_heads, shape.num_kv_heads, shape.num_kv_heads]
        queries, keys, values = torch.split(qkv.view(len(qkv), -1, shape.head_size), counts, 1)
        query_gain, key_gain = self._tensors[f"{index}.head_gains"].chunk(2)
        self._store(
            batch, index, KEYS, quantise(self._prepare(keys, key_gain, batch, index), limit)
        )
        self._store(batch, index, VALUES, quantise(values, VALUE_LIMIT))

        multiplier = f32(f32(shape.query_multiplier) * f32(LOG2_E))
        queries = self._prepare(queries, query_gain, batch, index) * multiplier
        attended = torch.empty_like(queries)
        for group in batch.groups:
            # A row that pads a run is computed again, to the same bits.
            attended[group.rows] = self._attend_group(queries[group.rows], group, index)
        return attended.flatten(1)

    def _prepare(self, heads: Tensor, gain: Tensor, batch: Batch, index: int) -> Tensor:
        if self.architecture.has_head_norms:
            heads = heads * inverse_rms(heads, self.architecture.epsilon) * gain
        if index in self.architecture.unrotated_layers:
            return heads
        (a, b), (cos, sin) = heads.chunk(2, -1), self._rotations[batch.positions].chunk(2, 1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    def _attend_group(self, queries: Tensor, group: RunGroup, index: int) -> Tensor:
        """`queries` is [run][token][head][dimension]. Those that share a key head go together."""
        runs, tokens, heads, size = queries.shape
        kv_heads = self.architecture.num_kv_heads
        shared = queries.transpose(1, 2).reshape(runs, kv_heads, -1, size)
        visible = group.visible.repeat(1, heads // kv_heads, 1)[:, None]
        keys, values = (self._load(group, index, kind) for kind in (KEYS, VALUES))
        attended = attend(quantise(shared, key_limit(size)), keys, values, visible)
        return attended.reshape(runs, heads, tokens, size).transpose(1, 2)

    def _store(self, batch: Batch, index: int, kind: int, heads: Quantised) -> None:
        step = heads.step.contiguous().view(torch.int16)
        rows = torch.cat([heads.whole.to(torch.int16), step], -1)
        self.cache[:, index, kind][batch.row_pages, :, batch.positions % PAGE_TOKENS] = rows

    def _load(self, group: RunGroup, index: int, kind: int) -> Quantised:
        rows = self.cache[:, index, kind][group.pages].transpose(1, 2).flatten(2, 3)
        step = rows[..., -STEP_SHORTS:].contiguous().view(torch.float32)
        return Quantised(rows[..., :-STEP_SHORTS], step)

    def _matrix(self, name: str) -> Matrix:
        parts = (self._tensors[f"{name}.{part}"] for part in Matrix._fields[1:])
        return Matrix(self._tensors[name], *parts)

    def _on_device(self, array: NDArray[np.generic]) -> Tensor:
        tensor = torch.tensor(array, device=self._device)
        is_short = tensor.dtype == torch.int8 and len(tensor) % OUTPUT_MULTIPLE
        return pad(tensor, (0, 0, 0, -len(tensor) % OUTPUT_MULTIPLE)) if is_short else tensor
