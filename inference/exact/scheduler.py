"""Continuous batching: a pass carries one tenant's running sequences, and its new prompts."""

from collections.abc import Callable
from dataclasses import dataclass, field

from inference.engine import Capacity
from inference.errors import InferenceError
from inference.exact.kv_cache import PagePool
from inference.exact.sequence import Sequence, StatesCall, StatesSequence
from inference.exact.target import PAGE_TOKENS
from inference.exact.transformer import TokenBatch, Transformer
from inference.prefixes import common_prefix
from inference.runtime.call import Call
from inference.runtime.fairness import FairQueue

# The overhead of one decoding step, in rows: reading the weights, and reading the cache.
WEIGHTS_COST = 6.0
CACHE_COST = 0.5


@dataclass
class Batch:
    """One tenant's admitted sequences."""

    tenant: str
    running: list[Sequence] = field(default_factory=list)
    encoding: list[StatesSequence] = field(default_factory=list)

    @property
    def admitted(self) -> list[Sequence | StatesSequence]:
        return [*self.running, *self.encoding]

    def has_room(self, max_batch: int, max_rows: int) -> bool:
        admitted = self.admitted
        return len(admitted) < max_batch and sum(s.num_pending for s in admitted) < max_rows

    def awaits_prefix(self, call: Call) -> bool:
        """Whether a running call is about to compute a page or more of this one's prompt."""
        return any(
            common_prefix(one.call.prompt, call.prompt) - one.num_computed >= PAGE_TOKENS
            for one in self.running
            if one.num_pending >= PAGE_TOKENS
        )

    def draft_threshold(self) -> float:
        """A draft token costs a row and may save a step, which is worth less in a full pass."""
        pending = sum(sequence.num_pending for sequence in self.running)
        return 1 / (1 + CACHE_COST + WEIGHTS_COST / pending)


class Scheduler:
    """Admits calls and schedules their tokens into passes. Only the engine's thread uses it."""

    def __init__(self, transformer: Transformer, check_thread: Callable[[], None]) -> None:
        self.max_batch, self.max_rows = 1, transformer.max_rows
        self.waiting = FairQueue[Call | StatesCall]()
        self.pool = PagePool(transformer.cache)
        self._transformer, self._check_thread = transformer, check_thread
        self._batches: dict[str, Batch] = {}
        self.num_layers = transformer.architecture.num_layers

    @property
    def is_idle(self) -> bool:
        return not (self.waiting or self._admitted())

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
        """Serves the tenant whose turn it is. Answers and hidden states each take a pass."""
        for sequence in [s for s in self._admitted() if s.call.future.cancelled()]:
            self._finish(sequence, None)
        batch = self._next_batch()
        if batch and batch.running:
            self._generate(batch)
        if batch and batch.encoding:
            self._encode(batch)
        if self.is_idle:
            self.waiting.turns.reset()

    def fail_running(self, error: InferenceError) -> None:
        for sequence in self._admitted():
            self._finish(sequence, error)

    def _admitted(self) -> list[Sequence | StatesSequence]:
        return [sequence for batch in self._batches.values() for sequence in batch.admitted]

    def _next_batch(self) -> Batch | None:
        self._batches = {name: each for name, each in self._batches.items() if each.admitted}
        has_pages = True
        for tenant in self.waiting.turns.in_order({*self._batches, *self.waiting.tenants}):
            batch = self._batches.setdefault(tenant, Batch(tenant))
            # While one tenant waits for pages, those behind it start nothing new.
            has_pages = has_pages and self._admit(batch)
            if batch.admitted:
                return batch
        return None

    def _generate(self, batch: Batch) -> None:
        scheduled = self._schedule(batch)
        self._charge(batch, [chunk for _, chunk in scheduled])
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

    def _encode(self, batch: Batch) -> None:
        """Runs a pass for the oldest call for hidden states, and others that want its layers."""
        layers, room, scheduled = batch.encoding[0].call.layers, self.max_rows, []
        for sequence in batch.encoding:
            if room and sequence.call.layers == layers:
                scheduled.append((sequence, chunk := sequence.next_chunk(self.pool, room)))
                room -= len(chunk.tokens)
        self._charge(batch, [chunk for _, chunk in scheduled])
        states = self._transformer.hidden_states([chunk for _, chunk in scheduled], layers)
        for sequence, chunk in scheduled:
            own, states = states[:, : len(chunk.tokens)], states[:, len(chunk.tokens) :]
            sequence.postprocess(own, len(scheduled))
            if not sequence.num_pending:
                self._finish(sequence, sequence.result(self._transformer.threads))

    def _admit(self, batch: Batch) -> bool:
        """Admits calls in turn, and only to a pass with room: shared prefixes are then cached.

        Returns False if the next call has to wait for pages.
        """
        waiting = self.waiting.by_tenant[batch.tenant]
        while waiting and batch.has_room(self.max_batch, self.max_rows):
            call = waiting[0]
            if call.future.cancelled():
                waiting.popleft()
                continue
            if isinstance(call, StatesCall):  # The cache holds no states, so every token runs.
                allocation = self.pool.allocate((), len(call.prompt), batch.tenant)
            elif batch.awaits_prefix(call):
                break
            else:  # The answer's last token is never run.
                length = len(call.prompt) + call.max_tokens - 1
                allocation = self.pool.allocate(call.prompt, length, batch.tenant)
            if not allocation:
                return False
            waiting.popleft()
            try:
                if isinstance(call, StatesCall):
                    batch.encoding.append(StatesSequence(call, allocation))
                else:
                    batch.running.append(Sequence(call, allocation))
            except BaseException as error:
                self.pool.release(allocation)
                call.resolve(error)
        return True

    def _schedule(self, batch: Batch) -> list[tuple[Sequence, TokenBatch]]:
        """Fills a pass, oldest sequence first. Each leaves one row for every later sequence."""
        running = batch.running[: self.max_rows]
        scheduled, room = [], self.max_rows - len(running)
        for sequence in running:
            chunk = sequence.next_chunk(self.pool, room + 1, batch.draft_threshold())
            scheduled.append((sequence, chunk))
            room -= len(chunk.tokens) - 1
        return scheduled

    def _charge(self, batch: Batch, chunks: list[TokenBatch]) -> None:
        rows = sum(len(chunk.tokens) for chunk in chunks)
        self.waiting.turns.charge(batch.tenant, WEIGHTS_COST + rows)

    def _finish(self, sequence: Sequence | StatesSequence, result: object) -> None:
        batch = self._batches[sequence.call.flow.tenant]
        if isinstance(sequence, StatesSequence):
            batch.encoding.remove(sequence)
        else:
            batch.running.remove(sequence)
        self.pool.release(sequence.allocation)
        sequence.call.resolve(result)
