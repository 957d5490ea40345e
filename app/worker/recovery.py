"""Requeues the jobs of dead workers, and fails poison jobs.

Nobody can tell which job in a batch killed a worker, so every job loses an attempt. After two
lost attempts a job is a suspect and runs alone, so that only a poison job uses up its attempts.
"""

from collections.abc import Callable
from contextlib import suppress

import structlog
from sqlalchemy import Connection, select

from app.queue.backends import queue_of
from app.queue.protocol import Job, QueuePosition
from app.records.append import SYSTEM, retrying
from app.records.documents.conclude import finish_job
from app.state.record import load_document, load_record
from ledger.database.connections import read_transaction, write_transaction
from ledger.format.contents import Note, pack
from ledger.format.events import Event, ExtractionFailed, ExtractionInterrupted
from ledger.format.parts import Part
from ledger.store.head import lock_head
from ledger.store.ledger import Ledger
from projections.folds.document import fold_document
from projections.folds.extraction import Extraction
from projections.runner import catch_up
from projections.tables import extractions

log = structlog.get_logger()

# Most crashes are no document's fault, so jobs that were interrupted once are still batched.
SUSPECT_AFTER = 2
# Jobs are restored under the head lock, so only this many at a time.
RESTORE_BATCH = 100

StrandedJobs = Callable[[Connection], list[Job]]


class _NoLongerStrandedError(Exception):
    """Another worker has recovered the job meanwhile, or its own worker has renewed the lease."""


@retrying
def interrupt(ledger: Ledger, job: Job, stranded: StrandedJobs, max_attempts: int) -> None:
    """Records a lost attempt. Requeues the job, or fails it if that was its last attempt."""
    document, queue = load_document(ledger, job.document_id), queue_of(ledger)
    extraction = document.extractions[job.extraction_id]
    if extraction.status != "pending":
        release(ledger, job, stranded, max_attempts)
        return
    num_lost = extraction.num_interruptions + 1
    is_last = num_lost >= max_attempts

    def update_queue(connection: Connection) -> None:
        if job not in stranded(connection):
            raise _NoLongerStrandedError
        if is_last:
            queue.remove(connection, job.extraction_id)
        else:
            queue.requeue(connection, _queue_position(extraction, num_lost, max_attempts))

    events: list[Event] = [ExtractionInterrupted(**vars(job))]
    parts: list[Part] = []
    if is_last:
        events.append(_too_many_attempts(job, extraction, num_lost, parts))
    with suppress(_NoLongerStrandedError):
        unchanged = document.expected_version
        ledger.append(events, actor=SYSTEM, parts=parts, unchanged=unchanged, also=update_queue)
        log.warning("extraction interrupted", **vars(job), attempts=num_lost, failed=is_last)


def release(ledger: Ledger, job: Job, stranded: StrandedJobs, max_attempts: int) -> None:
    """Requeues a claimed job without counting an attempt."""
    extraction = load_document(ledger, job.document_id).extractions[job.extraction_id]
    if extraction.status != "pending":
        finish_job(ledger, load_record(ledger, job.document_id), job)
        return
    with write_transaction(ledger.database) as connection:
        if job in stranded(connection):
            position = _queue_position(extraction, extraction.num_interruptions, max_attempts)
            queue_of(ledger).requeue(connection, position)


def restore_jobs(ledger: Ledger, max_attempts: int) -> None:
    """Enqueues the pending extractions that the queue lacks, as it does after a restore."""
    catch_up(ledger)
    queue, rows = queue_of(ledger), extractions.c
    pending = select(rows.document_id, rows.extraction_id).where(rows.status == "pending")
    with read_transaction(ledger.database) as connection:
        queued = queue.extraction_ids(connection)
        found = connection.execute(pending.order_by(rows.position))
        missing = [Job(*row) for row in found if row.extraction_id not in queued]
    for start in range(0, len(missing), RESTORE_BATCH):
        if positions := _pending_positions(
            ledger, missing[start : start + RESTORE_BATCH], max_attempts
        ):
            with write_transaction(ledger.database) as connection:
                lock_head(connection)  # Every worker does this, and each job must be added once.
                queued = queue.extraction_ids(connection)
                for position in positions:
                    if position.job.extraction_id not in queued:
                        queue.add(connection, position, None)


def _pending_positions(ledger: Ledger, jobs: list[Job], max_attempts: int) -> list[QueuePosition]:
    """Keeps the jobs that are still pending by their events, since the tables can lag."""
    events = ledger.about_many({job.document_id for job in jobs})
    found = (
        document.extractions[job.extraction_id]
        for job in jobs
        if (document := fold_document(events[job.document_id]))
    )
    return [
        _queue_position(extraction, extraction.num_interruptions, max_attempts)
        for extraction in found
        if extraction.status == "pending"
    ]


def _queue_position(extraction: Extraction, num_lost: int, max_attempts: int) -> QueuePosition:
    # However low the cap, the last attempt runs alone, unless it is also the first.
    is_suspect = num_lost >= min(SUSPECT_AFTER, max(1, max_attempts - 1))
    return QueuePosition.of(extraction.request, suspect=is_suspect)


def _too_many_attempts(
    job: Job, extraction: Extraction, num_lost: int, parts: list[Part]
) -> ExtractionFailed:
    detail = (
        f"Attempt {num_lost} was interrupted, and ONRECORD_MAX_ATTEMPTS allows no more. "
        "See its worker's log and memory, then re-extract."
    )
    parts.append(detail_part := pack(job.document_id, Note(text=detail)))
    return ExtractionFailed(
        **vars(job),
        attempt=extraction.answered_attempt(),
        code="too_many_attempts",
        detail=detail_part.ref,
    )
