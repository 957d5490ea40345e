"""Runs the compiled forward pass over a packed model and its buffers."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from inference.exact.memory import wipe, zeros
from inference.exact.numba.layout import (
    BLOCK,
    SPARE_BLOCKS,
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
from inference.exact.numba.native import load_forward
from inference.exact.numba.thread_pool import ThreadPool
from inference.exact.target import LANES, PAGE_TOKENS
from inference.exact.transformer import TokenBatch, Transformer
from inference.model.architecture import Architecture
from inference.model.tensors import Tensors
from inference.numerics.constants import key_limit
from inference.numerics.quantisation import padded_inputs
from inference.numerics.rotary import rotations

RUN_QUERIES = 48
"""How many queries attend together: each key is then fetched once for several tiles."""
NULL = 0


def page_floats(architecture: Architecture, weight_type: str) -> int:
    """The size of a page of the key-value cache, in floats.

    One spare head keeps pages from being a large power of two apart, where the same head of every
    page would compete for the same sets of the processor's caches.
    """
    heads, width = (
        architecture.num_layers * architecture.num_kv_heads + 1,
        _head_width(architecture),
    )
    # Numerics 2 keeps a key and a value in 16 bits, and a step for each.
    return heads * (width + 2 if weight_type == "int8" else 2 * width) * PAGE_TOKENS


class NumbaTransformer(Transformer):
    def __init__(
        self,
        architecture: Architecture,
        packed: Tensors,
        weight_type: str,
        *,
        num_pages: int,
        max_rows: int,
    ) -> None:
        cache = zeros(num_pages, page_floats(architecture, weight_type))
        super().__init__(architecture, cache, max_rows)
        self._forward = load_forward(weight_type)
        self._group = architecture.num_heads // architecture.num_kv_heads
        self._run_length = max(1, RUN_QUERIES // self._group)
        self._layers = [_layer(architecture, packed, i) for i in range(architecture.num_layers)]
        heads = architecture.num_heads * _head_width(architecture)
        self._width = padded_inputs(max(architecture.hidden_size, architecture.mlp_size, heads))
        self._model = self._build_model(packed)
        self._memory = self._allocate_memory()
        self._shared_structs = as_struct(self._model), as_struct(self._memory)
        self._pool = ThreadPool(1, lambda: None)
        self._scratches = [self._allocate_scratch()]

    def use_threads(self, count: int, check: Callable[[], None] = lambda: None) -> None:
        pool = ThreadPool(count, check)
        self._pool.close()
        self._pool, self._scratches = pool, [self._allocate_scratch() for _ in range(count)]
        self.threads = count

    def wipe(self) -> None:
        memory = self._memory
        wipe(
            memory.residual,
            memory.inputs,
            memory.queries,
            memory.attended,
            memory.gated,
            memory.logits,
        )
        for scratch in self._scratches:
            wipe(scratch.products, scratch.scores, scratch.totals, scratch.row, scratch.shares)

    def close(self) -> None:
        self._pool.close()

    def _logits(self, chunks: Sequence[TokenBatch]) -> NDArray[np.float32]:
        self._run(batch := self._build_batch(chunks, 0, self.architecture.num_layers))
        logits: NDArray[np.float32] = self._memory.logits
        return logits[: batch.num_wanted_rows]

    def _states(
        self, chunks: Sequence[TokenBatch], layers: Sequence[int]
    ) -> list[NDArray[np.float32]]:
        states = []
        for first, end in pairwise([0, *layers]):
            self._run(batch := self._build_batch(chunks, first, end))
            panels = self._memory.residual[: batch.num_rows].reshape(-1, batch.num_rows, LANES)
            states.append(panels.transpose(1, 0, 2).copy().reshape(batch.num_rows, -1))
        return states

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

    def _build_model(self, packed: Tensors) -> Model:
        shape, width = self.architecture, _head_width(self.architecture)
        table = zeros(self.context_length, 2, width // 2)
        table[:, :, : shape.head_size // 2] = rotations(shape, self.context_length)
        unembedding = _matrix(
            packed, "embedding" if shape.ties_embeddings else "unembedding", shape.hidden_size
        )
        rotates = [index not in shape.unrotated_layers for index in range(shape.num_layers)]
        return Model(
            hidden_size=shape.hidden_size,
            num_heads=shape.num_heads,
            num_kv_heads=shape.num_kv_heads,
            head_size=shape.head_size,
            head_width=width,
            has_head_norms=shape.has_head_norms,
            key_limit=key_limit(shape.head_size),
            epsilon=shape.epsilon,
            embedding_multiplier=shape.embedding_multiplier,
            attention_multiplier=shape.query_multiplier,
            residual_multiplier=shape.residual_multiplier,
            logits_divisor=shape.logits_divisor,
            embedding=_matrix(packed, "embedding", shape.hidden_size),
            num_layers=shape.num_layers,
            layers=np.frombuffer(as_struct(self._layers), np.int64),
            unembedding=unembedding._replace(gain=packed["unembedding.gain"]),
            rotations=table,
            rotates=np.array(rotates, np.int64),
            consecutive=np.arange(self._width // LANES + SPARE_BLOCKS, dtype=np.int64) * BLOCK,
            no_bias=zeros(LANES),
        )

    def _allocate_memory(self) -> Memory:
        shape, rows = self.architecture, self.max_rows
        heads = padded_inputs(shape.num_heads * self._model.head_width)
        return Memory(
            cache=self.cache,
            page_stride=self.cache.shape[1],
            residual=zeros(rows, padded_inputs(shape.hidden_size)),
            inputs=zeros(rows, self._width),
            queries=zeros(rows, heads),
            attended=zeros(rows, heads),
            gated=zeros(rows, padded_inputs(shape.mlp_size)),
            logits=zeros(rows, padded(shape.vocabulary_size)),
        )

    def _allocate_scratch(self) -> Scratch:
        queries, width = self._run_length * self._group, self._model.head_width
        pages = math.ceil(self.context_length / PAGE_TOKENS)
        return Scratch(
            products=zeros(max(self.max_rows, queries), width),
            scores=zeros(pages, queries, PAGE_TOKENS),
            totals=zeros(queries),
            row=zeros(max(self._width, 2 * pages * PAGE_TOKENS)),
            shares=zeros(pages, queries, PAGE_TOKENS // 2),
            wide=zeros(queries, 2 * LANES),
            key_blocks=np.zeros(pages * width // LANES + SPARE_BLOCKS, np.int64),
            value_blocks=np.zeros(pages + SPARE_BLOCKS, np.int64),
            tasks_passed=np.zeros(1, np.int64),
        )


def _head_width(architecture: Architecture) -> int:
    return 2 * padded(architecture.head_size // 2)


def _matrix(packed: Tensors, name: str, inputs: int) -> Matrix:
    panels, width, _ = packed[name].shape
    arrays = (packed.get(f"{name}.{part}", NULL) for part in ("bias", "gain", "scales", "offsets"))
    return Matrix._make((packed[name], *arrays, inputs, width, panels))


def _layer(shape: Architecture, packed: Tensors, index: int) -> Layer:
    return Layer(
        qkv=_matrix(packed, f"{index}.qkv", shape.hidden_size),
        head_gains=packed[f"{index}.head_gains"],
        output=_matrix(packed, f"{index}.output", shape.num_heads * shape.head_size),
        gate_up=_matrix(packed, f"{index}.gate_up", shape.hidden_size),
        down=_matrix(packed, f"{index}.down", shape.mlp_size),
    )
