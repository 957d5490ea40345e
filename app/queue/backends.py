"""Chooses the queue that suits the ledger's database."""

from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from app.queue.protocol import Job, Queue
from ledger.database.connections import is_sqlite
from ledger.store.ledger import Ledger


def queue_of(ledger: Ledger) -> Queue:
    if is_sqlite(ledger.database):
        from app.queue import sqlite

        return sqlite
    from app.queue import postgres

    return postgres


def job_remover(ledger: Ledger, job: Job) -> Callable[[Connection], None]:
    """For the append of an outcome, so that no finished job is ever left behind."""
    return partial(queue_of(ledger).remove, extraction_id=job.extraction_id)
