"""Measures how an extractor is doing on its latest documents, and what training has gained."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from app.extraction.calibrate.thresholds import Calibration
from app.extraction.conclude.corrections import same_value
from app.records.training.reviews import labels_of
from app.state.changes import fields_of
from app.state.learning.heads import HeadStatus, list_heads
from app.state.learning.verified import before_review, triage_of
from app.state.search import Filter, newest_first
from ledger.format.contents import Contents
from ledger.format.events import EXTRACTORS, HEADS
from ledger.store.ledger import Ledger
from projections.folds.catalog import fold_extractors
from projections.folds.heads import fold_heads

# Enough for a share to be within three points, and few enough to fold while a page loads.
MAX_DOCUMENTS = 1000


class Share(NamedTuple):
    part: int
    whole: int

    @property
    def value(self) -> float | None:
        return self.part / self.whole if self.whole else None


@dataclass(frozen=True)
class Accuracy:
    since: str | None
    """When the oldest of the measured documents arrived, if there are older ones."""
    accepted: Share
    """Of the answered documents, those that nothing flagged."""
    right: Counter[str]
    reviewed: Counter[str]
    """By field: the answers that a reviewer left as they were, and all that one judged."""

    def of_field(self, name: str) -> Share:
        return Share(self.right[name], self.reviewed[name])

    @property
    def overall(self) -> Share:
        return Share(self.right.total(), self.reviewed.total())


def measure_accuracy(ledger: Ledger, name: str) -> Accuracy:
    """Judges the answer that the first reviewer saw, which cannot have learned from that review."""
    documents = newest_first(ledger, Filter(extractor=name), MAX_DOCUMENTS)
    right, reviewed, triaged = Counter[str](), Counter[str](), Counter[str]()
    for document in documents:
        conclusion, contents = document.by_extractor[name], Contents(ledger.parts)
        if (answer := before_review(conclusion)[-1]).findings is None:
            continue
        triaged[triage_of(answer)] += 1
        if labels := labels_of(conclusion, contents):
            given = fields_of(answer.findings, contents)
            judged = [field for field in labels if field in given]
            reviewed.update(judged)
            right.update(field for field in judged if same_value(given[field], labels[field]))
    since = documents[-1].received.time if len(documents) == MAX_DOCUMENTS else None
    accepted = Share(triaged["accepted"] + triaged["drawn"], triaged.total())
    return Accuracy(since, accepted, right, reviewed)


def heads_of(ledger: Ledger, name: str) -> list[HeadStatus]:
    """The heads of all versions of an extractor, oldest first."""
    known = fold_heads(ledger.about(HEADS)).values()
    return list_heads(ledger, [each.id for each in known if each.fitted.event.extractor == name])


def latest_calibration(ledger: Ledger, version_id: str) -> Calibration | None:
    version = fold_extractors(ledger.about(EXTRACTORS)).get(version_id)
    if not (version and version.calibrations):
        return None
    return Contents(ledger.parts).get(version.calibrations[-1].event.calibration, Calibration)
