"""The routes that live workers serve, kept as leases in the `cursors` table."""

import time
from collections.abc import Collection

from sqlalchemy import Connection, func, select, text

from app.queue import protocol
from app.queue.protocol import Route
from ledger.database.connections import is_sqlite
from ledger.database.tables import cursors

# No webhook destination's name has a colon.
PREFIX = "worker:"

_ANNOUNCE = text(
    "INSERT INTO cursors (name, position, holder, held_until_ms)"
    " VALUES (:name, -1, :worker, :until)"
    " ON CONFLICT (name) DO UPDATE SET holder = :worker, held_until_ms = :until"
)
_HOLD = text(
    f"{_ANNOUNCE.text} WHERE cursors.holder = :worker OR cursors.held_until_ms <= :now"
    " RETURNING name"
)


def announce(connection: Connection, worker: str, routes: Collection[Route]) -> None:
    """Marks the routes as served for one lease. The workers of a route share its row."""
    until = _now_ms(connection) + round(protocol.LEASE_SECONDS * 1000)
    # Sorted, so that two workers lock their common rows in the same order.
    names = sorted(PREFIX + (route or "") for route in routes)
    connection.execute(_ANNOUNCE, [{"name": n, "worker": worker, "until": until} for n in names])


def hold(connection: Connection, name: str, worker: str) -> bool:
    """Takes or renews the lease on a task that one worker does for all. False if another has it."""
    now = _now_ms(connection)
    until = now + round(protocol.LEASE_SECONDS * 1000)
    lease = {"name": name, "worker": worker, "now": now, "until": until}
    return connection.scalar(_HOLD, lease) is not None


def served_routes(connection: Connection) -> set[Route]:
    is_live = cursors.c.name.startswith(PREFIX) & (cursors.c.held_until_ms > _now_ms(connection))
    names = connection.scalars(select(cursors.c.name).where(is_live))
    return {name.removeprefix(PREFIX) or None for name in names}


def _now_ms(connection: Connection) -> int:
    """Workers on PostgreSQL may be on hosts whose clocks differ, so the database's is used."""
    if is_sqlite(connection.engine):
        return round(time.time() * 1000)
    return round(connection.execute(select(func.extract("epoch", func.now()))).scalar_one() * 1000)
