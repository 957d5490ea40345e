"""Attention in 16-bit integers over the paged cache.

A head's part of a page holds, in words: its keys as [pair of dimensions][token], its values as
[panel][pair of tokens][lane], the keys' steps, and the values' steps.
"""

import math

from numba import float32

from inference.exact.numba.kernels.int8.activations import exp2, inverse_rms, row_step, step_for
from inference.exact.numba.kernels.int8.instructions import (
    add_to_sums,
    add_wide,
    as_shorts,
    first_lanes,
    larger_magnitude,
    load_sums,
    no_sums,
    scatter_words,
    store_half_words,
    store_shorts,
    sum_total,
    take_wide,
    to_integers,
)
from inference.exact.numba.kernels.int8.matmul import multiply_shorts
from inference.exact.numba.kernels.intrinsics import kernel
from inference.exact.numba.kernels.vector import Vector, if_less, lane, largest, load, splat, store
from inference.exact.numba.layout import BLOCK, Batch, Floats, Memory, Model, Run, Scratch
from inference.exact.target import LANES, PAGE_TOKENS
from inference.numerics.constants import (
    LOG2_E,
    POSITIONS_PER_SUM,
    TOTAL_UNIT,
    VALUE_LIMIT,
    WIDE_LIMIT,
)

WORDS = LANES // 2
"""The words of one row in one panel."""
PAGES_PER_SUM = POSITIONS_PER_SUM // PAGE_TOKENS


@kernel
def _keys(model: Model, memory: Memory, layer: int, head: int) -> Floats:
    """Where a head's part of page 0 starts."""
    return memory.cache + (layer * model.num_kv_heads + head) * (model.head_width + 2) * PAGE_TOKENS


