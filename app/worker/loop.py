"""Keeps an engine's batch full with extractions."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from functools import partial

import structlog

from app.logs import describe_exception
from app.periodic import run_periodically
from app.queue import protocol
from app.queue.protocol import Job
from app.records.catalog import engines
from app.records.documents.extract import extract
from app.state.subscription import EventSubscription
from app.worker.leases import LeaseManager, is_outage
from inference.engine import Engine
from ledger.format.envelope import Envelope
from ledger.format.events import DocumentErased, ExtractionInterrupted, ExtractionRequested
from ledger.store.ledger import Ledger
from onrecord.errors import RefusalError

log = structlog.get_logger()

# Nothing announces a job that was handed back or restored, so an idle worker looks this often.
IDLE_SECONDS = 1.0
RESTORE_SECONDS = 10.0
# With the 5 seconds that a server gives its requests, this is within the deadline for stopping.
DRAIN_SECONDS = 20.0


class Worker:
    """Takes work from the queue (`on_call`), or from its own caller (`process`)."""

    def __init__(
        self, ledger: Ledger, engine: Callable[[], Engine], max_batch: int, max_attempts: int
    ) -> None:
        self.claimant = LeaseManager(ledger, max_attempts)
        self.id = self.claimant.id
        self._ledger = ledger
        self._engine = engine
        # Twice the batch, so that a request is ready whenever a place falls free.
        self._capacity = 2 * max_batch
        self._running: dict[Job, asyncio.Task[None]] = {}
        self._faulty: set[Job] = set()
        self._has_suspect = False
        self._is_taking = False
        self._sweep_at = 0.0
        self._wake = asyncio.Event()

    @contextlib.asynccontextmanager
    async def _on_duty(self) -> AsyncIterator[None]:
        try:
            async with run_periodically(self.claimant.renew_claims, protocol.RENEW_SECONDS):
                yield
        finally:
            tasks = list(self._running.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.claimant.resign(self._faulty)

    async def process(
        self, requests: Iterable[Callable[[], Job]]
    ) -> AsyncGenerator[Job | RefusalError, None]:
        """Makes each request only when there is room for it, and yields outcomes in their order."""
        queue: deque[tuple[Job, asyncio.Task[None]] | RefusalError] = deque()

        async def next_outcome() -> Job | RefusalError:
            if isinstance(first := queue.popleft(), RefusalError):
                return first
            await first[1]
            return first[0]

        async with self._on_duty():
            for request in requests:
                try:
                    job = await asyncio.to_thread(request)
                    queue.append((job, self._start(job)))
                except RefusalError as refusal:
                    queue.append(refusal)
                while len(self._running) >= self._capacity:
                    await asyncio.wait(self._running.values(), return_when=asyncio.FIRST_COMPLETED)
                while queue and (isinstance(queue[0], RefusalError) or queue[0][1].done()):
                    yield await next_outcome()
            while queue:
                yield await next_outcome()

    @contextlib.asynccontextmanager
    async def on_call(self, tail: EventSubscription) -> AsyncIterator[None]:
        """Runs whatever is requested and unfinished, and drains when the block ends."""
        self._is_taking = True
        with tail.listening(self._notice):
            async with self._on_duty():
                async with (
                    run_periodically(self.claimant.restore_jobs, RESTORE_SECONDS),
                    run_periodically(self._take_work, 0),
                ):
                    yield
                if self._running:
                    log.info("draining", extractions=len(self._running))
                    await asyncio.wait(self._running.values(), timeout=DRAIN_SECONDS)

    def stop_taking(self) -> None:
        self._is_taking = False

    async def _take_work(self) -> None:
        self._wake.clear()
        # Swept between takes, when every claim of this worker's is either running or a stray.
        if time.monotonic() >= self._sweep_at:
            self._sweep_at = time.monotonic() + protocol.RENEW_SECONDS
            faulty = set(self._faulty)
            await self.claimant.sweep(set(self._running), faulty)
            self._faulty -= faulty
        if self._room() and (model := await asyncio.to_thread(self._model_in_service)):
            jobs, is_suspect = await self.claimant.take(
                model, self._room(), is_idle=not self._running
            )
            self._has_suspect = is_suspect and bool(jobs)
            for job in jobs:
                if job not in self._running:
                    self._start(job, patient=True).add_done_callback(partial(self._report, job))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(IDLE_SECONDS):
                await self._wake.wait()

    def _room(self) -> int:
        if not self._is_taking or (self._has_suspect and self._running):
            return 0
        return self._capacity - len(self._running)

    def _model_in_service(self) -> str | None:
        """With a dead engine or a retired model, the work stays in line for another worker."""
        engine = self._engine()
        if not engine.is_alive or engines.register(self._ledger, engine.info).retired:
            return None
        return engine.info.model.name

    def _start(self, job: Job, *, patient: bool = False) -> asyncio.Task[None]:
        def finished(_: asyncio.Task[None]) -> None:
            del self._running[job]
            self._wake.set()

        work = extract(self._ledger, self._engine(), job, patient=patient)
        self._running[job] = task = asyncio.create_task(work)
        task.add_done_callback(finished)
        return task

    def _notice(self, envelope: Envelope) -> None:
        match envelope.event:
            case ExtractionRequested() | ExtractionInterrupted():
                self._wake.set()
            case DocumentErased(document_id=document_id):
                self._forget(document_id)

    def _forget(self, document_id: str) -> None:
        """Stops work on the document. Prompts in flight may quote it, so none may stay cached."""
        engine = self._engine()
        for job, task in self._running.items():
            task.add_done_callback(lambda _: engine.forget())
            if job.document_id == document_id:
                task.cancel()

    def _report(self, job: Job, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            return
        if error := task.exception():
            log.error("extraction will be tried again", **vars(job), **describe_exception(error))
            if not is_outage(error):
                self._faulty.add(job)
        else:
            log.info("extraction ended", **vars(job))
