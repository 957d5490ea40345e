"""What the scheduler asks of a back end: passes over chunks of tokens, with a paged cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.exact.target import PAGE_TOKENS
from inference.model.architecture import Architecture
from inference.model.tensors import Tensors
from inference.numerics.constants import MAX_POSITIONS
from inference.numerics.quantisation import NamedArrays

CPU_PASS_ROWS = 192
"""Tokens in a pass: enough to amortise reading the weights, few enough to stay in the L2 cache."""


@dataclass(frozen=True)
class TokenBatch:
    """Consecutive tokens of one sequence, of which the last `num_wanted` get logits."""

    tokens: Sequence[int]
    position: int
    pages: Sequence[int]
    num_wanted: int


class Transformer(ABC):
    """Turns tokens into logits. Not thread-safe. The kernels check no bounds, so this does."""

    def __init__(self, architecture: Architecture, cache: Any, max_rows: int) -> None:
        """`cache` is an array or a tensor with an item for each page."""
        self.architecture, self.cache, self.max_rows = architecture, cache, max_rows
        room = min(len(cache) * PAGE_TOKENS, MAX_POSITIONS)
        self.context_length = min(architecture.context_length, room)
        self.threads = 1

    def forward(self, chunks: Sequence[TokenBatch]) -> NDArray[np.float32]:
        """Returns the wanted rows of logits, in order. The next pass may overwrite them."""
        self._check(chunks)
        return self._logits(chunks)[:, : self.architecture.vocabulary_size]

    def hidden_states(
        self, chunks: Sequence[TokenBatch], layers: Sequence[int]
    ) -> NDArray[np.float32]:
        """Returns [layer][row][dimension]: the residual stream after so many layers.

        `layers` rises, and stops short of the last layer. No chunk may want logits.
        """
        self._check(chunks)
        is_rising = all(a < b for a, b in pairwise([0, *layers, self.architecture.num_layers]))
        if not is_rising or any(chunk.num_wanted for chunk in chunks):
            raise ValueError(f"cannot take hidden states after the layers {layers}")
        return np.stack(self._states(chunks, layers))[:, :, : self.architecture.hidden_size]

    @abstractmethod
    def use_threads(self, count: int, check: Callable[[], None] = lambda: None) -> None:
        """Sets the thread count, which includes the caller. `check` tests their arithmetic."""

    @abstractmethod
    def wipe(self) -> None:
        """Zeroes the activations that the last passes left."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _logits(self, chunks: Sequence[TokenBatch]) -> NDArray[np.float32]:
        """Here and in `_states`, a row may end in padding."""

    @abstractmethod
    def _states(
        self, chunks: Sequence[TokenBatch], layers: Sequence[int]
    ) -> list[NDArray[np.float32]]: ...

    def _check(self, chunks: Sequence[TokenBatch]) -> None:
        if not 0 < (rows := sum(len(chunk.tokens) for chunk in chunks)) <= self.max_rows:
            raise ValueError(f"a pass takes 1 to {self.max_rows} rows, not {rows}")
        for chunk in chunks:
            room = min(self.context_length, len(chunk.pages) * PAGE_TOKENS)
            if not (
                0 <= chunk.position <= room - len(chunk.tokens)
                and 0 <= chunk.num_wanted <= len(chunk.tokens)
                and 0 <= min(chunk.tokens) <= max(chunk.tokens) < self.architecture.vocabulary_size
                and 0 <= min(chunk.pages) <= max(chunk.pages) < len(self.cache)
            ):
                raise ValueError("a chunk lies outside the vocabulary, the context or the cache")


@dataclass(frozen=True)
class Backend:
    """One way to compute one numerics version. Its choice changes no bit."""

    numerics: int
    weight_type: str
    name: str
    hardware: str
    libraries: tuple[str, ...]
    layout: str
    """What the arrays of `pack` depend on, besides the model and the source code."""
    max_rows: int
    pack: Callable[[Architecture, Tensors], NamedArrays]
    build: Callable[..., Transformer]
    """Takes the architecture and the packed arrays, and by name `num_pages` and `max_rows`."""
    keeps_subnormals: Callable[[], bool]
    warm_up: Callable[[], object] = lambda: None
    """Slow work that can go on while the weights are packed."""
