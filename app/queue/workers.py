"""Workers' leases on the routes that they serve, and on tasks that one does for all."""

from collections.abc import Collection

from sqlalchemy import Connection, select, text

from app.queue import protocol
from app.queue.expiry import expiry_ms, has_lapsed
from app.queue.protocol import Route
from ledger.database.tables import leases

ROUTE_PREFIX = "route:"

_TAKE = text(
    "INSERT INTO leases (name, holder, held_until_ms) VALUES (:name, :worker, :until)"
    " ON CONFLICT (name) DO UPDATE SET holder = :worker, held_until_ms = :until"
)
_TAKE_IF_FREE = text(f"{_TAKE.text} WHERE leases.holder = :worker RETURNING name")


def announce(connection: Connection, worker: str, routes: Collection[Route]) -> None:
    """Marks the routes as served for one lease. The workers of a route share its row."""
    until = expiry_ms(connection, protocol.LEASE_SECONDS)
    # Sorted, so that two workers lock their common rows in the same order.
    names = sorted(ROUTE_PREFIX + (route or "") for route in routes)
    connection.execute(_TAKE, [{"name": n, "worker": worker, "until": until} for n in names])


def hold(connection: Connection, name: str, worker: str) -> bool:
    """Takes or renews the lease on a task that one worker does for all. False if another has it."""
    is_over = has_lapsed(connection, leases.c.held_until_ms)
    connection.execute(leases.delete().where(leases.c.name == name, is_over))
    lease = {"name": name, "worker": worker, "until": expiry_ms(connection, protocol.LEASE_SECONDS)}
    return connection.scalar(_TAKE_IF_FREE, lease) is not None


def served_routes(connection: Connection) -> set[Route]:
    is_live = ~has_lapsed(connection, leases.c.held_until_ms)
    query = select(leases.c.name).where(leases.c.name.startswith(ROUTE_PREFIX), is_live)
    return {name.removeprefix(ROUTE_PREFIX) or None for name in connection.scalars(query)}
