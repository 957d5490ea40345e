"""The PostgreSQL queue: Procrastinate's jobs and heartbeats, timed by the database's clock.

Its job manager runs inside the ledger's own transactions. Its worker loop is not used, because
that exits when the database restarts, stops its heartbeat while draining, and cannot isolate a job.
"""

import hashlib
from collections.abc import Collection, Coroutine
from datetime import UTC, datetime
from typing import Any, TypeVar

from procrastinate import jobs
from procrastinate.connector import BaseConnector
from procrastinate.manager import JobManager
from psycopg.types.json import Jsonb
from sqlalchemy import Connection, text

from app.queue import protocol
from app.queue.expiry import HORIZON_SECONDS
from app.queue.protocol import Job, Priority, QueuePosition, Route

T = TypeVar("T")

# A silent worker's row is deleted after this long. Its next heartbeat would recreate it.
PRUNE_WORKER_SECONDS = 3600
IMMEDIATELY = datetime.fromtimestamp(0, UTC)

_IS_JOB = "args ->> 'extraction_id' = :extraction_id"
_FIND = text(f"SELECT id FROM procrastinate_jobs WHERE {_IS_JOB} AND status = 'doing' FOR UPDATE")
_REMOVE = text(f"DELETE FROM procrastinate_jobs WHERE {_IS_JOB}")
_CLAIM = text("UPDATE procrastinate_jobs SET status = 'doing', worker_id = :worker WHERE id = :id")
# Procrastinate's own fetch takes one job at a time, and cannot be held to a priority.
_CLAIM_NEXT = text(
    "WITH next AS MATERIALIZED (SELECT id FROM procrastinate_jobs"
    " WHERE status = 'todo' AND priority = :priority AND queue_name = ANY (:queues)"
    " AND (NOT :only_short OR args ->> 'is_short' = 'true')"
    " ORDER BY id LIMIT :limit FOR UPDATE SKIP LOCKED)"
    " UPDATE procrastinate_jobs AS job SET status = 'doing', worker_id = :worker"
    " FROM next WHERE job.id = next.id RETURNING job.id, args"
)
_CLAIMED = text(
    "SELECT args FROM procrastinate_jobs WHERE status = 'doing' AND worker_id = :worker"
)
_HEARTBEAT = text(
    "INSERT INTO procrastinate_workers (id) OVERRIDING SYSTEM VALUE VALUES (:worker)"
    " ON CONFLICT (id) DO UPDATE SET last_heartbeat = now()"
)
_PRUNE_FUTURE = text(
    "DELETE FROM procrastinate_workers"
    f" WHERE last_heartbeat > clock_timestamp() + interval '{HORIZON_SECONDS} seconds'"
)
_HAS_SUSPECT = text(
    "SELECT EXISTS (SELECT FROM procrastinate_jobs"
    f" WHERE status = 'todo' AND priority = {Priority.SUSPECT:d} AND queue_name = ANY (:queues))"
)
_UNSERVED = text(
    "SELECT args FROM procrastinate_jobs"
    " WHERE status = 'todo' AND queue_name <> ALL (:queues) ORDER BY id"
)
_IS_UNCLAIMED = text(f"SELECT status = 'todo' FROM procrastinate_jobs WHERE {_IS_JOB}")
_COUNT = text("SELECT count(*) FROM procrastinate_jobs WHERE priority >= :priority")
_EXTRACTION_IDS = text("SELECT args ->> 'extraction_id' FROM procrastinate_jobs")


def add(connection: Connection, position: QueuePosition, worker: str | None) -> None:
    job = jobs.Job(
        task_name="extract",
        task_kwargs={**vars(position.job), "is_short": position.is_short},
        queue=_queue_name(position.route, position.priority is Priority.SUSPECT),
        priority=int(position.priority),
        lock=None,
        queueing_lock=None,
    )
    added = _manager(connection).defer_job(job)
    if worker is not None:
        renew(connection, worker)
        connection.execute(_CLAIM, {"id": added.id, "worker": _hash63(worker)})


