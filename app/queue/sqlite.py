"""The SQLite queue: a table of jobs with leases. All workers share one host, and so one clock."""

import time

from sqlalchemy import ColumnElement, Connection, column, func, or_, select, table

from app.queue import protocol
from app.queue.protocol import Job, Priority, QueuePosition

_COLUMNS = ("id", "extraction_id", "document_id", "model", "priority", "worker", "expires_ms")
jobs = table("jobs", *map(column, _COLUMNS))

_JOBS = select(jobs.c.document_id, jobs.c.extraction_id)
_QUEUE_ORDER = _JOBS.order_by(jobs.c.priority.desc(), jobs.c.id)


def add(connection: Connection, position: QueuePosition, worker: str | None) -> None:
    row = {**vars(position.job), "model": position.model, "priority": int(position.priority)}
    connection.execute(jobs.insert(), row | _lease(worker))


def claim(
    connection: Connection, worker: str, model: str, limit: int, *, suspects: bool
) -> list[Job]:
    claimed = _waiting(connection, model, limit, suspects)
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


def has_suspect(connection: Connection, model: str) -> bool:
    return bool(_waiting(connection, model, 1, suspects=True))


def count(connection: Connection, at_least: Priority) -> int:
    query = select(func.count()).where(jobs.c.priority >= int(at_least))
    return connection.execute(query).scalar_one()


def extraction_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(select(jobs.c.extraction_id)))


def _waiting(connection: Connection, model: str, limit: int, suspects: bool) -> list[Job]:
    priority, suspect = jobs.c.priority, int(Priority.SUSPECT)
    query = _QUEUE_ORDER.limit(limit).where(
        jobs.c.worker.is_(None),
        priority == suspect if suspects else priority < suspect,
        or_(jobs.c.model.is_(None), jobs.c.model == model),
    )
    return [Job(*row) for row in connection.execute(query)]


def _find(connection: Connection, condition: ColumnElement[bool]) -> list[Job]:
    return [Job(*row) for row in connection.execute(_JOBS.where(condition))]


def _lease(worker: str | None) -> dict[str, str | int | None]:
    expires_ms = _now_ms() + int(protocol.LEASE_SECONDS * 1000) if worker else None
    return {"worker": worker, "expires_ms": expires_ms}


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
