"""Selects the queue back end for the ledger's database."""

from app.queue.protocol import Queue
from ledger.database.connections import is_sqlite
from ledger.store.ledger import Ledger


def queue_of(ledger: Ledger) -> Queue:
    if is_sqlite(ledger.database):
        from app.queue import sqlite

        return sqlite
    from app.queue import postgres

    return postgres
