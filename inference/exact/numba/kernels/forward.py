"""One pass of the transformer over a batch of rows. Every thread runs all of it.

This is the model's outline, and how threads share the work. `numerics` is the package that does
the arithmetic: float32 or int8.
"""

from typing import Any

from numba import float32

from inference.exact.numba.kernels.intrinsics import kernel
from inference.exact.numba.kernels.tasks import claim_tasks
from inference.exact.numba.kernels.vector import load, splat, store
from inference.exact.numba.layout import Batch, Floats, Matrix, Memory, Model, Scratch
from inference.exact.target import LANES


@kernel
def forward(numerics: Any, model: Model, memory: Memory, batch: Batch, scratch: Scratch) -> None:
    scratch.tasks_passed[0] = 0
    if batch.first_layer == 0:
        for row in claim_tasks(batch, scratch, batch.num_rows):
            numerics.embed(model, memory, batch, scratch, row)
    rows, runs = batch.num_rows, batch.num_runs
    for index in range(batch.first_layer, batch.end_layer):
        layer = model.layers[index]
        numerics.normalise(model, memory, batch, scratch, rows, layer.qkv)
        if index == model.num_layers - 1:
            # Of the last layer, later tokens need only the keys and values.
            rows, runs = batch.num_wanted_rows, batch.num_wanted_runs
        _project_heads(numerics, model, memory, batch, scratch, index, rows)
        for task in claim_tasks(batch, scratch, runs * model.num_kv_heads):
            run, head = batch.runs[task % runs], task // runs
            numerics.attend_run(model, memory, batch, scratch, index, run, head)
        _add_projection(
            numerics, model, memory, batch, scratch, rows, memory.attended, layer.output
        )
        numerics.normalise(model, memory, batch, scratch, rows, layer.gate_up)
        _gate(numerics, model, memory, batch, scratch, rows, layer.gate_up)
        _add_projection(numerics, model, memory, batch, scratch, rows, memory.gated, layer.down)
    if batch.num_wanted_rows:
        numerics.normalise(model, memory, batch, scratch, rows, model.unembedding)
        _unembed(numerics, model, memory, batch, scratch, rows)


@kernel
def _project_heads(
    numerics: Any,
    model: Model,
    memory: Memory,
    batch: Batch,
    scratch: Scratch,
    index: int,
    query_rows: int,
) -> None:
    """Computes queries for the first `query_rows` rows, and caches keys and values for all rows."""
    layer = model.layers[index]
    stride, panels = batch.num_rows * LANES, model.head_width // LANES
    for head in claim_tasks(batch, scratch, model.num_heads + 2 * model.num_kv_heads):
        is_query, is_value = head < model.num_heads, head >= model.num_heads + model.num_kv_heads
        rows = query_rows if is_query else batch.num_rows
        for panel in range(panels):
            out = scratch.products + panel * stride
            numerics.project(
                out, memory.inputs, stride, rows, model, layer.qkv, head * panels + panel
            )

        for row in range(rows):
            values = scratch.products + row * LANES
            if model.has_head_norms and not is_value:
                factor = splat(numerics.head_norm_factor(model, values, stride))
                gains = layer.head_gains + (0 if is_query else model.head_width)
                for panel in range(panels):
                    vector = values + panel * stride
                    store(vector, load(vector) * factor * load(gains + panel * LANES))
            if model.rotates[index] and not is_value:
                _rotate(model, values, stride, batch.positions[row])
        numerics.store_head(model, memory, batch, scratch.products, index, head, rows)


@kernel
def _rotate(model: Model, head: Floats, stride: int, position: int) -> None:
    half = model.head_width // 2
    cosines = model.rotations + position * model.head_width
    for panel in range(half // LANES):
        first, second = head + panel * stride, head + (panel + half // LANES) * stride
        a, b = load(first), load(second)
        cos, sin = load(cosines + panel * LANES), load(cosines + (half + panel * LANES))
        store(first, a * cos - b * sin)
        store(second, b * cos + a * sin)


@kernel
def _add_projection(
    numerics: Any,
    model: Model,
    memory: Memory,
    batch: Batch,
    scratch: Scratch,
    rows: int,
    x: Floats,
    matrix: Matrix,
) -> None:
    stride, multiplier = batch.num_rows * LANES, splat(float32(model.residual_multiplier))
    inputs = numerics.prepare(memory, batch, scratch, rows, x, matrix)
    for panel in claim_tasks(batch, scratch, matrix.panels):
        numerics.project(scratch.products, inputs, stride, rows, model, matrix, panel)
        for row in range(rows):
            residual = memory.residual + (panel * stride + row * LANES)
            store(residual, load(residual) + load(scratch.products + row * LANES) * multiplier)


@kernel
def _gate(
    numerics: Any,
    model: Model,
    memory: Memory,
    batch: Batch,
    scratch: Scratch,
    rows: int,
    matrix: Matrix,
) -> None:
    stride = batch.num_rows * LANES
    gates, ups = scratch.products, scratch.products + stride
    for panel in claim_tasks(batch, scratch, matrix.panels // 2):
        numerics.project(gates, memory.inputs, stride, rows, model, matrix, 2 * panel)
        numerics.project(ups, memory.inputs, stride, rows, model, matrix, 2 * panel + 1)
        for row in range(rows):
            gated = numerics.silu(load(gates + row * LANES)) * load(ups + row * LANES)
            store(memory.gated + (panel * stride + row * LANES), gated)


@kernel
def _unembed(
    numerics: Any, model: Model, memory: Memory, batch: Batch, scratch: Scratch, rows: int
) -> None:
    stride, matrix = batch.num_rows * LANES, model.unembedding
    divisor = splat(float32(model.logits_divisor))
    for panel in claim_tasks(batch, scratch, matrix.panels):
        numerics.project(scratch.products, memory.inputs, stride, rows, model, matrix, panel)
        for row in range(rows):
            logits = memory.logits + (row * matrix.panels + panel) * LANES
            store(logits, load(scratch.products + row * LANES) / divisor)
