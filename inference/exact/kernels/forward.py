"""One pass of the transformer over a batch of rows. Every thread runs all of it."""

from numba import float32

from inference.exact.kernels.activations import silu
from inference.exact.kernels.attention import attend, project_heads
from inference.exact.kernels.intrinsics import kernel
from inference.exact.kernels.matmul import project
from inference.exact.kernels.tasks import claim_tasks
from inference.exact.kernels.vector import (
    accumulate,
    inverse_root,
    lane,
    load,
    no_partials,
    splat,
    store,
    total,
)
from inference.exact.layout import Batch, Floats, Layer, Matrix, Memory, Model, Scratch
from inference.exact.target import LANES

NORM_ROWS = 8
"""Rows in one RMSNorm task: enough to be worth the cost of claiming it."""


@kernel
def forward(model: Model, memory: Memory, batch: Batch, scratch: Scratch) -> None:
    scratch.tasks_passed[0] = 0
    if batch.first_layer == 0:
        _embed(model, memory, batch, scratch)
    rows, runs = batch.num_rows, batch.num_runs
    for index in range(batch.first_layer, batch.end_layer):
        layer = model.layers[index]
        _normalise(model, memory, batch, scratch, rows, layer.attention_gain)
        if index == model.num_layers - 1:
            # Of the last layer, later tokens need only the keys and values.
            rows, runs = batch.num_wanted_rows, batch.num_wanted_runs
        project_heads(model, memory, batch, scratch, index, rows)
        attend(model, memory, batch, scratch, index, runs)
        _add_projection(model, memory, batch, scratch, rows, memory.attended, layer.output)
        _normalise(model, memory, batch, scratch, rows, layer.mlp_gain)
        _gate(model, memory, batch, scratch, rows, layer)
        _add_projection(model, memory, batch, scratch, rows, memory.gated, layer.down)
    if batch.num_wanted_rows:
        _normalise(model, memory, batch, scratch, rows, model.final_gain)
        _unembed(model, memory, batch, scratch, rows)


@kernel
def _embed(model: Model, memory: Memory, batch: Batch, scratch: Scratch) -> None:
    """A token's embedding is one lane of a panel, so that a tied matrix is kept only once."""
    stride, width = batch.num_rows * LANES, model.embedding.inputs
    multiplier = float32(model.embedding_multiplier)
    for row in claim_tasks(batch, scratch, batch.num_rows):
        token = batch.tokens[row]
        weights = model.embedding.weights + token // LANES * width * LANES
        for i in range(width):
            value = lane(load(weights + i * LANES), token % LANES) * multiplier
            memory.residual[i // LANES * stride + row * LANES + i % LANES] = value


@kernel
def _normalise(
    model: Model, memory: Memory, batch: Batch, scratch: Scratch, rows: int, gain: Floats
) -> None:
    """RMSNorm. A square's index in the row decides which partial sum it joins."""
    stride, panels = batch.num_rows * LANES, model.embedding.inputs // LANES
    for task in claim_tasks(batch, scratch, (rows + NORM_ROWS - 1) // NORM_ROWS):
        for row in range(task * NORM_ROWS, min(rows, (task + 1) * NORM_ROWS)):
            source, out = memory.residual + row * LANES, memory.normed + row * LANES
            partials = no_partials()
            for panel in range(panels):
                x = load(source + panel * stride)
                partials = accumulate(partials, x * x)
            mean = total(partials) / float32(model.hidden_size)
            scale = splat(inverse_root(mean + float32(model.epsilon)))
            for panel in range(panels):
                x = load(source + panel * stride)
                store(out + panel * stride, x * scale * load(gain + panel * LANES))


@kernel
def _add_projection(
    model: Model,
    memory: Memory,
    batch: Batch,
    scratch: Scratch,
    rows: int,
    x: Floats,
    matrix: Matrix,
) -> None:
    stride, multiplier = batch.num_rows * LANES, splat(float32(model.residual_multiplier))
    for panel in claim_tasks(batch, scratch, matrix.panels):
        project(scratch.products, x, stride, rows, model, matrix, panel)
        for row in range(rows):
            residual = memory.residual + (panel * stride + row * LANES)
            store(residual, load(residual) + load(scratch.products + row * LANES) * multiplier)


@kernel
def _gate(
    model: Model, memory: Memory, batch: Batch, scratch: Scratch, rows: int, layer: Layer
) -> None:
    stride = batch.num_rows * LANES
    gates, ups = scratch.products, scratch.products + stride
    for panel in claim_tasks(batch, scratch, layer.gate.panels):
        project(gates, memory.normed, stride, rows, model, layer.gate, panel)
        project(ups, memory.normed, stride, rows, model, layer.up, panel)
        for row in range(rows):
            gated = silu(load(gates + row * LANES)) * load(ups + row * LANES)
            store(memory.gated + (panel * stride + row * LANES), gated)


@kernel
def _unembed(model: Model, memory: Memory, batch: Batch, scratch: Scratch, rows: int) -> None:
    stride, matrix = batch.num_rows * LANES, model.unembedding
    divisor = splat(float32(model.logits_divisor))
    for panel in claim_tasks(batch, scratch, matrix.panels):
        project(scratch.products, memory.normed, stride, rows, model, matrix, panel)
        for row in range(rows):
            logits = memory.logits + (row * matrix.panels + panel) * LANES
            store(logits, load(scratch.products + row * LANES) / divisor)
