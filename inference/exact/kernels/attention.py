"""Attention over the paged cache. Keys and values are stored as panels, so both steps are products.

A score is a chain over the head's dimensions and an output a chain over absolute positions, from
0 to the row's own. Where pages, runs and passes begin therefore cannot change a bit.
"""

from numba import float32

from inference.exact.kernels.activations import exponentiate
from inference.exact.kernels.intrinsics import kernel
from inference.exact.kernels.matmul import multiply, project
from inference.exact.kernels.tasks import claim_tasks
from inference.exact.kernels.vector import fma, inverse_root, load, scalar_fma, splat, store
from inference.exact.layout import (
    BLOCK,
    PAGE_TOKENS,
    Batch,
    Floats,
    Memory,
    Model,
    Run,
    Scratch,
)
from inference.exact.target import LANES


@kernel
def _keys(model: Model, memory: Memory, layer: int, head: int) -> Floats:
    """A head's keys in page 0, as [dimension][token]. Its values follow: [panel][token][lane]."""
    return memory.cache + (layer * model.num_kv_heads + head) * 2 * model.head_width * PAGE_TOKENS


@kernel
def _normalise_head(model: Model, head: Floats, stride: int, gains: Floats) -> None:
    """RMSNorm of one head. The sum of squares is an fma chain over its dimensions."""
    squares = float32(0)
    for panel in range(model.head_width // LANES):
        for lane in range(LANES):
            value = head[panel * stride + lane]
            squares = scalar_fma(value, value, squares)
    scale = inverse_root(squares / float32(model.head_size) + float32(model.epsilon))
    for panel in range(model.head_width // LANES):
        vector = head + panel * stride
        store(vector, load(vector) * splat(scale) * load(gains + panel * LANES))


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
def project_heads(
    model: Model, memory: Memory, batch: Batch, scratch: Scratch, index: int, query_rows: int
) -> None:
    """Computes queries for the first `query_rows` rows, and caches keys and values for all rows."""
    layer = model.layers[index]
    stride, panels = batch.num_rows * LANES, model.head_width // LANES
    group = model.num_heads // model.num_kv_heads
    query_scale = splat(float32(model.attention_multiplier))

    for head in claim_tasks(batch, scratch, model.num_heads + 2 * model.num_kv_heads):
        is_query, is_value = head < model.num_heads, head >= model.num_heads + model.num_kv_heads
        kv_head = head // group if is_query else (head - model.num_heads) % model.num_kv_heads
        rows = query_rows if is_query else batch.num_rows
        for panel in range(panels):
            out = scratch.products + panel * stride
            project(out, memory.normed, stride, rows, model, layer.qkv, head * panels + panel)

        for row in range(rows):
            values = scratch.products + row * LANES
            if not is_value:
                if model.has_head_norms:
                    gains = layer.head_gains + (0 if is_query else model.head_width)
                    _normalise_head(model, values, stride, gains)
                if model.rotates[index]:
                    _rotate(model, values, stride, batch.positions[row])

            page = _keys(model, memory, index, kv_head) + batch.row_pages[row] * memory.page_stride
            slot = batch.positions[row] % PAGE_TOKENS
            for panel in range(panels):
                source = values + panel * stride
                if is_query:
                    queries = memory.queries + (kv_head * panels + panel) * stride * group
                    place = queries + (row * group + head % group) * LANES
                    store(place, load(source) * query_scale)
                elif is_value:
                    store(page + ((panels + panel) * BLOCK + slot * LANES), load(source))
                else:
                    for lane in range(LANES):
                        page[panel * BLOCK + lane * PAGE_TOKENS + slot] = source[lane]


@kernel
def _attend_run(
    model: Model, memory: Memory, batch: Batch, scratch: Scratch, layer: int, run: Run, head: int
) -> None:
    """Attention for one run of tokens, over all the query heads that share key head `head`."""
    panels, group = model.head_width // LANES, model.num_heads // model.num_kv_heads
    stride, count = batch.num_rows * LANES, run.length * group
    queries = memory.queries + (head * panels * stride + run.row * LANES) * group
    keys, scores, step = _keys(model, memory, layer, head), scratch.scores, count * LANES

    pages = (run.position + run.length + PAGE_TOKENS - 1) // PAGE_TOKENS
    for page in range(pages):
        start = batch.pages[run.first_page + page] * memory.page_stride
        scratch.value_blocks[page] = start
        for panel in range(panels):
            scratch.key_blocks[page * panels + panel] = start + panel * BLOCK

    for page in range(pages):
        out, blocks = scores + page * step, scratch.key_blocks + page * panels
        multiply(out, queries, stride * group, count, keys, blocks, model.head_width, model.no_bias)
    for query in range(count):
        visible = run.position + query // group + 1
        scratch.totals[query] = exponentiate(scores + query * LANES, step, visible)

    # The product covers the positions that the whole run sees; each chain then goes on alone.
    shared, sums = run.position + 1, scratch.products
    for panel in range(panels):
        values = keys + (panels + panel) * BLOCK
        multiply(sums, scores, step, count, values, scratch.value_blocks, shared, model.no_bias)
        for token in range(run.length):
            for member in range(group):
                query = token * group + member
                chain = load(sums + query * LANES)
                for position in range(shared, shared + token):
                    page, slot = position // PAGE_TOKENS, position % PAGE_TOKENS
                    weight = splat(scores[page * step + query * LANES + slot])
                    value = load(values + (scratch.value_blocks[page] + slot * LANES))
                    chain = fma(weight, value, chain)
                column = memory.attended + ((head * group + member) * panels + panel) * stride
                result = (chain + splat(0.0)) / splat(scratch.totals[query])
                store(column + (run.row + token) * LANES, result)


@kernel
def attend(
    model: Model, memory: Memory, batch: Batch, scratch: Scratch, layer: int, runs: int
) -> None:
    for task in claim_tasks(batch, scratch, runs * model.num_kv_heads):
        _attend_run(model, memory, batch, scratch, layer, batch.runs[task % runs], task // runs)
