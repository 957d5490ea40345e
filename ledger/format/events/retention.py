"""Events of retention schedules."""

from typing import ClassVar

from ledger.format.events.base import Event, event_type
from ledger.format.parts import PartRef
from ledger.format.value import Value

SCHEDULES = "schedules"
RETENTION_RUNS = "retention_runs"


class Periods(Value):
    """Both count from a document's arrival."""

    keep_days: int = 0
    erase_after_days: int | None = None


@event_type
class RetentionScheduled(Event):
    """It holds for every version of the name, so that registering another one shortens nothing."""

    subject: ClassVar[str] = SCHEDULES
    name: str | None
    """The extractor. None stands for every document that has no schedule of its own."""
    periods: Periods | None
    """None removes the schedule."""
    reason: PartRef


@event_type
class RetentionRunStarted(Event):
    """The next run checks the clock against this one's time."""

    subject: ClassVar[str] = RETENTION_RUNS
    trust_clock: bool
    """Whether a person said that the clock is right."""
