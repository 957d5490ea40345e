"""Runs the compiled forward pass over a packed model and its buffers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from inference.exact.layout import (
    BLOCK,
    LOOKAHEAD,
    PAGE_TOKENS,
    Batch,
    Layer,
    Matrix,
    Memory,
    Model,
    Run,
    Scratch,
    as_struct,
    padded,
)
from inference.exact.memory import zeros
from inference.exact.native import load_forward
from inference.exact.target import LANES
from inference.exact.thread_pool import ThreadPool
from inference.model.architecture import Architecture
from inference.model.tensors import Tensors
from inference.numerics.rotary import rotations

RUN_QUERIES = 48
"""How many queries attend together: each key is then fetched once for several tiles."""


@dataclass(frozen=True)
class TokenBatch:
    """Consecutive tokens of one sequence, of which the last `num_wanted` get logits."""

    tokens: Sequence[int]
    position: int
    pages: Sequence[int]
    num_wanted: int


def page_floats(architecture: Architecture) -> int:
    """The number of floats in a page of the key-value cache.

    One spare head keeps pages from being a large power of two apart, where the same head of every
    page would compete for the same sets of the processor's caches.
    """
    heads = architecture.num_layers * architecture.num_kv_heads + 1
    return heads * 2 * _head_width(architecture) * PAGE_TOKENS


class Transformer:
    """Turns tokens into logits. Not thread-safe. The kernels check no bounds, so `forward` does."""

    def __init__(
        self,
        architecture: Architecture,
        packed: Tensors,
        weight_type: str,
        *,
        num_pages: int,
        max_rows: int,
    ) -> None:
        self.architecture, self.max_rows = architecture, max_rows
        self.context_length = min(architecture.context_length, num_pages * PAGE_TOKENS)
        self.cache = zeros(num_pages, page_floats(architecture))
        self._forward = load_forward(weight_type)
        self._group = architecture.num_heads // architecture.num_kv_heads
        self._run_length = max(1, RUN_QUERIES // self._group)
        self._layers = [_layer(packed, index) for index in range(architecture.num_layers)]
        self._model = self._build_model(packed)
        self._memory = self._allocate_memory()
        self._shared_structs = as_struct(self._model), as_struct(self._memory)
        self._pool = ThreadPool(1, lambda: None)
        self._scratches = [self._allocate_scratch()]

    @property
    def threads(self) -> int:
        return self._pool.size

    def use_threads(self, count: int, check: Callable[[], None] = lambda: None) -> None:
        """Sets the thread count, which includes the caller. Each thread runs `check` first."""
        pool = ThreadPool(count, check)
        self._pool.close()
        self._pool, self._scratches = pool, [self._allocate_scratch() for _ in range(count)]

    def forward(self, chunks: Sequence[TokenBatch]) -> NDArray[np.float32]:
        """Returns the wanted rows of logits, in order. The next pass overwrites them."""
        batch = self._build_batch(chunks, 0, self.architecture.num_layers)
        self._run(batch)
        logits: NDArray[np.float32] = self._memory.logits
        return logits[: batch.num_wanted_rows, : self.architecture.vocabulary_size]

    def hidden_states(
        self, chunks: Sequence[TokenBatch], layers: Sequence[int]
    ) -> NDArray[np.float32]:
        """Returns [layer][row][dimension]: the residual stream after so many layers.

        `layers` rises, and stops short of the last layer. No chunk may want logits.
        """
        states = []
        for first, end in pairwise([0, *layers]):
            if not first < end < self.architecture.num_layers or any(c.num_wanted for c in chunks):
                raise ValueError(f"cannot take hidden states after the layers {layers}")
            self._run(batch := self._build_batch(chunks, first, end))
            rows, width = batch.num_rows, self._memory.residual.shape[1]
            panels = self._memory.residual[:rows].reshape(-1, rows, LANES)
            states.append(panels.transpose(1, 0, 2).copy().reshape(rows, width))
        return np.stack(states)[:, :, : self.architecture.hidden_size]

    def wipe(self) -> None:
        """Zeroes the activations that the last passes left."""
        memory = self._memory
        for array in (memory.residual, memory.normed, memory.queries, memory.attended):
            array.fill(0)
        for array in (memory.gated, memory.logits, *(a for s in self._scratches for a in s[:3])):
            array.fill(0)

    def close(self) -> None:
        self._pool.close()

    def _run(self, batch: Batch) -> None:
        batch_struct, scratches = as_struct(batch), self._scratches

        # A late thread still reads the batch, so the job keeps it alive.
        def job(thread: int, alive: Batch = batch) -> None:
            self._forward(*self._shared_structs, batch_struct, as_struct(scratches[thread]))

        self._pool.run(job)

    def _build_batch(self, chunks: Sequence[TokenBatch], first_layer: int, end_layer: int) -> Batch:
        pages: list[int] = []
        wanted, others = [], []
        for chunk in chunks:
            self._check(chunk)
            split = len(chunk.tokens) - chunk.num_wanted
            others.append((chunk, len(pages), 0, split))
            wanted.append((chunk, len(pages), split, len(chunk.tokens)))
            pages += chunk.pages

        runs: list[Run] = []
        rows: list[tuple[int, int, int]] = []
        for chunk, first_page, start, end in wanted + others:
            for index in range(start, end):
                position = chunk.position + index
                if (index - start) % self._run_length == 0:
                    length = min(self._run_length, end - index)
                    runs.append(Run(len(rows), length, position, first_page))
                rows.append((chunk.tokens[index], position, chunk.pages[position // PAGE_TOKENS]))
        if not 0 < len(rows) <= self.max_rows:
            raise ValueError(f"a pass takes 1 to {self.max_rows} rows, not {len(rows)}")

        num_wanted_rows = sum(chunk.num_wanted for chunk in chunks)
        tokens, positions, row_pages = np.array(rows, np.int64).T.copy()
        return Batch(
            num_rows=len(rows),
            num_wanted_rows=num_wanted_rows,
            num_runs=len(runs),
            num_wanted_runs=sum(run.row < num_wanted_rows for run in runs),
            first_layer=first_layer,
            end_layer=end_layer,
            runs=np.array(runs, np.int64),
            tokens=tokens,
            positions=positions,
            row_pages=row_pages,
            pages=np.array(pages, np.int64),
            progress=np.zeros(2, np.int64),
            num_threads=self.threads,
        )

    def _check(self, chunk: TokenBatch) -> None:
        room = min(self.context_length, len(chunk.pages) * PAGE_TOKENS)
        if not (
            0 <= chunk.position <= room - len(chunk.tokens)
            and 0 <= chunk.num_wanted <= len(chunk.tokens)
            and 0 <= min(chunk.tokens) <= max(chunk.tokens) < self.architecture.vocabulary_size
            and 0 <= min(chunk.pages) <= max(chunk.pages) < len(self.cache)
        ):
            raise ValueError("a chunk lies outside the vocabulary, the context or the cache")

    def _build_model(self, packed: Tensors) -> Model:
        shape, width = self.architecture, _head_width(self.architecture)
        table = zeros(self.context_length, 2, width // 2)
        table[:, :, : shape.head_size // 2] = rotations(shape, self.context_length)
        inputs = max(shape.hidden_size, shape.mlp_size, shape.num_heads * width)
        rotates = [index not in shape.unrotated_layers for index in range(shape.num_layers)]
        return Model(
            hidden_size=shape.hidden_size,
            num_heads=shape.num_heads,
            num_kv_heads=shape.num_kv_heads,
            head_size=shape.head_size,
            head_width=width,
            has_head_norms=shape.has_head_norms,
            epsilon=shape.epsilon,
            embedding_multiplier=shape.embedding_multiplier,
            attention_multiplier=_attention_multiplier(shape),
            residual_multiplier=shape.residual_multiplier,
            logits_divisor=shape.logits_divisor,
            embedding=_matrix(packed, "embedding"),
            num_layers=shape.num_layers,
            layers=np.frombuffer(as_struct(self._layers), np.int64),
            final_gain=packed["final_gain"],
            unembedding=_matrix(packed, "embedding" if shape.ties_embeddings else "unembedding"),
            rotations=table,
            rotates=np.array(rotates, np.int64),
            consecutive=np.arange(padded(inputs) // LANES + LOOKAHEAD, dtype=np.int64) * BLOCK,
            no_bias=zeros(LANES),
        )

    def _allocate_memory(self) -> Memory:
        shape, rows = self.architecture, self.max_rows
        hidden, heads = padded(shape.hidden_size), shape.num_heads * self._model.head_width
        return Memory(
            cache=self.cache,
            page_stride=self.cache.shape[1],
            residual=zeros(rows, hidden),
            normed=zeros(rows, hidden),
            queries=zeros(rows, heads),
            attended=zeros(rows, heads),
            gated=zeros(rows, padded(shape.mlp_size)),
            logits=zeros(rows, padded(shape.vocabulary_size)),
        )

    def _allocate_scratch(self) -> Scratch:
        queries, width = self._run_length * self._group, self._model.head_width
        pages = math.ceil(self.context_length / PAGE_TOKENS)
        return Scratch(
            products=zeros(max(self.max_rows, queries), width),
            scores=zeros(pages, queries, PAGE_TOKENS),
            totals=zeros(queries),
            key_blocks=np.zeros(pages * width // LANES + LOOKAHEAD, np.int64),
            value_blocks=np.zeros(pages + LOOKAHEAD, np.int64),
            tasks_passed=np.zeros(1, np.int64),
        )


def _head_width(architecture: Architecture) -> int:
    return 2 * padded(architecture.head_size // 2)


def _attention_multiplier(architecture: Architecture) -> float:
    if architecture.attention_multiplier is None:
        return float(np.float32(1) / np.sqrt(np.float32(architecture.head_size)))
    return architecture.attention_multiplier


def _matrix(packed: Tensors, name: str) -> Matrix:
    panels, inputs, _ = packed[name].shape
    return Matrix(packed[name], packed[f"{name}.bias"], inputs, panels)


def _layer(packed: Tensors, index: int) -> Layer:
    return Layer._make(
        _matrix(packed, name) if f"{name}.bias" in packed else packed[name]
        for name in (f"{index}.{field}" for field in Layer._fields)
    )
