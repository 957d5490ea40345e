"""Brings the projection tables up to date. It runs after appends, never inside one."""

from sqlalchemy import Connection, bindparam, delete, select, update

from ledger.database.connections import write_transaction
from ledger.database.statements import Statement
from ledger.store.ledger import Ledger
from projections.rows import project
from projections.tables import PROJECTED, progress
from projections.writes import delete_rows, insert_rows

# Small enough that a batch holds SQLite's one write lock for milliseconds.
BATCH_EVENTS = 1000

_POSITION = Statement(select(progress.c.position))
_ADVANCE = update(progress).where(progress.c.position == bindparam("done"))


def catch_up(ledger: Ledger) -> int:
    """Projects every event appended before the call, and returns the position reached."""
    done, head = projected_position(ledger), ledger.size() - 1
    while done != head:
        # Tables that are ahead of the ledger were made from other events: start again.
        through = min(head, done + BATCH_EVENTS) if done < head else -1
        subjects = ledger.subjects_between(done, through)
        rows = project(ledger, subjects, through, strict=False)
        with write_transaction(ledger.database) as connection:
            # Folding happens outside the transaction, so another process may have finished
            # first. Its rows may be newer, and even follow an erasure, so ours are then dropped.
            if advance(connection, done, through):
                for table in PROJECTED if through < 0 else ():
                    connection.execute(delete(table))
                delete_rows(connection, subjects)
                insert_rows(connection, rows)
        done = projected_position(ledger)
        if done > head:
            head = min(done, ledger.size() - 1)
    return done


def advance(connection: Connection, done: int, through: int) -> bool:
    """Moves the projected position from `done` to `through`. False if it has moved already."""
    return bool(connection.execute(_ADVANCE, {"done": done, "position": through}).rowcount)


def projected_position(ledger: Ledger) -> int:
    [(position,)] = _POSITION.fetch(ledger.database)
    return int(position)
