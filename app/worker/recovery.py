"""Gets stranded work moving again, and ends what keeps killing its workers.

Nobody sees which document of a batch killed a worker, so each is charged with the attempt. One
that has been charged twice is a suspect, and from then on runs alone: the innocent finish, and only
the guilty use up their attempts.
"""

from collections.abc import Callable
from contextlib import suppress

import structlog
from sqlalchemy import Connection, select

from app.queue.backends import queue_of
from app.queue.protocol import Job, QueuePosition
from app.records.append import SYSTEM, retrying
from app.state.record import load_document
from ledger.database.connections import read_transaction, write_transaction
from ledger.format.contents import Note, pack
from ledger.format.events import Event, ExtractionFailed, ExtractionInterrupted
from ledger.format.parts import Part
from ledger.store.head import lock_head
from ledger.store.ledger import Ledger
from projections.document import fold_document
from projections.extraction import Extraction
from projections.runner import catch_up
from projections.tables import extractions

log = structlog.get_logger()

# Most crashes are no document's fault, and the batch that one interrupts should stay a batch.
SUSPECT_AFTER = 2
# Jobs are restored under the head lock, so only this many at a time.
RESTORE_BATCH = 100

Stranded = Callable[[Connection], list[Job]]


class _OvertakenError(Exception):
    """Another worker has dealt with the job meanwhile, or its own has woken up."""


@retrying
def interrupt(ledger: Ledger, job: Job, stranded: Stranded, max_attempts: int) -> None:
    """Puts a lost attempt on record, and the job back in line unless that was its last."""
    document, queue = load_document(ledger, job.document_id), queue_of(ledger)
    extraction = document.extractions[job.extraction_id]
    if extraction.status != "pending":
        hand_back(ledger, job, stranded, max_attempts)
        return
    num_lost = extraction.num_interruptions + 1
    is_last = num_lost >= max_attempts

    def move(connection: Connection) -> None:
        if job not in stranded(connection):
            raise _OvertakenError
        if is_last:
            queue.remove(connection, job.extraction_id)
        else:
            queue.put_back(connection, _ticket(extraction, num_lost, max_attempts))

    events: list[Event] = [ExtractionInterrupted(**vars(job))]
    parts: list[Part] = []
    if is_last:
        events.append(_giving_up(job, extraction, num_lost, parts))
    with suppress(_OvertakenError):
        ledger.append(events, actor=SYSTEM, parts=parts, unchanged=document.as_seen, also=move)
        log.warning("extraction interrupted", **vars(job), attempts=num_lost, failed=is_last)


def hand_back(ledger: Ledger, job: Job, stranded: Stranded, max_attempts: int) -> None:
    """Ends a claim at no cost in attempts."""
    extraction = load_document(ledger, job.document_id).extractions[job.extraction_id]
    queue = queue_of(ledger)
    with write_transaction(ledger.database) as connection:
        if extraction.status != "pending":
            queue.remove(connection, job.extraction_id)
        elif job in stranded(connection):
            ticket = _ticket(extraction, extraction.num_interruptions, max_attempts)
            queue.put_back(connection, ticket)


def restore_jobs(ledger: Ledger, max_attempts: int) -> None:
    """Enqueues whatever the ledger shows as pending and the queue lacks, as after a restore."""
    catch_up(ledger)
    queue, rows = queue_of(ledger), extractions.c
    pending = select(rows.document_id, rows.extraction_id).where(rows.status == "pending")
    with read_transaction(ledger.database) as connection:
        queued = queue.extraction_ids(connection)
        found = connection.execute(pending.order_by(rows.position))
        missing = [Job(*row) for row in found if row.extraction_id not in queued]
    for start in range(0, len(missing), RESTORE_BATCH):
        if tickets := _tickets(ledger, missing[start : start + RESTORE_BATCH], max_attempts):
            with write_transaction(ledger.database) as connection:
                lock_head(connection)  # Every worker does this, and each job must be added once.
                queued = queue.extraction_ids(connection)
                for ticket in tickets:
                    if ticket.job.extraction_id not in queued:
                        queue.add(connection, ticket, None)


def _tickets(ledger: Ledger, jobs: list[Job], max_attempts: int) -> list[QueuePosition]:
    """For those that are still pending by their events, which the tables only follow."""
    events = ledger.about_many({job.document_id for job in jobs})
    found = (
        document.extractions[job.extraction_id]
        for job in jobs
        if (document := fold_document(events[job.document_id]))
    )
    return [
        _ticket(extraction, extraction.num_interruptions, max_attempts)
        for extraction in found
        if extraction.status == "pending"
    ]


def _ticket(extraction: Extraction, num_lost: int, max_attempts: int) -> QueuePosition:
    return QueuePosition.of(extraction.request, suspect=_is_suspect(num_lost, max_attempts))


def _is_suspect(num_lost: int, max_attempts: int) -> bool:
    """However low the cap, the last attempt is made alone, unless it is also the first."""
    return num_lost >= min(SUSPECT_AFTER, max(1, max_attempts - 1))


def _giving_up(
    job: Job, extraction: Extraction, num_lost: int, parts: list[Part]
) -> ExtractionFailed:
    detail = (
        f"Attempt {num_lost} was interrupted, and ONRECORD_MAX_ATTEMPTS allows no more. "
        "See its worker's log and memory, then re-extract."
    )
    parts.append(said := pack(job.document_id, Note(text=detail)))
    return ExtractionFailed(
        **vars(job),
        attempt=extraction.answered_attempt(),
        code="too_many_attempts",
        detail=said.ref,
    )
