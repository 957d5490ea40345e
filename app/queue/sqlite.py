"""The SQLite queue: a table of jobs with leases. All workers share one host, and so one clock."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, column, func, select, table

from app.queue import protocol
from app.queue.expiry import expiry_ms, has_lapsed
from app.queue.protocol import Job, Priority, QueuePosition, Route

_PLACE = ("id", "extraction_id", "document_id", "model", "priority", "is_short")
jobs = table("jobs", *map(column, (*_PLACE, "worker", "expires_ms")))

_JOBS = select(jobs.c.document_id, jobs.c.extraction_id)
_WAITING = _JOBS.where(jobs.c.worker.is_(None)).order_by(jobs.c.id)


def add(connection: Connection, position: QueuePosition, worker: str | None) -> None:
    row = {**vars(position.job), "model": position.route, "priority": int(position.priority)}
    row["is_short"] = position.is_short
    connection.execute(jobs.insert(), row | _lease(connection, worker))


def claim(
    connection: Connection,
    worker: str,
    routes: Collection[Route],
    priority: Priority,
    limit: int,
    only_short: bool = False,
) -> list[Job]:
    query = _waiting(routes, priority).limit(limit)
    if claimed := _find(connection, query.where(jobs.c.is_short) if only_short else query):
        is_claimed = jobs.c.extraction_id.in_([job.extraction_id for job in claimed])
        connection.execute(jobs.update().where(is_claimed).values(_lease(connection, worker)))
    return claimed


def renew(connection: Connection, worker: str) -> None:
    lease = _lease(connection, worker)
    connection.execute(jobs.update().where(jobs.c.worker == worker).values(lease))


def requeue(connection: Connection, position: QueuePosition) -> None:
    job = jobs.update().where(jobs.c.extraction_id == position.job.extraction_id)
    connection.execute(job.values(priority=int(position.priority), **_lease(connection, None)))


def remove(connection: Connection, extraction_id: str) -> None:
    connection.execute(jobs.delete().where(jobs.c.extraction_id == extraction_id))


def claimed_by(connection: Connection, worker: str) -> list[Job]:
    return _find(connection, _JOBS.where(jobs.c.worker == worker))


def abandoned(connection: Connection) -> list[Job]:
    return _find(connection, _JOBS.where(has_lapsed(connection, jobs.c.expires_ms)))


def has_suspect(connection: Connection, routes: Collection[Route]) -> bool:
    return bool(_find(connection, _waiting(routes, Priority.SUSPECT).limit(1)))


def unserved(connection: Connection, routes: Collection[Route]) -> list[Job]:
    return _find(connection, _WAITING.where(~_is_on(routes)))


def is_unclaimed(connection: Connection, extraction_id: str) -> bool:
    query = _WAITING.where(jobs.c.extraction_id == extraction_id)
    return connection.execute(query).first() is not None


def count(connection: Connection, at_least: Priority) -> int:
    query = select(func.count()).where(jobs.c.priority >= int(at_least))
    return connection.execute(query).scalar_one()


def extraction_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(jobs.c.extraction_id)))


def _waiting(routes: Collection[Route], priority: Priority) -> Select[Any]:
    return _WAITING.where(jobs.c.priority == int(priority), _is_on(routes))


def _is_on(routes: Collection[Route]) -> ColumnElement[bool]:
    return func.coalesce(jobs.c.model, "").in_([route or "" for route in routes])


def _find(connection: Connection, query: Select[Any]) -> list[Job]:
    return [Job(row.document_id, row.extraction_id) for row in connection.execute(query)]


def _lease(connection: Connection, worker: str | None) -> dict[str, str | int | None]:
    expires_ms = expiry_ms(connection, protocol.LEASE_SECONDS) if worker else None
    return {"worker": worker, "expires_ms": expires_ms}
