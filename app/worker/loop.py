"""The worker: keeps an engine's batch full of extractions."""

import asyncio
import contextlib
import contextvars
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from functools import partial

import structlog
from sqlalchemy.exc import OperationalError

from app.logs import describe_exception
from app.periodic import current_activity, run_periodically
from app.queue import protocol
from app.queue.protocol import Job, Priority, Route, routes_for
from app.records.catalog import engines
from app.records.catalog.other_engines import OtherEngines
from app.records.documents.extraction.extract import extract
from app.state.subscription import EventSubscription
from app.worker.leases import LeaseManager, Place, is_outage
from app.worker.workload import Workload
from inference.engine import Engine
from inference.runtime.fairness import Flow, current_flow
from ledger.format.envelope import Envelope
from ledger.format.events import DocumentErased, ExtractionInterrupted, ExtractionRequested
from ledger.store.ledger import Ledger
from onrecord.errors import LedgerError, LedgerTooNewError, RefusalError

log = structlog.get_logger()

# No event announces a released or restored job, so an idle worker polls this often.
IDLE_SECONDS = 1.0
RESTORE_SECONDS = 10.0
# With the server's 5 seconds for open requests, this fits in `signals.DEADLINE_SECONDS`.
DRAIN_SECONDS = 20.0

Outcome = Job | RefusalError | None
"""None if a request found nothing to extract."""


