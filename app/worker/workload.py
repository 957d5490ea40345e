"""What the workers of one process share. There is one worker for each workspace."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Protocol

# One place for a short upload, and one for any other.
MIN_SHARE = 2


class Member(Protocol):
    @property
    def is_busy(self) -> bool:
        """Whether it has jobs, or is in the middle of claiming some."""

    def release_jobs(self) -> None: ...


class Workload:
    def __init__(self, max_batch: int) -> None:
        # Twice the batch, so that a request is ready whenever a slot frees up.
        self.capacity = 2 * max_batch
        self._members: set[Member] = set()
        self.is_stopping = False
        self.reserved_by: Member | None = None
        """The worker with a suspect job, which has to run alone. No other claims meanwhile."""

    @contextlib.contextmanager
    def joining(self, worker: Member) -> Iterator[None]:
        self._members.add(worker)
        try:
            yield
        finally:
            self._members.remove(worker)
            self.reserve(worker, is_needed=False)

    def share_of(self, worker: Member) -> int:
        """How many jobs it may run. Each has a share, however many places the others have taken."""
        return max(MIN_SHARE, self.capacity // (1 + len(self._busy_besides(worker))))

    def is_alone(self, worker: Member) -> bool:
        is_reserved = self.reserved_by is worker or len(self._members) == 1
        return is_reserved and not self._busy_besides(worker)

    def reserve(self, worker: Member, is_needed: bool) -> None:
        if self.reserved_by in (None, worker):
            self.reserved_by = worker if is_needed else None

    def release_jobs(self) -> None:
        for member in self._busy_besides(None):
            member.release_jobs()

    def _busy_besides(self, worker: Member | None) -> Collection[Member]:
        return [each for each in list(self._members) if each is not worker and each.is_busy]
