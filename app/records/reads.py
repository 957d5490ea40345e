"""Records who was given which documents' content, and seals that record into the ledger."""

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal

import structlog
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from app.periodic import Activity, current_activity, run_periodically, stay_awake
from app.records.append import SYSTEM, retrying
from ledger.database.connections import read_transaction
from ledger.database.tables import reads
from ledger.format.envelope import timestamp
from ledger.format.events import READS, ReadsSealed
from ledger.store.ledger import Ledger
from ledger.store.reads import Read, append_reads, end_of_reads, last_seal
from onrecord.errors import LedgerError

log = structlog.get_logger()

# A server's reads share a commit, so that none waits for the disk. A crash loses this much.
FLUSH_SECONDS = 1
# So a busy server adds one event a minute, and an idle one none.
SEAL_AFTER = timedelta(minutes=1)
SEAL_CHECK_SECONDS = 10
# How many documents a row names at most, and how many may wait while the database refuses writes.
DOCUMENTS_PER_ROW = 1000
MAX_WAITING_DOCUMENTS = 1_000_000
LOST = "reads_lost"

Via = Literal["api", "console", "command"]


class ReadLog:
    """One process's reads, on their way to the database. Safe to share between threads."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._waiting: list[Read] = []
        self._num_documents = 0
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        self._activity: Activity | None = None

    def add(self, actor: str, via: Via, action: str, documents: Iterable[str]) -> None:
        ids, now = sorted(documents), timestamp(datetime.now(UTC))
        with self._lock:
            if self._num_documents >= MAX_WAITING_DOCUMENTS:
                # Reading goes on, and the record says from when it has a gap.
                if self._waiting and self._waiting[-1].action == LOST:
                    return
                self._waiting.append(Read(now, SYSTEM, via, LOST, ""))
                return
            if self._activity and not self._waiting:
                self._activity.note()
            self._num_documents += len(ids)
            for start in range(0, len(ids), DOCUMENTS_PER_ROW):
                some = " ".join(ids[start : start + DOCUMENTS_PER_ROW])
                self._waiting.append(Read(now, actor, via, action, some))

    def flush(self) -> bool:
        """Writes what waits. If the database takes no write, it waits on, and this is False."""
        with self._flushing:
            with self._lock:
                batch, num_documents = list(self._waiting), self._num_documents
            try:
                if batch:
                    append_reads(self._ledger.database, batch)
            except (DBAPIError, LedgerError):
                return False
            with self._lock:
                del self._waiting[: len(batch)]
                self._num_documents -= num_documents
            return True

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async def write_reads() -> None:
            if self._waiting and not await asyncio.to_thread(self.flush):
                log.error("reads are not yet recorded", waiting=len(self._waiting))
            if self._waiting:
                stay_awake()

        async def seal_reads() -> None:
            if not await asyncio.to_thread(seal_if_due, self._ledger) or self._waiting:
                stay_awake()

        self._activity = current_activity.get()
        try:
            async with (
                run_periodically(write_reads, FLUSH_SECONDS),
                run_periodically(seal_reads, SEAL_CHECK_SECONDS),
            ):
                yield
        finally:
            self._activity = None
            await write_reads()


@retrying
def seal(ledger: Ledger, *, actor: str = SYSTEM) -> int:
    """Seals every read so far, and returns their number."""
    with read_transaction(ledger.database) as connection:
        (position, sealed), (size, digest) = last_seal(connection), end_of_reads(connection)
    if size > sealed:
        event = ReadsSealed(size=size, hash=digest)
        ledger.append([event], actor=actor, unchanged={READS: position})
    return size


def seal_if_due(ledger: Ledger) -> bool:
    """Seals if an unsealed read is old enough. Returns whether all are sealed."""
    with read_transaction(ledger.database) as connection:
        _, sealed = last_seal(connection)
        oldest = connection.scalar(select(reads.c.time).where(reads.c.number == sealed))
    if oldest is None:
        return True
    now = datetime.now(UTC)
    # A time far in the future, from a fast clock, must not put the seal off.
    if is_due := not timestamp(now - SEAL_AFTER) < oldest < timestamp(now + SEAL_AFTER):
        seal(ledger)
    return is_due
