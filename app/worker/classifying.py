"""Decides the kinds of the documents that wait for the model."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

import structlog
from sqlalchemy.exc import SQLAlchemyError

from app.intake.decision import Decision
from app.logs import describe_exception
from app.periodic import run_periodically, stay_awake
from app.queue import protocol, workers
from app.records.catalog import engines
from app.records.intake.classify import Classifier
from app.state.intake import unclassified
from app.state.subscription import EventSubscription
from inference.engine import Engine
from ledger.database.connections import write_transaction
from ledger.format.envelope import Envelope
from ledger.format.events import DocumentReinstated, KindRequested, PagesSplit
from onrecord.errors import OnrecordError

log = structlog.get_logger()

CHECK_SECONDS = 0.2
BATCH = 8
LEASE = "classifying:"


class ClassifyingLoop:
    """Of all the processes that run one, whichever holds the lease classifies."""

    def __init__(
        self, classifier: Classifier, engine: Callable[[], Engine], worker_id: str
    ) -> None:
        self._classifier = classifier
        self._ledger = classifier.ledger
        self._engine = engine
        self._worker_id = worker_id
        self._may_be_due = True

    @contextlib.asynccontextmanager
    async def running(self, subscription: EventSubscription) -> AsyncIterator[None]:
        with subscription.listening(self._on_event):
            async with run_periodically(self.classify_what_waits, CHECK_SECONDS):
                yield

    async def classify_what_waits(self) -> None:
        if not self._may_be_due:
            return
        self._may_be_due = False
        try:
            while ids := await asyncio.to_thread(unclassified, self._ledger, BATCH):
                self._may_be_due = True
                if not await self._hold_lease():
                    await asyncio.sleep(protocol.RENEW_SECONDS)
                    stay_awake()
                    return
                async with run_periodically(self._hold_lease, protocol.LEASE_SECONDS / 3):
                    await self._classify_all(ids)
        except Exception:
            self._may_be_due = True
            raise

    async def _classify_all(self, ids: list[str]) -> None:
        engine = await asyncio.to_thread(self._engine)
        tasks = [self._classifier.classify(engine, id_) for id_ in ids]
        for id_, error in zip(
            ids, await asyncio.gather(*tasks, return_exceptions=True), strict=True
        ):
            if isinstance(error, OnrecordError) and error.code in engines.SERVER_FAULTS:
                await engines.wait_for_server(engine)
            elif isinstance(error, OnrecordError | SQLAlchemyError | OSError | MemoryError):
                raise error
            elif isinstance(error, Exception):
                # A bug would recur on every retry, and hold up the documents behind this one.
                log.error("classifying crashed", document_id=id_, **describe_exception(error))
                decision = Decision(None, f"onrecord has a fault: {error!r}.", "rule")
                await asyncio.to_thread(self._classifier.record, id_, decision)

    async def _hold_lease(self) -> bool:
        def hold() -> bool:
            with write_transaction(self._ledger.database) as connection:
                return workers.hold(connection, LEASE, self._worker_id)

        return await asyncio.to_thread(hold)

    def _on_event(self, envelope: Envelope) -> None:
        self._may_be_due |= isinstance(
            envelope.event, KindRequested | PagesSplit | DocumentReinstated
        )
