"""Continuous batching: every pass carries all the running sequences, topped up with new prompts."""

from collections.abc import Callable

from inference.engine import Capacity
from inference.errors import InferenceError
from inference.exact.kv_cache import PagePool
from inference.exact.sequence import Sequence
from inference.exact.transformer import TokenBatch, Transformer
from inference.runtime.call import Call
from inference.runtime.fairness import FairQueue

PASS_ROWS = 192
"""Tokens in a pass: enough to amortise reading the weights, few enough to stay in the L2 cache."""

# The overhead of one decoding step, in rows: reading the weights, and reading the cache.
WEIGHTS_COST = 6.0
CACHE_COST = 0.5


class Scheduler:
    """Admits calls and schedules their tokens into passes. Only the engine's thread uses it."""

    def __init__(self, transformer: Transformer, check_thread: Callable[[], None]) -> None:
        self.max_batch = 1
        self.waiting = FairQueue[Call]()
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
        for sequence in [s for s in self._running if s.call.future.cancelled()]:
            self._finish(sequence, None)
        self._admit()
        if not (scheduled := self._schedule()):
            return
        logits = self._transformer.forward([chunk for _, chunk in scheduled])
        for sequence, chunk in scheduled:
            own, logits = logits[: chunk.num_wanted], logits[chunk.num_wanted :]
            try:
                sequence.postprocess(chunk, own, len(scheduled))
            except InferenceError as error:
                self._finish(sequence, error)
                continue
            self.pool.cache_prefix(sequence.allocation, sequence.call.prompt, sequence.num_computed)
            if sequence.consumer.finished:
                conditions = sequence.conditions(self._transformer.threads)
                self._finish(sequence, sequence.consumer.result(conditions))

    def fail_running(self, error: InferenceError) -> None:
        for sequence in list(self._running):
            self._finish(sequence, error)

    def _admit(self) -> None:
        """Admits calls in turn, and only to a pass with room: shared prefixes are then cached."""
        while self.waiting and len(self._running) < self.max_batch and self._pending() < PASS_ROWS:
            call = self.waiting[0]
            if call.future.cancelled():
                self.waiting.popleft()
                continue
            length = len(call.prompt) + call.max_tokens - 1  # The answer's last token is never run.
            if not (allocation := self.pool.allocate(call.prompt, length)):
                return
            self.waiting.popleft()
            try:
                self._running.append(Sequence(call, allocation))
            except BaseException as error:
                self.pool.release(allocation)
                call.resolve(error)

    def _schedule(self) -> list[tuple[Sequence, TokenBatch]]:
        """Fills a pass, oldest sequence first. Each leaves one row for every later sequence."""
        running = self._running[:PASS_ROWS]
        scheduled, room = [], PASS_ROWS - len(running)
        for sequence in running:
            chunk = sequence.next_chunk(self.pool, room + 1, self._draft_threshold())
            scheduled.append((sequence, chunk))
            room -= len(chunk.tokens) - 1
        return scheduled

    def _draft_threshold(self) -> float:
        """A draft token costs a row and may save a step, which is worth less in a full pass."""
        return 1 / (1 + CACHE_COST + WEIGHTS_COST / self._pending())

    def _pending(self) -> int:
        return sum(sequence.num_pending for sequence in self._running)

    def _finish(self, sequence: Sequence, result: object) -> None:
        self._running.remove(sequence)
        self.pool.release(sequence.allocation)
        sequence.call.resolve(result)
