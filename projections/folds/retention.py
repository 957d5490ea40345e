"""Folds the retention schedules, and tells which periods they give a document."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ledger.format import events as e
from ledger.format.envelope import Envelope
from projections.folds.catalog import expected_version
from projections.folds.document import Document
from projections.folds.fact import Fact, to_fact, unknown_event

InForce = dict[str | None, e.Periods]


@dataclass(frozen=True)
class Schedules:
    changes: list[Fact[e.RetentionScheduled]]
    states: list[InForce]
    """What was in force before each change, and last what is in force now."""
    expected_version: dict[str, int]

    @property
    def in_force(self) -> InForce:
        return self.states[-1]

    def keep_days(self, document: Document) -> int:
        """The longest minimum ever promised for it, under any extractor that it has had."""
        had = [name for name, each in document.by_extractor.items() if each.history]
        earlier = sum(each.position < document.received.position for each in self.changes)
        promised = (
            periods.keep_days
            for state in self.states[earlier:]
            for periods in _periods(state, document, had)
        )
        return max([document.received.event.retention_days, *promised])

    def erase_after_days(self, document: Document) -> int | None:
        """None if nothing has it erased. A file goes with the first document that was in it."""
        if document.intake.children or document.kind_status == "pending":
            return None
        if (own := document.received.event.erase_after_days) is not None:
            return own
        names = [each.extractor for each in document.conclusions]
        days = [each.erase_after_days for each in _periods(self.in_force, document, names)]
        return None if None in days else max(filter(None, days), default=None)


def _periods(state: InForce, document: Document, names: list[str]) -> Iterator[e.Periods]:
    """A file that only holds other documents has no periods but theirs."""
    default = state.get(None, e.Periods())
    yield from (state.get(name, default) for name in names)
    if not (names or document.intake.children):
        yield default


def fold_schedules(envelopes: Sequence[Envelope]) -> Schedules:
    changes, states = [], [InForce()]
    for envelope in envelopes:
        if not isinstance(event := envelope.event, e.RetentionScheduled):
            raise unknown_event(envelope)
        changes.append(to_fact(event, envelope))
        others = {name: each for name, each in states[-1].items() if name != event.name}
        states.append(others | ({event.name: event.periods} if event.periods else {}))
    return Schedules(changes, states, expected_version(e.SCHEDULES, envelopes))
