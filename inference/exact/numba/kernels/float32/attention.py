"""Attention over the paged cache. Keys and values are stored as panels, so both steps are products.

A score is a chain over the head's dimensions and an output a chain over absolute positions, from
0 to the row's own. Where pages, runs and passes begin therefore cannot change a bit.
"""

from numba import float32

from inference.exact.numba.kernels.float32.activations import exponentiate
from inference.exact.numba.kernels.float32.matmul import multiply
from inference.exact.numba.kernels.intrinsics import kernel
from inference.exact.numba.kernels.vector import fma, inverse_root, load, scalar_fma, splat, store
from inference.exact.numba.layout import BLOCK, Batch, Floats, Memory, Model, Run, Scratch
from inference.exact.target import LANES, PAGE_TOKENS


@kernel
def _keys(model: Model, memory: Memory, layer: int, head: int) -> Floats:
    """A head's keys in page 0, as [dimension][token]. Its values follow: [panel][token][lane]."""
    return memory.cache + (layer * model.num_kv_heads + head) * 2 * model.head_width * PAGE_TOKENS


@kernel
def head_norm_factor(model: Model, head: Floats, stride: int) -> float:
    """The sum of squares is an fma chain over the head's dimensions."""
    squares = float32(0)
    for panel in range(model.head_width // LANES):
        for lane in range(LANES):
            value = head[panel * stride + lane]
            squares = scalar_fma(value, value, squares)
    factor: float = inverse_root(squares / float32(model.head_size) + float32(model.epsilon))
    return factor


@kernel
def store_head(
    model: Model, memory: Memory, batch: Batch, values: Floats, layer: int, head: int, rows: int
) -> None:
    """Keeps one head of each row: a query for this pass, or a key or a value in the cache."""
    stride, panels = batch.num_rows * LANES, model.head_width // LANES
    group = model.num_heads // model.num_kv_heads
    is_query, is_value = head < model.num_heads, head >= model.num_heads + model.num_kv_heads
    kv_head = head // group if is_query else (head - model.num_heads) % model.num_kv_heads
    for row in range(rows):
        page = _keys(model, memory, layer, kv_head) + batch.row_pages[row] * memory.page_stride
        slot = batch.positions[row] % PAGE_TOKENS
        for panel in range(panels):
            source = values + (panel * stride + row * LANES)
            if is_query:
                queries = memory.queries + (kv_head * panels + panel) * stride * group
                place = queries + (row * group + head % group) * LANES
                store(place, load(source) * splat(float32(model.attention_multiplier)))
            elif is_value:
                store(page + ((panels + panel) * BLOCK + slot * LANES), load(source))
            else:
                for lane in range(LANES):
                    page[panel * BLOCK + lane * PAGE_TOKENS + slot] = source[lane]


@kernel
def attend_run(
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
