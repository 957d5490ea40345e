"""Claims jobs for one worker and renews their leases."""

import asyncio
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple, TypeVar

import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from app.logs import describe_exception
from app.queue import protocol, workers
from app.queue.backends import queue_of
from app.queue.protocol import Job, Priority, Route
from app.records.append import new_id
from app.worker import recovery
from ledger.database.connections import read_transaction, write_transaction
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError, RefusalError

T = TypeVar("T")

log = structlog.get_logger()

# Threads of their own, so that a renewal never waits behind a batch of extractions.
_threads = ThreadPoolExecutor(8, "leases")


def is_outage(error: BaseException) -> bool:
    """Returns whether the error is the database's, and so should cost the job no attempt."""
    if isinstance(error, LedgerError):
        return error.code in (Code.DATABASE_UNAVAILABLE, Code.DATABASE_BUSY, Code.DISK_FULL)
    return isinstance(error, OperationalError)


class Place(NamedTuple):
    """Where a job runs in its worker. Express places are kept for short uploads."""

    priority: Priority
    is_express: bool = False


def count_free(wanted: Place, capacity: int, taken: Collection[Place]) -> int:
    """How many more jobs may take such a place. Jobs of a lower priority do not count."""
    rivals = [each for each in taken if each.priority >= wanted.priority]
    if wanted.priority is Priority.BULK:
        return capacity - len(rivals)
    num_express = max(1, capacity // 4)
    size = num_express if wanted.is_express else capacity - num_express
    return size - sum(each.is_express == wanted.is_express for each in rivals)


_CLAIM_ORDER = (
    Place(Priority.URGENT, is_express=True),
    Place(Priority.URGENT),
    Place(Priority.LIVE, is_express=True),
    Place(Priority.LIVE),
    Place(Priority.BULK),
)


class LeaseManager:
    def __init__(self, ledger: Ledger, max_attempts: int) -> None:
        self.id = new_id("wkr")
        self._ledger = ledger
        self._queue = queue_of(ledger)
        self._max_attempts = max_attempts
        self.sees_suspect = False
        """Whether a suspect job was waiting at the last claim."""
        self._steps: set[Future[Any]] = set()
        self._renewed_at: float | None = None
        self._grace_until = 0.0

    async def claim(
        self, routes: Collection[Route], capacity: int, running: Collection[Place], is_alone: bool
    ) -> dict[Job, Place]:
        """Claims a job for each free place.

        A suspect goes only to an idle worker that is alone. While one waits, no other job goes.
        """

        def claim(connection: Connection) -> dict[Job, Place]:
            take = partial(self._queue.claim, connection, self.id, routes)
            self.sees_suspect = self._queue.has_suspect(connection, routes)
            if self.sees_suspect:
                suspects = take(Priority.SUSPECT, 1) if is_alone and not running else []
                return dict.fromkeys(suspects, Place(Priority.SUSPECT))
            claimed: dict[Job, Place] = {}
            for place in _CLAIM_ORDER:
                if (num_free := count_free(place, capacity, [*running, *claimed.values()])) > 0:
                    jobs = take(place.priority, num_free, place.is_express)
                    claimed |= dict.fromkeys(jobs, place)
            return claimed

        return await self._transact(claim)

    async def announce(self, routes: Collection[Route]) -> None:
        await self._transact(lambda connection: workers.announce(connection, self.id, routes))

    async def has_jobs(self) -> bool:
        """Whether any job is waiting, or claimed by any worker."""

        def count() -> int:
            with read_transaction(self._ledger.database) as connection:
                return self._queue.count(connection, Priority.BULK)

        return bool(await self._run(count))

    async def renew_leases(self) -> None:
        await self._transact(lambda connection: self._queue.renew(connection, self.id))
        if self._is_renewal_overdue():
            self._grace_until = time.monotonic() + protocol.LEASE_SECONDS / 2
        self._renewed_at = time.time()

    async def sweep(self, running: Collection[Job], crashed: Collection[Job]) -> None:
        """Releases claimed jobs that nobody is running: this worker's, then dead workers'."""
        for job in await self._run(self._claimed):
            if job not in running:
                await self._run(partial(self._release, job, self._own, is_lost=job in crashed))
        # After a database outage or a jump of the clock, all workers look dead until they renew.
        if self._is_renewal_overdue() or time.monotonic() < self._grace_until:
            return
        for job in await self._transact(self._queue.abandoned):
            await self._run(partial(self._release, job, self._queue.abandoned, is_lost=True))

    async def restore_jobs(self) -> None:
        await asyncio.to_thread(recovery.restore_jobs, self._ledger, self._max_attempts)

    async def close(self, crashed: Collection[Job]) -> None:
        # A claim that was cancelled may still be running, and must not finish after the release.
        await asyncio.to_thread(wait, [each for each in list(self._steps) if not each.cancel()])
        await self._run(partial(self.release_all, crashed))

    def release_all(self, crashed: Collection[Job] = ()) -> None:
        try:
            for job in self._claimed():
                self._release(job, self._own, is_lost=job in crashed)
        except (LedgerError, OperationalError) as error:
            log.warning("claims are left to lapse", **describe_exception(error))

    def _release(self, job: Job, stranded: recovery.StrandedJobs, *, is_lost: bool) -> None:
        release = recovery.interrupt if is_lost else recovery.release
        try:
            release(self._ledger, job, stranded, self._max_attempts)
        except (LedgerError, RefusalError) as error:
            if is_outage(error):
                raise
            # One damaged document must not hold up the jobs behind it.
            log.error("extraction is stuck", **vars(job), **describe_exception(error))

    def _is_renewal_overdue(self) -> bool:
        since = self._renewed_at
        return since is not None and abs(time.time() - since) > protocol.LEASE_SECONDS / 2

    def _claimed(self) -> list[Job]:
        with read_transaction(self._ledger.database) as connection:
            return self._own(connection)

    def _own(self, connection: Connection) -> list[Job]:
        return self._queue.claimed_by(connection, self.id)

    async def _transact(self, step: Callable[[Connection], T]) -> T:
        def transaction() -> T:
            with write_transaction(self._ledger.database) as connection:
                return step(connection)

        return await self._run(transaction)

    async def _run(self, step: Callable[[], T]) -> T:
        self._steps.add(future := _threads.submit(copy_context().run, step))
        future.add_done_callback(self._steps.discard)
        return await asyncio.wrap_future(future)
