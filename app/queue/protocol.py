"""The job queue's interface: which extraction is next, and which worker has claimed it.

The queue only distributes work. The ledger ensures one outcome for each extraction, and
`app.worker.recovery` refills an emptied queue from it.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from sqlalchemy import Connection

from ledger.format.events import ExtractionRequested

# A worker that has not renewed its lease for this long is presumed dead.
LEASE_SECONDS = 15.0
RENEW_SECONDS = 2.0


@dataclass(frozen=True)
class Job:
    document_id: str
    extraction_id: str


class Priority(IntEnum):
    BULK = 0
    LIVE = 1
    SUSPECT = 2
    """A possible poison job: it may have killed its last workers, so it runs alone."""


@dataclass(frozen=True)
class QueuePosition:
    """A job with what places it in the queue: the model that it needs, and its priority."""

    job: Job
    model: str | None
    priority: Priority

    @classmethod
    def of(cls, request: ExtractionRequested, *, suspect: bool = False) -> "QueuePosition":
        priority = Priority.SUSPECT if suspect else Priority.BULK if request.bulk else Priority.LIVE
        return cls(Job(request.document_id, request.extraction_id), request.model, priority)


class Queue(Protocol):
    """Every method runs in its caller's transaction."""

    def add(self, connection: Connection, position: QueuePosition, worker: str | None) -> None:
        """Enqueues a job, already claimed by `worker` if one is given."""

    def claim(
        self, connection: Connection, worker: str, model: str, limit: int, *, suspects: bool
    ) -> list[Job]:
        """Claims either suspect jobs or ordinary ones, by priority and then by age."""

    def renew(self, connection: Connection, worker: str) -> None: ...

    def requeue(self, connection: Connection, position: QueuePosition) -> None:
        """Releases a claimed job, which keeps its age."""

    def remove(self, connection: Connection, extraction_id: str) -> None: ...

    def claimed_by(self, connection: Connection, worker: str) -> list[Job]: ...

    def abandoned(self, connection: Connection) -> list[Job]:
        """Lists the claimed jobs whose leases have expired."""

    def has_suspect(self, connection: Connection, model: str) -> bool:
        """Returns whether a suspect job that this model could run is waiting."""

    def count(self, connection: Connection, at_least: Priority) -> int: ...

    def extraction_ids(self, connection: Connection) -> set[str]: ...
