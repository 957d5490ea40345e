"""Sets and lists the retention schedules."""

from app.records.append import note, retrying
from app.records.catalog.extractors import resolve
from app.records.documents.retention import load_schedules
from ledger.format.contents import Contents
from ledger.format.events import EXTRACTORS, Periods, RetentionScheduled
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import fold_extractors

MAX_DAYS = 365_000


class ScheduleChange(Value):
    extractor: str | None
    """None for the default, which covers every document with no schedule of its own."""
    periods: Periods | None
    """None where the schedule was removed."""
    in_force: bool
    position: int
    time: str
    actor_id: str
    reason: str | None


def make_periods(keep_days: int | None, erase_after_days: int | None, least: int = 0) -> Periods:
    """Validates what a caller asks for. `least` is the workspace's own minimum."""
    keep, erase = keep_days or 0, erase_after_days
    if not (0 <= keep <= MAX_DAYS and (erase is None or 1 <= erase <= MAX_DAYS)):
        detail = (
            f"A document is kept 0 to {MAX_DAYS:,} days, and erased after 1 day at the soonest."
        )
        raise RefusalError(Code.INVALID_REQUEST, detail)
    if erase is not None and erase < keep:
        detail = f"What is kept for {keep:,} days cannot be erased after {erase:,}."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    return Periods(keep_days=max(keep, least), erase_after_days=erase)


@retrying
def set_schedule(
    ledger: Ledger, name: str | None, periods: Periods | None, reason: str, *, actor: str
) -> ScheduleChange:
    """Replaces or removes a schedule. No minimum that a stored document has is shortened."""
    schedules, why = load_schedules(ledger), note(actor, reason)
    if periods is None and name not in schedules.in_force:
        detail = f"There is no schedule for {name or 'the default'!r} to remove."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    if name is not None:
        _require_extractor(ledger, name)
    if periods != schedules.in_force.get(name):
        event = RetentionScheduled(name=name, periods=periods, reason=why.ref)
        ledger.append([event], actor=actor, parts=[why], unchanged=schedules.expected_version)
    return [each for each in list_schedules(ledger) if each.extractor == name][-1]


def _require_extractor(ledger: Ledger, name: str) -> None:
    if "@" in name:
        detail = f"A schedule holds for every version. Name {name.partition('@')[0]} alone."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    if all(each.name != name for each in fold_extractors(ledger.about(EXTRACTORS)).values()):
        resolve(ledger, name)  # Registers a built-in one, and refuses any other.


def list_schedules(ledger: Ledger) -> list[ScheduleChange]:
    """Every change, oldest first."""
    changes, contents = load_schedules(ledger).changes, Contents(ledger.parts)
    latest = {each.event.name: each for each in changes}
    return [
        ScheduleChange(
            extractor=each.event.name,
            periods=each.event.periods,
            in_force=each.event.periods is not None and latest[each.event.name] is each,
            position=each.position,
            time=each.time,
            actor_id=each.actor,
            reason=contents.note(each.event.reason),
        )
        for each in changes
    ]
