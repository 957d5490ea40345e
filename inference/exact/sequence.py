"""The state of one running call."""

import time

from inference.decoding.decoder import Logits
from inference.engine import Conditions
from inference.exact.kv_cache import Allocation, PagePool
from inference.exact.transformer import TokenBatch
from inference.runtime.call import Call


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
