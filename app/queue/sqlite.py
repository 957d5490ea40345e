"""The SQLite queue: a table of jobs with leases. All workers share one host, and so one clock."""

import time
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, column, func, select, table

from app.queue import protocol
from app.queue.protocol import Job, Priority, QueuePosition, Route

_COLUMNS = ("id", "extraction_id", "document_id", "model", "priority", "worker", "expires_ms")
jobs = table("jobs", *map(column, _COLUMNS))

_JOBS = select(jobs.c.document_id, jobs.c.extraction_id)
_WAITING = _JOBS.where(jobs.c.worker.is_(None)).order_by(jobs.c.id)


def add(connection: Connection, position: QueuePosition, worker: str | None) -> None:
    row = {**vars(position.job), "model": position.route, "priority": int(position.priority)}
    connection.execute(jobs.insert(), row | _lease(worker))


def claim(
    connection: Connection, worker: str, routes: Collection[Route], priority: Priority, limit: int
) -> list[Job]:
    if claimed := _waiting(connection, routes, priority, limit):
        is_claimed = jobs.c.extraction_id.in_([job.extraction_id for job in claimed])
        connection.execute(jobs.update().where(is_claimed).values(_lease(worker)))
    return claimed


def renew(connection: Connection, worker: str) -> None:
    connection.execute(jobs.update().where(jobs.c.worker == worker).values(_lease(worker)))


def requeue(connection: Connection, position: QueuePosition) -> None:
    job = jobs.update().where(jobs.c.extraction_id == position.job.extraction_id)
    connection.execute(job.values(priority=int(position.priority), **_lease(None)))


def remove(connection: Connection, extraction_id: str) -> None:
    connection.execute(jobs.delete().where(jobs.c.extraction_id == extraction_id))


def claimed_by(connection: Connection, worker: str) -> list[Job]:
    return _find(connection, jobs.c.worker == worker)


def abandoned(connection: Connection) -> list[Job]:
    return _find(connection, jobs.c.expires_ms <= _now_ms())


def has_suspect(connection: Connection, routes: Collection[Route]) -> bool:
    return bool(_waiting(connection, routes, Priority.SUSPECT, 1))


def unserved(connection: Connection, routes: Collection[Route]) -> list[Job]:
    return [Job(*row) for row in connection.execute(_WAITING.where(~_is_on(routes)))]


def is_unclaimed(connection: Connection, extraction_id: str) -> bool:
    query = _WAITING.where(jobs.c.extraction_id == extraction_id)
    return connection.execute(query).first() is not None


def count(connection: Connection, at_least: Priority) -> int:
    query = select(func.count()).where(jobs.c.priority >= int(at_least))
    return connection.execute(query).scalar_one()


def extraction_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(jobs.c.extraction_id)))


def _waiting(
    connection: Connection, routes: Collection[Route], priority: Priority, limit: int
) -> list[Job]:
    query = _WAITING.where(jobs.c.priority == int(priority), _is_on(routes)).limit(limit)
    return [Job(*row) for row in connection.execute(query)]


def _is_on(routes: Collection[Route]) -> ColumnElement[bool]:
    return func.coalesce(jobs.c.model, "").in_([route or "" for route in routes])


def _find(connection: Connection, condition: ColumnElement[bool]) -> list[Job]:
    return [Job(*row) for row in connection.execute(_JOBS.where(condition))]


def _lease(worker: str | None) -> dict[str, str | int | None]:
    expires_ms = _now_ms() + int(protocol.LEASE_SECONDS * 1000) if worker else None
    return {"worker": worker, "expires_ms": expires_ms}


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
