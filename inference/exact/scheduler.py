"""Continuous batching: every pass carries all the running sequences, topped up with new prompts."""

from collections.abc import Callable

from inference.engine import Capacity
from inference.errors import InferenceError
from inference.exact.kv_cache import PagePool
from inference.exact.layout import PAGE_TOKENS
from inference.exact.sequence import Sequence, StatesCall, StatesSequence
from inference.exact.transformer import TokenBatch, Transformer
from inference.prefixes import common_prefix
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
        self.waiting = FairQueue[Call | StatesCall]()
        self.pool = PagePool(transformer.cache)
        self._transformer, self._check_thread = transformer, check_thread
        self._running: list[Sequence] = []
        self._encoding: list[StatesSequence] = []
        self.num_layers = transformer.architecture.num_layers

    @property
    def is_idle(self) -> bool:
        return not (self._running or self._encoding or self.waiting)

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
        """A pass has one depth, so answers and hidden states take turns."""
        for sequence in [s for s in self._admitted() if s.call.future.cancelled()]:
            self._finish(sequence, None)
        self._admit()
        if self._running:
            self._generate()
        if self._encoding:
            self._encode()

    def fail_running(self, error: InferenceError) -> None:
        for sequence in self._admitted():
            self._finish(sequence, error)

    def _generate(self) -> None:
        scheduled = self._schedule()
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

    def _encode(self) -> None:
        """Runs a pass for the oldest call for hidden states, and others that want its layers."""
        layers, room, scheduled = self._encoding[0].call.layers, PASS_ROWS, []
        for sequence in self._encoding:
            if room and sequence.call.layers == layers:
                scheduled.append((sequence, chunk := sequence.next_chunk(self.pool, room)))
                room -= len(chunk.tokens)
        states = self._transformer.hidden_states([chunk for _, chunk in scheduled], layers)
        for sequence, chunk in scheduled:
            own, states = states[:, : len(chunk.tokens)], states[:, len(chunk.tokens) :]
            sequence.postprocess(own, len(scheduled))
            if not sequence.num_pending:
                self._finish(sequence, sequence.result(self._transformer.threads))

    def _admit(self) -> None:
        """Admits calls in turn, and only to a pass with room: shared prefixes are then cached."""
        while self.waiting and self._has_room():
            call = self.waiting[0]
            if call.future.cancelled():
                self.waiting.popleft()
                continue
            if isinstance(call, StatesCall):  # The cache holds no states, so every token runs.
                allocation = self.pool.allocate((), len(call.prompt))
            elif self._awaits_prefix(call):
                return
            else:  # The answer's last token is never run.
                allocation = self.pool.allocate(call.prompt, len(call.prompt) + call.max_tokens - 1)
            if not allocation:
                return
            self.waiting.popleft()
            try:
                if isinstance(call, StatesCall):
                    self._encoding.append(StatesSequence(call, allocation))
                else:
                    self._running.append(Sequence(call, allocation))
            except BaseException as error:
                self.pool.release(allocation)
                call.resolve(error)

    def _awaits_prefix(self, call: Call) -> bool:
        """Whether a running call is about to compute a page or more of this one's prompt."""
        return any(
            common_prefix(one.call.prompt, call.prompt) - one.num_computed >= PAGE_TOKENS
            for one in self._running
            if one.num_pending >= PAGE_TOKENS
        )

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

    def _admitted(self) -> list[Sequence | StatesSequence]:
        return [*self._running, *self._encoding]

    def _has_room(self) -> bool:
        admitted = self._admitted()
        return len(admitted) < self.max_batch and sum(s.num_pending for s in admitted) < PASS_ROWS

    def _finish(self, sequence: Sequence | StatesSequence, result: object) -> None:
        if isinstance(sequence, StatesSequence):
            self._encoding.remove(sequence)
        else:
            self._running.remove(sequence)
        self.pool.release(sequence.allocation)
        sequence.call.resolve(result)