class Worker:
    """Runs jobs from the queue (`serve_queue`), or jobs that its caller makes (`process`)."""

    def __init__(
        self,
        ledger: Ledger,
        engine: Callable[[], Engine],
        workload: Workload,
        max_attempts: int,
        other_engines: OtherEngines,
    ) -> None:
        self.leases = LeaseManager(ledger, max_attempts)
        self.id = self.leases.id
        self.too_new: LedgerTooNewError | None = None
        """Set once this process has met an event that it does not know. It then claims no jobs."""
        self._ledger = ledger
        self._engine = engine
        self._others = other_engines
        self._workload = workload
        self._running: dict[Job, asyncio.Task[None]] = {}
        self._places: dict[Job, Place] = {}
        self._crashed: set[Job] = set()
        self._is_claiming = False
        self._sweep_at = 0.0
        self._wake = asyncio.Event()

    @property
    def is_busy(self) -> bool:
        return bool(self._running) or self._is_claiming

    def release_jobs(self) -> None:
        self.leases.release_all()

    @contextlib.asynccontextmanager
    async def _holding_leases(self) -> AsyncIterator[None]:
        try:
            async with run_periodically(self._renew_leases, protocol.RENEW_SECONDS):
                yield
        finally:
            tasks = list(self._running.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self.leases.close(self._crashed)

    async def _renew_leases(self) -> None:
        # A job whose events cannot be read cannot be released. Its lease lapses to a newer worker.
        if self._running or not self.too_new:
            await self.leases.renew_leases()

    async def process(
        self, requests: Iterable[Callable[[], Job | None]]
    ) -> AsyncGenerator[Outcome, None]:
        """Calls each request when a slot is free, runs its job, and yields outcomes in order."""
        queue: deque[tuple[Job, asyncio.Task[None]] | RefusalError | None] = deque()

        async def next_outcome() -> Outcome:
            if not isinstance(first := queue.popleft(), tuple):
                return first
            await first[1]
            return first[0]

        async with self._holding_leases():
            for request in requests:
                try:
                    job = await asyncio.to_thread(request)
                    queue.append((job, self._start(job, Place(Priority.LIVE))) if job else None)
                except RefusalError as refusal:
                    queue.append(refusal)
                while len(self._running) >= self._workload.capacity:
                    await asyncio.wait(self._running.values(), return_when=asyncio.FIRST_COMPLETED)
                while queue and (not isinstance(queue[0], tuple) or queue[0][1].done()):
                    yield await next_outcome()
            while queue:
                yield await next_outcome()

    @contextlib.asynccontextmanager
    async def serve_queue(self, subscription: EventSubscription) -> AsyncIterator[None]:
        """Runs queued jobs in the background, and drains them when the block ends."""
        activity = current_activity.get()

        async def keep_awake() -> None:
            """No event tells that a worker has died, so pending work keeps all steps going."""
            if activity and (self._running or await self.leases.has_jobs()):
                activity.note()

        async def restore_jobs() -> None:
            await self.leases.restore_jobs()
            await keep_awake()

        # So that the first upload is not told that no worker runs. A failure is logged below.
        with contextlib.suppress(LedgerError, OperationalError):
            await self._announce()
        with subscription.listening(self._on_event), self._workload.joining(self):
            async with self._holding_leases(), run_periodically(keep_awake, IDLE_SECONDS):
                async with (
                    run_periodically(restore_jobs, RESTORE_SECONDS),
                    run_periodically(self._announce, protocol.LEASE_SECONDS / 3),
                    run_periodically(self._claim_jobs, 0),
                ):
                    yield
                if self._running:
                    log.info("draining", extractions=len(self._running))
                    await asyncio.wait(self._running.values(), timeout=DRAIN_SECONDS)

    async def _claim_jobs(self) -> None:
        self._wake.clear()
        # Sweep only between claims: a job that is claimed but not yet started would look stranded.
        if time.monotonic() >= self._sweep_at:
            self._sweep_at = time.monotonic() + protocol.RENEW_SECONDS
            crashed = set(self._crashed)
            await self.leases.sweep(set(self._running), crashed)
            self._crashed -= crashed
        if Place(Priority.SUSPECT) not in self._places.values():
            await self._claim(await asyncio.to_thread(self._routes))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(IDLE_SECONDS):
                await self._wake.wait()

    async def _claim(self, routes: set[Route]) -> None:
        workload, sees_suspect = self._workload, False
        if workload.reserved_by not in (None, self):
            return
        self._is_claiming = True
        try:
            if routes:
                share, places = workload.share_of(self), [*self._places.values()]
                jobs = await self.leases.claim(routes, share, places, workload.is_alone(self))
                sees_suspect = self.leases.sees_suspect
                for job, place in jobs.items():
                    if job not in self._running:
                        task = self._start(job, place, retry_outages=True)
                        task.add_done_callback(partial(self._log_outcome, job))
        finally:
            self._is_claiming = False
            workload.reserve(self, sees_suspect)

    async def _announce(self) -> None:
        """A process serves every workspace, so it announces itself in `default` for them all."""
        if self._ledger.default is not self._ledger:
            return
        if routes := await asyncio.to_thread(self._routes):
            await self.leases.announce(routes)

    def _routes(self) -> set[Route]:
        """The routes that it serves now: none if the engine is dead or its model retired."""
        try:
            engine = self._engine()
        except RefusalError:  # This workspace has retired the model.
            return set()
        if self._workload.is_stopping or self.too_new or not engine.is_alive:
            return set()
        if engines.register(self._ledger, engine.info).retired:
            return set()
        routes = routes_for(engine.info.model.name, self._others.second_models)
        # A signal may have come while the ledger was read.
        return set() if self._workload.is_stopping else routes

    def _start(self, job: Job, place: Place, *, retry_outages: bool = False) -> asyncio.Task[None]:
        def finished(_: asyncio.Task[None]) -> None:
            del self._running[job], self._places[job]
            self._wake.set()

        work = extract(self._ledger, self._engine(), job, self._others, retry_outages=retry_outages)
        # The extraction's calls form one flow, so that engines take them in turn with the others'.
        context = contextvars.copy_context()
        context.run(current_flow.set, Flow(place.priority))
        self._running[job] = task = asyncio.create_task(work, context=context)
        self._places[job] = place
        task.add_done_callback(finished)
        return task

    def _on_event(self, envelope: Envelope) -> None:
        match envelope.event:
            case ExtractionRequested() | ExtractionInterrupted():
                self._wake.set()
            case DocumentErased(document_id=document_id):
                self._on_erased(document_id)

    def _on_erased(self, document_id: str) -> None:
        """Cancels its jobs, and clears the cache after each running job, which may quote it."""
        for job, task in self._running.items():
            task.add_done_callback(lambda _: self._engine().forget())
            task.add_done_callback(lambda _: self._others.forget())
            if job.document_id == document_id:
                task.cancel()

    def _log_outcome(self, job: Job, task: asyncio.Task[None]) -> None:
        if task.cancelled():
            return
        if error := task.exception():
            log.error("extraction will be tried again", **vars(job), **describe_exception(error))
            if isinstance(error, LedgerTooNewError):
                self.too_new = error
            elif not is_outage(error):
                self._crashed.add(job)
        else:
            log.info("extraction ended", **vars(job))
