"""Continuous batching: every pass carries all the running sequences, topped up with new prompts."""

from collections import deque
from collections.abc import Callable

from inference.engine import Capacity
from inference.errors import InferenceError
from inference.exact.pages import PagePool
from inference.exact.sequence import Sequence
from inference.exact.transformer import TokenBatch, Transformer
from inference.runtime.call import Call

PASS_ROWS = 192
"""Enough to hide the reading of the weights; few enough that a pass's rows stay in the L2 cache."""

# What a step of one sequence costs besides its own row, in rows.
WEIGHTS_COST = 6.0
CACHE_COST = 0.5


class Scheduler:
    """Belongs to the engine's thread."""

    def __init__(self, transformer: Transformer, check_thread: Callable[[], None]) -> None:
        self.max_batch = 1
        self.waiting = deque[Call]()
        self.pool = PagePool(transformer.cache)
        self._transformer, self._check_thread = transformer, check_thread
        self._running: list[Sequence] = []

    @property
    def is_idle(self) -> bool:
        return not self._running and not self.waiting

    @property
    def capacity(self) -> Capacity:
        return Capacity(threads=self._transformer.threads, max_batch=self.max_batch)

    def resize(self, capacity: Capacity) -> None:
        self._transformer.use_threads(capacity.threads, self._check_thread)
        self.max_batch = capacity.max_batch

    def forget(self) -> None:
        self.pool.forget()
        self._transformer.wipe()

    def close(self) -> None:
        self._transformer.close()

    def step(self) -> None:
        for sequence in [s for s in self._running if s.call.outcome.cancelled()]:
            self._retire(sequence, None)
        self._admit()
        if not (scheduled := self._schedule()):
            return
        logits = self._transformer.forward([span for _, span in scheduled])
        for sequence, span in scheduled:
            own, logits = logits[: span.num_wanted], logits[span.num_wanted :]
            try:
                sequence.absorb(span, own, len(scheduled))
            except InferenceError as error:
                self._retire(sequence, error)
                continue
            self.pool.remember(sequence.lease, sequence.call.prompt, sequence.num_computed)
            if sequence.reader.finished:
                conditions = sequence.conditions(self._transformer.threads)
                self._retire(sequence, sequence.reader.conclude(conditions))

    def fail_running(self, error: InferenceError) -> None:
        for sequence in list(self._running):
            self._retire(sequence, error)

    def _admit(self) -> None:
        """In order, and only into a pass with room: by then a shared prefix is in the cache."""
        while self.waiting and len(self._running) < self.max_batch and self._pending() < PASS_ROWS:
            call = self.waiting[0]
            if call.outcome.cancelled():
                self.waiting.popleft()
                continue
            # The answer's last token is never run.
            if not (lease := self.pool.lease(call.prompt, len(call.prompt) + call.max_tokens - 1)):
                return
            self.waiting.popleft()
            try:
                self._running.append(Sequence(call, lease))
            except BaseException as error:
                self.pool.release(lease)
                call.settle(error)

    def _schedule(self) -> list[tuple[Sequence, TokenBatch]]:
        """The oldest first. Each leaves a row for every sequence after it."""
        running = self._running[:PASS_ROWS]
        scheduled, room = [], PASS_ROWS - len(running)
        for sequence in running:
            span = sequence.next_span(self.pool, room + 1, self._guess_threshold())
            scheduled.append((sequence, span))
            room -= len(span.tokens) - 1
        return scheduled

    def _guess_threshold(self) -> float:
        """A guess costs one row; a right one saves a step, which is worth less in a full pass."""
        return 1 / (1 + CACHE_COST + WEIGHTS_COST / self._pending())

    def _pending(self) -> int:
        return sum(sequence.num_pending for sequence in self._running)

    def _retire(self, sequence: Sequence, result: object) -> None:
        self._running.remove(sequence)
        self.pool.release(sequence.lease)
        sequence.call.settle(result)
