"""Places and releases one legal hold on all the documents that a filter selects."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from app.records.append import new_id, note, retrying
from app.state.search import BATCH, Filter, search
from ledger.format.events import HoldPlaced, HoldReleased
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.document import Document, fold_document

HOLD_ID = re.compile(r"hold_[0-9a-f]{24}")


class HoldChange(Value):
    hold_id: str
    documents: int
    """How many it was placed on, or released from."""


def hold_matching(
    ledger: Ledger, criteria: Filter, reason: str, *, actor: str, hold_id: str | None = None
) -> HoldChange:
    """Given the id of an earlier hold, it extends that to the matches that lack it."""
    if hold_id is not None and not HOLD_ID.fullmatch(hold_id):
        raise RefusalError(Code.UNKNOWN_HOLD, f"{hold_id[:60]!r} is not the id of a hold.")
    matches = _matching(ledger, criteria)
    return _change(ledger, matches, HoldPlaced, hold_id or new_id("hold"), reason, actor)


def release_matching(
    ledger: Ledger, criteria: Filter, hold_id: str | None, reason: str, *, actor: str
) -> HoldChange:
    """Releases one hold, and leaves any others. `hold_id` may be None if the matches have one."""
    holds = sorted({hold for each in _matching(ledger, criteria) for hold in each.holds})
    if len(matching := [each for each in holds if hold_id in (None, each)]) != 1:
        in_force = ", ".join(holds[:20]) or "none"
        raise RefusalError(Code.UNKNOWN_HOLD, f"Name a hold on them. In force: {in_force}.")
    return _change(ledger, _matching(ledger, criteria), HoldReleased, matching[0], reason, actor)


def _matching(ledger: Ledger, criteria: Filter) -> Iterator[Document]:
    """A withdrawn document falls due like any other, so a hold must not pass it over."""
    state = "any" if criteria.state == "active" else criteria.state
    return search(ledger, replace(criteria, state=state), ledger.size() - 1)


def _change(
    ledger: Ledger,
    documents: Iterator[Document],
    kind: type[HoldPlaced | HoldReleased],
    hold_id: str,
    reason: str,
    actor: str,
) -> HoldChange:
    @retrying
    def append(ids: list[str]) -> int:
        now = filter(None, map(fold_document, ledger.about_many(ids).values()))
        events, parts, unchanged = [], [], dict[str, int]()
        for each in now:
            if each.state != "erased" and (hold_id in each.holds) == (kind is HoldReleased):
                parts.append(why := note(each.id, reason))
                events.append(kind(document_id=each.id, hold_id=hold_id, reason=why.ref))
                unchanged |= each.expected_version
        if events:
            ledger.append(events, actor=actor, parts=parts, unchanged=unchanged)
        return len(events)

    changed = 0
    while ids := [each.id for each in islice(documents, BATCH)]:
        changed += append(ids)
    return HoldChange(hold_id=hold_id, documents=changed)
