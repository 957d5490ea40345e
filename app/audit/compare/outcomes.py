"""Judges the difference between two answers by the values that people have reviewed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from app.extraction.conclude.corrections import same_value
from app.state.learning.heads import lineage_of
from ledger.format.contents import Contents
from ledger.format.events import HEADS, HeadAnswered
from ledger.format.fields import Field
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from projections.folds.extraction import Extraction
from projections.folds.heads import fold_heads

Outcome = Literal["fixed", "regressed", "unchanged"]


class ReviewedField(Value):
    field: str
    outcome: Outcome
    """`unchanged` where both answers are right, or both are wrong."""
    right: bool
    """Whether the second answer has the reviewed value."""
    reviewed: Field


class OutcomeCounts(Value):
    fixed: int
    regressed: int
    unchanged: int
    still_wrong: int
    """Those of the unchanged that both answers have wrong."""


def judge(
    before: Mapping[str, Field], after: Mapping[str, Field], verified: Mapping[str, Field]
) -> Iterator[ReviewedField]:
    """Skips a field that only one side has. A side that failed has none, and is wrong in all."""
    for name, reviewed in verified.items():
        if (before or after) and all(name in side for side in (before, after) if side):
            was, now = (name in s and same_value(s[name], reviewed) for s in (before, after))
            outcome: Outcome = "unchanged" if was == now else "fixed" if now else "regressed"
            yield ReviewedField(field=name, outcome=outcome, right=now, reviewed=reviewed)


def learned_fields(
    ledger: Ledger, extractions: Iterable[Extraction], contents: Contents
) -> set[str]:
    """The fields that a head answered after it had learned this document's values."""
    events = (call.event for each in extractions for call in each.deciding_calls)
    scored = [event for event in events if isinstance(event, HeadAnswered)]
    heads = fold_heads(ledger.about(HEADS)) if scored else {}
    return {
        name
        for event in scored
        for learned in lineage_of(heads[event.head_id], contents).documents
        if learned.document_id == event.document_id
        for name in event.fields
    }


def count_outcomes(judged: Iterable[tuple[Outcome, bool]]) -> OutcomeCounts:
    counts = Counter(judged)
    return OutcomeCounts(
        fixed=counts["fixed", True],
        regressed=counts["regressed", False],
        unchanged=counts["unchanged", True] + counts["unchanged", False],
        still_wrong=counts["unchanged", False],
    )
