"""The state of one running call: for an answer, or for hidden states."""

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from inference.decoding.decoder import Logits
from inference.engine import Conditions
from inference.exact.kv_cache import Allocation, PagePool
from inference.exact.transformer import TokenBatch
from inference.hidden_states import HiddenStates
from inference.runtime.call import Call, QueuedCall


@dataclass(eq=False)
class StatesCall(QueuedCall):
    """A queued request for hidden states."""

    layers: tuple[int, ...]


class Sequence:
    def __init__(self, call: Call, allocation: Allocation) -> None:
        self.call, self.allocation, self.consumer = call, allocation, call.make_consumer()
        self.tokens = list(call.prompt)
        self.num_computed = allocation.cached_tokens
        self._batch_sizes: set[int] = set()
        self._started = time.monotonic()

    @property
    def num_pending(self) -> int:
        return len(self.tokens) - self.num_computed

    def next_chunk(self, pool: PagePool, room: int, threshold: float) -> TokenBatch:
        """Returns the next tokens to compute, followed by draft tokens if there is room."""
        tokens = self.tokens[self.num_computed : self.num_computed + room]
        num_wanted = 0
        if len(tokens) == self.num_pending:
            drafts = self.consumer.draft(room - len(tokens), threshold)
            tokens, num_wanted = tokens + drafts, 1 + len(drafts)
        pages = pool.grow(self.allocation, self.num_computed + len(tokens))
        return TokenBatch(tokens, self.num_computed, pages, num_wanted)

    def postprocess(self, chunk: TokenBatch, logits: Logits, batch_size: int) -> None:
        """Consumes rows of logits up to the first rejected draft token.

        What rejected tokens left in the cache lies past `num_computed`, and is overwritten.
        """
        self._batch_sizes.add(batch_size)
        first = len(chunk.tokens) - chunk.num_wanted
        self.num_computed += first
        for token, row in zip(chunk.tokens[first:], logits, strict=True):
            if self.consumer.finished or token != self.tokens[-1]:
                break
            self.tokens.append(self.consumer.consume(row))
            self.num_computed += 1

    def conditions(self, threads: int) -> Conditions:
        cached = self.allocation.cached_tokens
        return self.call.conditions(self._started, self._batch_sizes, cached, threads)


class StatesSequence:
    """Tokens that run through the first layers only. Their pages are never shared or cached."""

    def __init__(self, call: StatesCall, allocation: Allocation) -> None:
        self.call, self.allocation = call, allocation
        self.num_pending = len(call.prompt)
        self._states: list[NDArray[np.float32]] = []
        self._batch_sizes: set[int] = set()
        self._started = time.monotonic()

    def next_chunk(self, pool: PagePool, room: int) -> TokenBatch:
        position = len(self.call.prompt) - self.num_pending
        tokens = self.call.prompt[position : position + room]
        return TokenBatch(tokens, position, pool.grow(self.allocation, position + len(tokens)), 0)

    def postprocess(self, states: NDArray[np.float32], batch_size: int) -> None:
        self._batch_sizes.add(batch_size)
        self._states.append(states)
        self.num_pending -= states.shape[1]

    def result(self, threads: int) -> HiddenStates:
        conditions = self.call.conditions(self._started, self._batch_sizes, 0, threads)
        return HiddenStates(np.concatenate(self._states, axis=1), conditions)