@kernel
def head_norm_factor(model: Model, head: Floats, stride: int) -> float:
    return inverse_rms(head, stride, model.head_width // LANES, model.head_size, model.epsilon)


@kernel
def store_head(
    model: Model, memory: Memory, batch: Batch, source: Floats, layer: int, head: int, rows: int
) -> None:
    """Rounds one head of each row: a query for this pass, or a key or a value for the cache."""
    if head < model.num_heads:
        _store_queries(model, memory, batch, source, head, rows)
        return
    stride, panels = batch.num_rows * LANES, model.head_width // LANES
    is_value, kv_head = divmod(head - model.num_heads, model.num_kv_heads)
    limit = VALUE_LIMIT if is_value else model.key_limit
    for row in range(rows):
        page = _keys(model, memory, layer, kv_head) + batch.row_pages[row] * memory.page_stride
        slot, step = (
            batch.positions[row] % PAGE_TOKENS,
            row_step(source + row * LANES, stride, panels, limit),
        )
        page[(model.head_width + is_value) * PAGE_TOKENS + slot] = step
        inverse = splat(float32(1) / step)
        for panel in range(panels):
            integers = to_integers(load(source + (panel * stride + row * LANES)) * inverse)
            block = page + (is_value * panels + panel) * (BLOCK // 2)
            if is_value:
                store_half_words(block + slot // 2 * LANES, integers, slot % 2)
            else:
                scatter_words(block + slot, integers)


@kernel
def _store_queries(
    model: Model, memory: Memory, batch: Batch, source: Floats, head: int, rows: int
) -> None:
    stride, panels = batch.num_rows * LANES, model.head_width // LANES
    group = model.num_heads // model.num_kv_heads
    multiplier = splat(float32(model.attention_multiplier) * float32(LOG2_E))
    queries, steps = _queries(model, memory, batch, head // group)
    for row in range(rows):
        query, peaks = row * group + head % group, splat(0.0)
        for panel in range(panels):
            peaks = larger_magnitude(
                peaks, load(source + (panel * stride + row * LANES)) * multiplier
            )
        step = steps[query] = step_for(peaks, model.key_limit)
        inverse = splat(float32(1) / step)
        for panel in range(panels):
            scaled = load(source + (panel * stride + row * LANES)) * multiplier
            place = queries + (panel * batch.num_rows * group + query) * WORDS
            store_shorts(place, to_integers(scaled * inverse))


@kernel
def _queries(model: Model, memory: Memory, batch: Batch, kv_head: int) -> tuple[Floats, Floats]:
    """The words of the queries that share a key head, and in the room that is left, their steps."""
    room = batch.num_rows * (model.num_heads // model.num_kv_heads) * model.head_width
    words = memory.queries + kv_head * room
    return words, words + room // 2


@kernel
def attend_run(
    model: Model, memory: Memory, batch: Batch, scratch: Scratch, layer: int, run: Run, head: int
) -> None:
    """Attention for one run of tokens, over all the query heads that share key head `head`."""
    panels, group = model.head_width // LANES, model.num_heads // model.num_kv_heads
    count, pages = run.length * group, (run.position + run.length + PAGE_TOKENS - 1) // PAGE_TOKENS
    keys, length = _keys(model, memory, layer, head), pages * PAGE_TOKENS
    for page in range(pages):
        start = batch.pages[run.first_page + page] * memory.page_stride
        scratch.value_blocks[page] = 2 * start
        for panel in range(panels):
            scratch.key_blocks[page * panels + panel] = 2 * start + panel * BLOCK

    words, query_steps = _queries(model, memory, batch, head)
    queries, stride = words + run.row * group * WORDS, batch.num_rows * group * WORDS
    for page in range(pages):
        steps = keys + (scratch.value_blocks[page] // 2 + model.head_width * PAGE_TOKENS)
        out, blocks = scratch.scores + page * PAGE_TOKENS, scratch.key_blocks + page * panels
        multiply_shorts(
            out, length, queries, stride, count, as_shorts(keys), blocks, panels, model.no_bias
        )
        store(scratch.row + page * PAGE_TOKENS, load(steps))
        store(scratch.row + (length + page * PAGE_TOKENS), load(steps + PAGE_TOKENS))

    for query in range(count):
        visible, step = run.position + query // group + 1, query_steps[run.row * group + query]
        scores, shares = scratch.scores + query * length, scratch.shares + query * WORDS
        scratch.totals[query] = _softmax(
            scores, visible, step, scratch.row, length, shares, count * WORDS
        )

    for panel in range(panels):
        _mix_values(model, scratch, keys + (panels + panel) * (BLOCK // 2), pages, count)
        for token in range(run.length):
            for member in range(group):
                query = token * group + member
                result = take_wide(scratch.wide + query * LANES) * splat(scratch.totals[query])
                out = memory.attended + (run.row + token) * LANES
                _store_output(
                    model, out, batch.num_rows * LANES, head * group + member, panel, result
                )


@kernel
def _softmax(
    scores: Floats,
    visible: int,
    query_step: float,
    steps: Floats,
    length: int,
    shares: Floats,
    stride: int,
) -> float:
    """Turns a row of dot products into each value's share, and gives what a share of 1 stands for.

    `steps` has the keys' steps, and `length` further on the values'. The positions that are not
    visible get a share of 0, whatever an earlier sequence left there.
    """
    last = (visible - 1) // LANES * LANES
    tail = load_sums(scores + last) * load(steps + last)
    peaks = first_lanes(tail, visible - last, splat(-math.inf))
    store(scores + last, peaks)
    for start in range(0, last, LANES):
        vector = load_sums(scores + start) * load(steps + start)
        store(scores + start, vector)
        peaks = if_less(peaks, vector, vector, peaks)
    peak, value_steps = splat(largest(peaks)), steps + length

    peaks, totals = splat(0.0), no_sums()
    for start in range(0, last + 1, LANES):
        weights = exp2((load(scores + start) - peak) * splat(query_step))
        totals = add_to_sums(totals, to_integers(weights * splat(TOTAL_UNIT)))
        vector = weights * load(value_steps + start)
        if start == last:
            vector = first_lanes(vector, visible - last, splat(0.0))
        store(scores + start, vector)
        peaks = larger_magnitude(peaks, vector)

    step = step_for(peaks, WIDE_LIMIT)
    inverse = splat(float32(1) / step)
    for page in range(last // LANES + 1):
        store_shorts(shares + page * stride, to_integers(load(scores + page * LANES) * inverse))
    for page in range(last // LANES + 1, length // LANES):
        store_shorts(shares + page * stride, to_integers(splat(0.0)))
    unit: float = step / (sum_total(totals) * float32(1 / TOTAL_UNIT))
    return unit


@kernel
def _mix_values(model: Model, scratch: Scratch, values: Floats, pages: int, count: int) -> None:
    """Adds up one panel of the values, by their shares, in `scratch.wide`."""
    sums, stride = scratch.products, count * WORDS
    for page in range(0, pages, PAGES_PER_SUM):
        shares, blocks = scratch.shares + page * stride, scratch.value_blocks + page
        taken = min(PAGES_PER_SUM, pages - page)
        multiply_shorts(
            sums, LANES, shares, stride, count, as_shorts(values), blocks, taken, model.no_bias
        )
        for query in range(count):
            add_wide(scratch.wide + query * LANES, sums + query * LANES)


@kernel
def _store_output(
    model: Model, row: Floats, stride: int, head: int, panel: int, result: Vector
) -> None:
    """Drops the padding of a head's halves, since the rotation that follows mixes the heads."""
    if model.head_width == model.head_size:
        store(row + (head * (model.head_width // LANES) + panel) * stride, result)
        return
    half, first = divmod(panel * LANES, model.head_width // 2)
    for index in range(min(LANES, model.head_size // 2 - first)):
        place = head * model.head_size + half * (model.head_size // 2) + first + index
        row[place // LANES * stride + place % LANES] = lane(result, index)
