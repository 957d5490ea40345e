"""Finds each event's first outside attestation, and the events whose own time is far from it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

Kind = Literal["witness", "timestamp"]

# Longer than a night's outage or a wrong time zone, and shorter than a day.
DEFAULT_MAX_DELAY = timedelta(hours=15)


@dataclass(frozen=True, slots=True)
class Attestation:
    """An outside party's word that the ledger's first `size` events existed at `time`."""

    size: int
    time: datetime
    by: str
    kind: Kind

    def describe(self) -> str:
        return f"no later than {_format(self.time)}, according to {self.by}"


@dataclass(frozen=True)
class Misdated:
    """A run of events whose own time is far from their first attestation."""

    first: int
    last: int
    time: datetime
    """The first one's own time."""
    attestation: Attestation
    """The first one's first attestation."""

    @property
    def is_earlier(self) -> bool:
        return self.time < self.attestation.time

    def describe(self) -> str:
        gap = describe_duration(abs(self.attestation.time - self.time).total_seconds())
        side, doubt = ("before", "backdated") if self.is_earlier else ("after", "postdated")
        text = (
            f"Event {self.first} may be {doubt}: it is dated {_format(self.time)}, {gap} {side} "
            f"its first attestation, by {self.attestation.by} at {_format(self.attestation.time)}."
        )
        return text if self.last == self.first else f"{text} So may those up to event {self.last}."


class Timeline:
    """One timestamp dates an event, or else the last of the first `quorum` witnesses to see it."""

    def __init__(self, attestations: Iterable[Attestation], quorum: int = 1) -> None:
        self._quorum = quorum
        # For each attester, the attestations that no other beats by being larger and no later.
        self._steps: defaultdict[tuple[Kind, str], list[Attestation]] = defaultdict(list)
        for each in sorted(attestations, key=lambda each: (each.time, -each.size)):
            steps = self._steps[each.kind, each.by]
            if not steps or each.size > steps[-1].size:
                steps.append(each)

    def first(self, position: int) -> Attestation | None:
        """The earliest attestation that covers this event. Its `size` says how far that holds."""
        found = [
            steps[index]
            for steps in self._steps.values()
            if (index := bisect_right(steps, position, key=lambda each: each.size)) < len(steps)
        ]
        found.sort(key=lambda each: each.time)
        candidates = [each for each in found if each.kind == "timestamp"]
        agreed = [each for each in found if each.kind == "witness"][: self._quorum]
        if len(agreed) == self._quorum:
            size, by = min(each.size for each in agreed), " and ".join(each.by for each in agreed)
            candidates.append(replace(agreed[-1], size=size, by=by))
        return min(candidates, key=lambda each: each.time, default=None)


@dataclass(frozen=True)
class Dating:
    last: int | None
    """The position of the last event that was looked at."""
    last_attested: tuple[int, Attestation] | None
    first_unattested: int | None
    misdated: tuple[Misdated, ...]


def date_events(
    timeline: Timeline, events: Iterable[tuple[int, str]], max_delay: timedelta = DEFAULT_MAX_DELAY
) -> Dating:
    """Compares each event's own time with its first attestation. Positions must ascend."""
    runs: list[Misdated] = []
    last: int | None = None
    attestation: Attestation | None = None
    last_attested = first_unattested = None
    for position, text in events:
        previous, last = last, position
        if first_unattested is not None:
            continue
        if attestation is None or position >= attestation.size:
            attestation = timeline.first(position)
        if attestation is None:
            first_unattested = position
            continue
        last_attested, time = (position, attestation), datetime.fromisoformat(text)
        if abs(attestation.time - time) > max_delay:
            run = Misdated(position, position, time, attestation)
            if runs and (runs[-1].last, runs[-1].is_earlier) == (previous, run.is_earlier):
                run = replace(runs.pop(), last=position)
            runs.append(run)
    return Dating(last, last_attested, first_unattested, tuple(runs))


def describe_duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s"


def _format(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"
