"""Trains extractors unasked, as reviews come in and documents go."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

import structlog
from sqlalchemy import func, select

from app.periodic import run_periodically, stay_awake
from app.queue import protocol, workers
from app.records.append import SYSTEM
from app.records.training.train import Trainer
from app.state.learning.heads import gone_documents, lineage_of
from app.state.subscription import EventSubscription
from inference.errors import InferenceError
from inference.runtime.fairness import Flow, current_flow
from ledger.database.connections import read_transaction, write_transaction
from ledger.format import events as e
from ledger.format.contents import Contents
from ledger.format.envelope import Envelope
from ledger.store.ledger import Ledger
from onrecord.errors import RefusalError
from projections.folds.catalog import ExtractorVersion, fold_extractors
from projections.folds.heads import KnownHead, fold_heads
from projections.runner import catch_up
from projections.tables import precedents

log = structlog.get_logger()

# Reviews come in bursts, and one fit serves all of a burst.
CHECK_SECONDS = 3.0
# After a failure that only the operator can mend, such as a model that cannot be downloaded.
RETRY_SECONDS = 600.0
MIN_REVIEWS = 5
# Refitting for each tenth more reviews keeps the total cost in proportion to the last fit's.
GROWTH = 10
LEASE = "training:"

TRIGGERS = (
    e.ConclusionReviewed,
    e.ApprovalRevoked,
    e.DocumentErased,
    e.DocumentWithdrawn,
    e.DocumentReinstated,
    e.ExtractorEvent,
)


class TrainingLoop:
    """Of all the processes that run one, whichever holds the lease trains."""

    def __init__(self, trainer: Trainer, worker_id: str) -> None:
        self._trainer = trainer
        self._ledger = trainer.ledger
        self._worker_id = worker_id
        self._may_be_due = True
        self._retry_at = 0.0

    @contextlib.asynccontextmanager
    async def running(self, subscription: EventSubscription) -> AsyncIterator[None]:
        with subscription.listening(self._on_event):
            async with run_periodically(self.train_what_is_due, CHECK_SECONDS):
                yield

    async def train_what_is_due(self) -> None:
        if not self._may_be_due or time.monotonic() < self._retry_at:
            return
        self._may_be_due = False
        try:
            if not await asyncio.to_thread(due_versions, self._ledger):
                return
            if not await self._hold_lease():
                self._may_be_due = True
                stay_awake()
                return
            current_flow.set(Flow(protocol.Priority.BULK))
            async with run_periodically(self._hold_lease, protocol.LEASE_SECONDS / 3):
                for version in await asyncio.to_thread(due_versions, self._ledger):
                    await self._train(version)
        except Exception:
            self._postpone(protocol.LEASE_SECONDS)
            raise

    async def _train(self, version: ExtractorVersion) -> None:
        try:
            done = await self._trainer.train(version, actor=SYSTEM)
        except (InferenceError, RefusalError) as error:
            log.warning("not trained", extractor=version.id, error=error.code, detail=error.detail)
            self._postpone(RETRY_SECONDS)
            return
        if done.head and done.changed:
            log.info("trained", extractor=version.id, head=done.head.head_id, used=done.head.fields)
        if done.thresholds and (unanswered := len(done.thresholds.unanswered)):
            advice = f"Run `onrecord train --extractor {version.id}`, which answers them first."
            log.warning("reviews do not count", documents=unanswered, detail=advice)

    def _postpone(self, seconds: float) -> None:
        self._may_be_due, self._retry_at = True, time.monotonic() + seconds

    async def _hold_lease(self) -> bool:
        def hold() -> bool:
            with write_transaction(self._ledger.database) as connection:
                return workers.hold(connection, LEASE, self._worker_id)

        return await asyncio.to_thread(hold)

    def _on_event(self, envelope: Envelope) -> None:
        self._may_be_due |= isinstance(envelope.event, TRIGGERS)


def due_versions(ledger: Ledger) -> list[ExtractorVersion]:
    """Any version whose head has lost a document, and the live ones with enough new reviews."""
    due, versions = {v.id: v for v in lost_versions(ledger)}, _with_newest_heads(ledger)
    live = {v.name: (v, head) for v, head in versions if not v.candidate}
    catch_up(ledger)
    due |= {v.id: v for v, head in live.values() if _has_new_reviews(ledger, v, head)}
    return list(due.values())


def lost_versions(ledger: Ledger) -> list[ExtractorVersion]:
    """The versions whose head learned from a document that is gone, or lost its approval."""
    contents = Contents(ledger.parts)
    return [
        version
        for version, head in _with_newest_heads(ledger)
        if head and not head.retired and gone_documents(ledger, head, contents)
    ]


def _with_newest_heads(ledger: Ledger) -> list[tuple[ExtractorVersion, KnownHead | None]]:
    heads = fold_heads(ledger.about(e.HEADS)).values()
    newest = {head.extractor_version: head for head in heads}
    versions = fold_extractors(ledger.about(e.EXTRACTORS)).values()
    return [(version, newest.get(version.id)) for version in versions if not version.retired]


def _has_new_reviews(ledger: Ledger, version: ExtractorVersion, head: KnownHead | None) -> bool:
    learned = lineage_of(head, Contents(ledger.parts)).documents if head else ()
    last = max((each.revision for each in learned), default=-1)
    new = precedents.c.extractor == version.name, precedents.c.position > last
    with read_transaction(ledger.database) as connection:
        count = connection.execute(select(func.count()).where(*new)).scalar_one()
    return count >= (max(1, len(learned) // GROWTH) if head else MIN_REVIEWS)
