"""The job queue's interface: which extraction is next, and which worker has claimed it.

The queue only distributes work. The ledger ensures one outcome for each extraction, and
`app.worker.recovery` refills an emptied queue from it.
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from sqlalchemy import Connection

from ledger.format.events import ExtractionRequested

# A worker that has not renewed its lease for this long is presumed dead.
LEASE_SECONDS = 15.0
RENEW_SECONDS = 2.0
# About two pages of text, which take a call or two. A worker keeps places for such uploads.
SHORT_CHARACTERS = 5000

Route = str | None
"""The models that a job needs, as one key. None is a job that any worker can run."""


def route_of(model: str | None, cascade_model: str | None) -> Route:
    return f"{model or ''}\n{cascade_model}" if cascade_model else model


def routes_for(model: str, cascade_models: Collection[str]) -> set[Route]:
    """The routes of every job that a worker with these models can run."""
    seconds = (None, model, *cascade_models)
    return {route_of(first, second) for first in (None, model) for second in seconds}


@dataclass(frozen=True)
class Job:
    document_id: str
    extraction_id: str


class Priority(IntEnum):
    """The numbers are stored with the jobs."""

    BULK = 0
    LIVE = 1
    SUSPECT = 2
    """A possible poison job: it may have killed its last workers, so it runs alone."""
    URGENT = 3


_STATED = {"low": Priority.BULK, "normal": Priority.LIVE, "high": Priority.URGENT}


@dataclass(frozen=True)
class QueuePosition:
    """A job with what places it in the queue: the models that it needs, and its priority."""

    job: Job
    route: Route
    priority: Priority
    is_short: bool = False

    @classmethod
    def of(cls, request: ExtractionRequested, *, suspect: bool = False) -> "QueuePosition":
        job = Job(request.document_id, request.extraction_id)
        priority = Priority.BULK if request.bulk else _STATED[request.priority]
        route = route_of(request.model, request.cascade_model)
        return cls(job, route, Priority.SUSPECT if suspect else priority)


class Queue(Protocol):
    """Every method runs in its caller's transaction."""

    def add(self, connection: Connection, position: QueuePosition, worker: str | None) -> None:
        """Enqueues a job, already claimed by `worker` if one is given."""

    def claim(
        self,
        connection: Connection,
        worker: str,
        routes: Collection[Route],
        priority: Priority,
        limit: int,
        only_short: bool = False,
    ) -> list[Job]:
        """Claims the oldest jobs of one priority."""

    def renew(self, connection: Connection, worker: str) -> None: ...

    def requeue(self, connection: Connection, position: QueuePosition) -> None:
        """Releases a claimed job, which keeps its age and whether it is short."""

    def remove(self, connection: Connection, extraction_id: str) -> None: ...

    def claimed_by(self, connection: Connection, worker: str) -> list[Job]: ...

    def abandoned(self, connection: Connection) -> list[Job]:
        """Lists the claimed jobs whose leases have expired."""

    def has_suspect(self, connection: Connection, routes: Collection[Route]) -> bool:
        """Returns whether a suspect job is waiting on one of the routes."""

    def unserved(self, connection: Connection, routes: Collection[Route]) -> list[Job]:
        """Lists the jobs that are waiting on any other route, oldest first."""

    def is_unclaimed(self, connection: Connection, extraction_id: str) -> bool: ...

    def count(self, connection: Connection, at_least: Priority) -> int: ...

    def extraction_ids(self, connection: Connection) -> set[str]: ...