def claim(
    connection: Connection,
    worker: str,
    routes: Collection[Route],
    priority: Priority,
    limit: int,
    only_short: bool = False,
) -> list[Job]:
    renew(connection, worker)
    queues = _queue_names(routes, priority is Priority.SUSPECT)
    wanted = {"queues": queues, "priority": int(priority), "limit": limit, "only_short": only_short}
    rows = connection.execute(_CLAIM_NEXT, {"worker": _hash63(worker), **wanted})
    return [_job(row.args) for row in sorted(rows, key=lambda row: row.id)]


def renew(connection: Connection, worker: str) -> None:
    connection.execute(_HEARTBEAT, {"worker": _hash63(worker)})


def requeue(connection: Connection, position: QueuePosition) -> None:
    if id_ := connection.scalar(_FIND, {"extraction_id": position.job.extraction_id}):
        queue = _queue_name(position.route, position.priority is Priority.SUSPECT)
        _manager(connection).retry_job_by_id(id_, IMMEDIATELY, int(position.priority), queue)


def remove(connection: Connection, extraction_id: str) -> None:
    connection.execute(_REMOVE, {"extraction_id": extraction_id})


def claimed_by(connection: Connection, worker: str) -> list[Job]:
    return [_job(args) for args in connection.scalars(_CLAIMED, {"worker": _hash63(worker)})]


def abandoned(connection: Connection) -> list[Job]:
    manager = _manager(connection)
    connection.execute(_PRUNE_FUTURE)
    _run_sync(manager.prune_stalled_workers(PRUNE_WORKER_SECONDS))
    stalled = _run_sync(manager.get_stalled_jobs(seconds_since_heartbeat=protocol.LEASE_SECONDS))
    return [_job(job.task_kwargs) for job in stalled]


def has_suspect(connection: Connection, routes: Collection[Route]) -> bool:
    return bool(connection.scalar(_HAS_SUSPECT, {"queues": _queue_names(routes, suspects=True)}))


def unserved(connection: Connection, routes: Collection[Route]) -> list[Job]:
    queues = _queue_names(routes, suspects=False) + _queue_names(routes, suspects=True)
    return [_job(args) for args in connection.scalars(_UNSERVED, {"queues": queues})]


def is_unclaimed(connection: Connection, extraction_id: str) -> bool:
    return bool(connection.scalar(_IS_UNCLAIMED, {"extraction_id": extraction_id}))


def count(connection: Connection, at_least: Priority) -> int:
    return int(connection.execute(_COUNT, {"priority": int(at_least)}).scalar_one())


def extraction_ids(connection: Connection) -> set[str]:
    return set(connection.scalars(_EXTRACTION_IDS))


def _queue_name(route: Route, suspects: bool) -> str:
    # PostgreSQL allows 63 bytes for the channel that announces a job, and a model may be a path.
    return f"{'suspect' if suspects else 'extract'}-{_hash63(route) if route else 'any'}"


def _queue_names(routes: Collection[Route], suspects: bool) -> list[str]:
    return [_queue_name(route, suspects) for route in routes]


def _hash63(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) >> 1


def _job(args: dict[str, Any]) -> Job:
    return Job(args["document_id"], args["extraction_id"])


def _manager(connection: Connection) -> JobManager:
    return JobManager(_Connector(connection))


def _run_sync(call: Coroutine[Any, Any, T]) -> T:
    """Runs one of the manager's async-only methods. With `_Connector`, none ever suspends."""
    try:
        call.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("Procrastinate waited for something other than its connector.")


class _Connector(BaseConnector):
    """Runs Procrastinate's queries on our connection, so that they raise our database errors."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get_sync_connector(self) -> BaseConnector:
        return self

    def execute_query_all(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        if "jobs" in arguments:
            arguments["jobs"] = [job._replace(args=Jsonb(job.args)) for job in arguments["jobs"]]
        return [dict(row) for row in self._connection.exec_driver_sql(query, arguments).mappings()]

    def execute_query(self, query: str, **arguments: Any) -> None:
        self.execute_query_all(query, **arguments)

    async def execute_query_all_async(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return self.execute_query_all(query, **arguments)

    async def execute_query_one_async(self, query: str, **arguments: Any) -> dict[str, Any]:
        return self.execute_query_all(query, **arguments)[0]
