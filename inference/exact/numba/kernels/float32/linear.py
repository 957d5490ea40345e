"""The inputs of the linear layers: the embedding and RMSNorm."""

from numba import float32

from inference.exact.numba.kernels.intrinsics import kernel
from inference.exact.numba.kernels.tasks import claim_rows
from inference.exact.numba.kernels.vector import (
    accumulate,
    inverse_root,
    lane,
    load,
    no_partials,
    splat,
    store,
    total,
)
from inference.exact.numba.layout import Batch, Floats, Matrix, Memory, Model, Scratch
from inference.exact.target import LANES


@kernel
def embed(model: Model, memory: Memory, batch: Batch, scratch: Scratch, row: int) -> None:
    """A token's embedding is one lane of a panel, so that a tied matrix is kept only once."""
    stride, width, token = batch.num_rows * LANES, model.embedding.width, batch.tokens[row]
    weights = model.embedding.weights + token // LANES * width * LANES
    for i in range(width):
        value = lane(load(weights + i * LANES), token % LANES) * float32(model.embedding_multiplier)
        memory.residual[i // LANES * stride + row * LANES + i % LANES] = value


@kernel
def normalise(
    model: Model, memory: Memory, batch: Batch, scratch: Scratch, rows: int, matrix: Matrix
) -> None:
    """RMSNorm. A square's index in the row decides which partial sum it joins."""
    stride, panels = batch.num_rows * LANES, matrix.width // LANES
    for row in claim_rows(batch, scratch, rows):
        source, out = memory.residual + row * LANES, memory.inputs + row * LANES
        partials = no_partials()
        for panel in range(panels):
            x = load(source + panel * stride)
            partials = accumulate(partials, x * x)
        mean = total(partials) / float32(model.hidden_size)
        scale = splat(inverse_root(mean + float32(model.epsilon)))
        for panel in range(panels):
            x = load(source + panel * stride)
            store(out + panel * stride, x * scale * load(matrix.gain + panel * LANES))


@kernel
def prepare(
    memory: Memory, batch: Batch, scratch: Scratch, rows: int, x: Floats, matrix: Matrix
) -> Floats:
    """A product takes its inputs as they are."""
    return x
