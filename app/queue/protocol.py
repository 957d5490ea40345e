"""The queue: which extraction is next, and which worker has claimed it.

It only spreads work and saves doing it twice. An extraction has one outcome whatever the queue
says, and `recovery` fills an emptied queue again from the ledger.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from sqlalchemy import Connection

from ledger.format.events import ExtractionRequested

# A worker that has been silent this long is taken for dead. A live one renews well before.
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
    """It may be what killed its last workers, so it runs with nothing beside it."""


@dataclass(frozen=True)
class QueuePosition:
    """A job's place in line."""

    job: Job
    model: str | None
    priority: Priority

    @classmethod
    def of(cls, request: ExtractionRequested, *, suspect: bool = False) -> "QueuePosition":
        priority = Priority.SUSPECT if suspect else Priority.BULK if request.bulk else Priority.LIVE
        return cls(Job(request.document_id, request.extraction_id), request.model, priority)


class Queue(Protocol):
    """Each function is a step in its caller's transaction."""

    def add(self, connection: Connection, ticket: QueuePosition, worker: str | None) -> None:
        """Claimed from the start, if a worker stands ready for it."""

    def take(
        self, connection: Connection, worker: str, model: str, limit: int, *, suspects: bool
    ) -> list[Job]:
        """Claims suspects or else other jobs, by priority and then by age."""

    def renew(self, connection: Connection, worker: str) -> None: ...

    def put_back(self, connection: Connection, ticket: QueuePosition) -> None:
        """Ends a claim. The job keeps its age."""

    def remove(self, connection: Connection, extraction_id: str) -> None: ...

    def claimed_by(self, connection: Connection, worker: str) -> list[Job]: ...

    def abandoned(self, connection: Connection) -> list[Job]:
        """The jobs whose workers have been silent for a lease."""

    def has_suspect(self, connection: Connection, model: str) -> bool:
        """Whether one is waiting that this model could run."""

    def count(self, connection: Connection, at_least: Priority) -> int: ...

    def extraction_ids(self, connection: Connection) -> set[str]: ...
