"""One worker's dealings with the queue."""

import asyncio
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from app.logs import describe_exception
from app.queue import protocol
from app.queue.backends import queue_of
from app.queue.protocol import Job
from app.records.append import new_id
from app.worker import recovery
from ledger.database.connections import read_transaction, write_transaction
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError, RefusalError

T = TypeVar("T")

log = structlog.get_logger()


def is_outage(error: BaseException) -> bool:
    """Such a fault says nothing about the document, and so costs it no attempt."""
    if isinstance(error, LedgerError):
        return error.code in (Code.DATABASE_UNAVAILABLE, Code.DATABASE_BUSY, Code.DISK_FULL)
    return isinstance(error, OperationalError)


class LeaseManager:
    def __init__(self, ledger: Ledger, max_attempts: int) -> None:
        self.id = new_id("wkr")
        self._ledger = ledger
        self._max_attempts = max_attempts
        # A thread of its own, so that a renewal never waits behind a batch of extractions, and
        # only one, so that nothing can still be claimed after everything has been handed back.
        self._thread = ThreadPoolExecutor(1, "claims")
        self._renewed_at: float | None = None
        self._patient_until = 0.0

    async def take(self, model: str, room: int, *, is_idle: bool) -> tuple[list[Job], bool]:
        """The jobs, and whether it is a suspect. While one waits, a busy worker gets nothing."""

        def take() -> tuple[list[Job], bool]:
            queue = queue_of(self._ledger)
            with write_transaction(self._ledger.database) as connection:
                suspects = queue.has_suspect(connection, model)
                limit = int(is_idle) if suspects else room
                return queue.take(connection, self.id, model, limit, suspects=suspects), suspects

        return await self._in_turn(take)

    async def renew_claims(self) -> None:
        def renew() -> None:
            with write_transaction(self._ledger.database) as connection:
                queue_of(self._ledger).renew(connection, self.id)

        await self._in_turn(renew)
        if self._is_out_of_touch():
            self._patient_until = time.monotonic() + protocol.LEASE_SECONDS / 2
        self._renewed_at = time.monotonic()

    async def sweep(self, running: Collection[Job], faulty: Collection[Job]) -> None:
        """Frees the claims that nobody is working on: this worker's own, then those of the dead."""
        for job in await self._in_turn(self._claimed):
            if job not in running:
                await self._in_turn(partial(self._free, job, self._own, is_lost=job in faulty))
        # When the database has been away, all workers look dead until they have renewed.
        if self._is_out_of_touch() or time.monotonic() < self._patient_until:
            return
        lapsed = queue_of(self._ledger).abandoned

        def abandoned() -> list[Job]:
            with write_transaction(self._ledger.database) as connection:
                return lapsed(connection)

        for job in await self._in_turn(abandoned):
            await self._in_turn(partial(self._free, job, lapsed, is_lost=True))

    async def restore_jobs(self) -> None:
        await asyncio.to_thread(recovery.restore_jobs, self._ledger, self._max_attempts)

    async def resign(self, faulty: Collection[Job]) -> None:
        await self._in_turn(partial(self.hand_back_all, faulty))

    def hand_back_all(self, faulty: Collection[Job] = ()) -> None:
        try:
            for job in self._claimed():
                self._free(job, self._own, is_lost=job in faulty)
        except (LedgerError, OperationalError) as error:
            log.warning("claims are left to lapse", **describe_exception(error))

    def _free(self, job: Job, stranded: recovery.Stranded, *, is_lost: bool) -> None:
        free = recovery.interrupt if is_lost else recovery.hand_back
        try:
            free(self._ledger, job, stranded, self._max_attempts)
        except (LedgerError, RefusalError) as error:
            if is_outage(error):
                raise
            # One damaged document must not hold up the jobs behind it.
            log.error("extraction is stuck", **vars(job), **describe_exception(error))

    def _is_out_of_touch(self) -> bool:
        since = self._renewed_at
        return since is not None and time.monotonic() - since > protocol.LEASE_SECONDS / 2

    def _claimed(self) -> list[Job]:
        with read_transaction(self._ledger.database) as connection:
            return self._own(connection)

    def _own(self, connection: Connection) -> list[Job]:
        return queue_of(self._ledger).claimed_by(connection, self.id)

    async def _in_turn(self, step: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, step)
