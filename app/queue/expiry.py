"""When a lease ends: that of a job, a worker, a shared task or a webhook's sender."""

import time

from sqlalchemy import ColumnElement, Connection, func, select

from ledger.database.connections import is_sqlite

# No lease is this long. One that ends later was taken under a fast clock, and has lapsed.
HORIZON_SECONDS = 60


def now_ms(connection: Connection) -> int:
    """The hosts of one PostgreSQL may have clocks that differ, so the database's is used."""
    if is_sqlite(connection):
        return time.time_ns() // 1_000_000
    seconds = connection.execute(select(func.extract("epoch", func.clock_timestamp())))
    return round(seconds.scalar_one() * 1000)


def expiry_ms(connection: Connection, seconds: float) -> int:
    return now_ms(connection) + round(seconds * 1000)


def has_lapsed(connection: Connection, expiry: ColumnElement[int]) -> ColumnElement[bool]:
    now = now_ms(connection)
    return (expiry <= now) | (expiry > now + HORIZON_SECONDS * 1000)
