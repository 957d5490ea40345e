"""A call on its way through the batch."""

import time

from inference.decoding.decoder import Logits
from inference.engine import Conditions
from inference.exact.pages import Lease, PagePool
from inference.exact.transformer import TokenBatch
from inference.runtime.call import Call


class Sequence:
    """A call that has a place in the batch."""

    def __init__(self, call: Call, lease: Lease) -> None:
        self.call, self.lease, self.reader = call, lease, call.open_reader()
        self.tokens = list(call.prompt)
        self.num_computed = lease.cached_tokens
        self._batch_sizes: set[int] = set()
        self._started = time.monotonic()

    @property
    def num_pending(self) -> int:
        return len(self.tokens) - self.num_computed

    def next_span(self, pool: PagePool, room: int, threshold: float) -> TokenBatch:
        """A chunk of the tokens not yet computed; after the last of them, guesses."""
        tokens = self.tokens[self.num_computed : self.num_computed + room]
        num_wanted = 0
        if len(tokens) == self.num_pending:
            guesses = self.reader.guess(room - len(tokens), threshold)
            tokens, num_wanted = tokens + guesses, 1 + len(guesses)
        pages = pool.cover(self.lease, self.num_computed + len(tokens))
        return TokenBatch(tokens, self.num_computed, pages, num_wanted)

    def absorb(self, span: TokenBatch, logits: Logits, batch_size: int) -> None:
        """Reads rows for as long as each was computed for the token that was really chosen.

        What a wrong guess left in the cache lies past `num_computed`, and is overwritten.
        """
        self._batch_sizes.add(batch_size)
        first = len(span.tokens) - span.num_wanted
        self.num_computed += first
        for token, row in zip(span.tokens[first:], logits, strict=True):
            if self.reader.finished or token != self.tokens[-1]:
                break
            self.tokens.append(self.reader.take(row))
            self.num_computed += 1

    def conditions(self, threads: int) -> Conditions:
        return Conditions(
            batch_sizes=tuple(sorted(self._batch_sizes)),
            cached_tokens=self.lease.cached_tokens,
            threads=threads,
            queued_ms=round(1000 * (self._started - self.call.arrived)),
            running_ms=round(1000 * (time.monotonic() - self._started)),
        )
