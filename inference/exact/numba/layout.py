"""The structures that Python fills in and the kernels read.

Each is a C struct of 8-byte fields. An array field holds a NumPy array in Python and is a bare
pointer in a kernel.

Everything is cut into *panels* of LANES columns, so that the kernels only ever handle whole
vectors. Activations are [panel][row][lane] and matrices [panel][input][lane]. A *block* is LANES
inputs of one panel. Sizes are padded with zeros to whole panels.

Numerics 2 keeps its integers in the same buffers, as 32-bit words; kernels/int8/ says how.
"""

import struct
from typing import Annotated, Any, NamedTuple

import numpy as np

from inference.exact.target import LANES

BLOCK = LANES * LANES

LOOKAHEAD = 2
"""How many blocks ahead a product prefetches; twice as many if they hold bytes."""
SPARE_BLOCKS = 2 * LOOKAHEAD
"""The entries that a table of blocks needs past its end."""

Floats = Annotated[Any, "float32"]
Integers = Annotated[Any, "int64"]
Doubles = Annotated[Any, "float64"]
Weights = Annotated[Any, "weights"]


class Matrix(NamedTuple):
    weights: Weights
    bias: Floats
    gain: Floats
    """What each input is multiplied by. In numerics 1, only where a norm comes first."""
    scales: Floats
    """Numerics 2: what a weight of 1 stands for, for each output."""
    offsets: Floats
    """Numerics 2: the integer from which each output's sum starts."""
    inputs: int
    width: int
    """The inputs with their padding."""
    panels: int


class Layer(NamedTuple):
    qkv: Matrix
    """Every query head, then the key heads, then the value heads."""
    head_gains: Floats
    """The gains of the query norm, then those of the key norm."""
    output: Matrix
    gate_up: Matrix
    """A panel of the gate, then the same panel of the up projection, and so on."""
    down: Matrix


class Model(NamedTuple):
    hidden_size: int
    num_heads: int
    num_kv_heads: int
    head_size: int
    head_width: int
    """The head's size once each rotary half is padded to whole panels."""
    has_head_norms: int
    key_limit: int
    epsilon: float
    embedding_multiplier: float
    attention_multiplier: float
    residual_multiplier: float
    logits_divisor: float
    embedding: Matrix
    num_layers: int
    layers: Annotated[Any, Layer]
    unembedding: Matrix
    rotations: Floats
    """[position][cosines, sines][half a head]"""
    rotates: Integers
    """For each layer, whether it rotates its queries and keys."""
    consecutive: Integers
    """The block offsets of a panel that is contiguous in memory."""
    no_bias: Floats


class Memory(NamedTuple):
    """The buffers that all threads of a pass share."""

    cache: Floats
    """[page][layer][head][keys, values][block]"""
    page_stride: int
    residual: Floats
    inputs: Floats
    """The rows that the next linear layer multiplies."""
    queries: Floats
    """[key head][panel][row][query head of its group][lane]"""
    attended: Floats
    gated: Floats
    logits: Floats
    """[row][token]"""


class Run(NamedTuple):
    """Consecutive tokens of one sequence, which attend together."""

    row: int
    length: int
    position: int
    first_page: int
    """Where the sequence's pages start in `Batch.pages`."""


class Batch(NamedTuple):
    """The rows of one pass. Those whose logits are wanted come first, and so do their runs."""

    num_rows: int
    num_wanted_rows: int
    num_runs: int
    num_wanted_runs: int
    first_layer: int
    end_layer: int
    """The layers to run. From a later layer than 0, a pass goes on where the last one stopped."""
    runs: Annotated[Any, Run]
    tokens: Integers
    positions: Integers
    row_pages: Integers
    """The page that takes each row's keys and values."""
    pages: Integers
    progress: Integers
    """How many tasks of the pass have been claimed, and how many finished."""
    num_threads: int


class Scratch(NamedTuple):
    """One thread's private buffers."""

    products: Floats
    scores: Floats
    totals: Floats
    row: Floats
    """This and the next two serve numerics 2 only."""
    shares: Floats
    wide: Doubles
    key_blocks: Integers
    value_blocks: Integers
    tasks_passed: Integers
    """The total number of tasks in the stages that this thread has entered."""


def as_struct(value: object) -> bytes:
    """Serialises `value` as a C struct. The bytes hold addresses, so `value` must outlive them."""
    if isinstance(value, tuple | list):
        return b"".join(map(as_struct, value))
    if isinstance(value, np.ndarray):
        return struct.pack("P", value.ctypes.data)
    return struct.pack("d" if isinstance(value, float) else "q", value)


def padded(size: int) -> int:
    return -(-size // LANES) * LANES
