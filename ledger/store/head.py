"""The head row, which records the end of the ledger. Its lock serializes appends."""

from typing import NamedTuple

from sqlalchemy import Connection, Engine, select

from ledger.database.statements import Statement
from ledger.database.tables import head
from onrecord.errors import Code, LedgerError


class Head(NamedTuple):
    size: int
    hash: str
    """The leaf hash of the last envelope, and so the next one's `previous`."""
    time: str


_HEAD = select(head.c.size, head.c.hash, head.c.time)
_READ = Statement(_HEAD)
_LOCK = Statement(_HEAD.with_for_update())


def fetch_head(engine: Engine) -> Head:
    return _parse_head(_READ.fetch(engine))


def read_head(connection: Connection) -> Head:
    return _parse_head(_READ.run(connection, {}))


def lock_head(connection: Connection) -> Head:
    """Blocks all other appends until this write transaction ends.

    Positions from a sequence would not do. A transaction that drew 7 could commit after the one
    that drew 8, and a reader who had seen 8 would never look back; one that rolled back would leave
    a gap. Under this lock, positions are drawn in commit order and only by those who commit.
    SQLite has no row locks: there, BEGIN IMMEDIATE has locked the whole file.
    """
    return _parse_head(_LOCK.run(connection, {}))


def _parse_head(rows: list[object]) -> Head:
    match rows:
        case [(int(size), str(digest), str(time))] if size >= 0:
            return Head(size, digest, time)
    raise LedgerError(
        Code.DAMAGED, "The ledger's head row is missing or malformed. Restore a backup."
    )
