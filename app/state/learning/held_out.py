"""Gathers the answers that thresholds are found from: those that no review of their own helped."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import and_, func, select

from app.extraction.calibrate.acceptance import confidence_for_threshold
from app.extraction.calibrate.thresholds import Answer, ReviewedAnswers
from app.extraction.conclude.corrections import same_value
from app.extraction.evaluate.gold import text_key
from app.extraction.spec.extractor import Extractor
from app.reading.result import Reading
from app.state.catalog import definition_of
from app.state.learning.verified import (
    Triage,
    before_review,
    reviewed_documents,
    triage_of,
    verified_fields,
)
from app.state.search import documents_among
from ledger.database.connections import read_transaction
from ledger.format.contents import Contents
from ledger.format.events import ENGINES, EXTRACTORS, HeadAnswered
from ledger.format.fields import Findings
from ledger.format.parts import PartRef
from ledger.store.ledger import Ledger
from projections import tables
from projections.folds.catalog import ExtractorVersion, fold_engines, fold_extractors
from projections.folds.document import Document
from projections.folds.extraction import Extraction

CrossValidated = Mapping[tuple[str, str], tuple[float, bool]]
"""A head's confidence, and whether it was right, by document id and field."""

# The keys that decide what is accepted, and change no answer.
_ACCEPTANCE_KEYS = {"review_below", "max_error", "spot_check", "cautious"}


@dataclass(frozen=True)
class HeldOut:
    documents: list[ReviewedAnswers]
    unanswered: list[str]
    """The reviewed documents that would count once this version and model had answered them."""


@dataclass(frozen=True)
class _LikeNow:
    """What a stored answer must share with those to come, if it is to stand for them."""

    versions: set[str]
    engines: set[str]

    def fields_of(self, extraction: Extraction, names: set[str]) -> set[str]:
        if extraction.reported:
            return set()
        events = [call.event for call in extraction.deciding_calls]
        scored = {name for x in events if isinstance(x, HeadAnswered) for name in x.fields}
        is_generated = any(not isinstance(each, HeadAnswered) for each in events)
        if extraction.extractor_version not in self.versions or (
            is_generated and extraction.engine_id not in self.engines
        ):
            return set()
        return names - scored


def held_out_answers(
    ledger: Ledger, version: ExtractorVersion, weights: str, cross_validated: CrossValidated
) -> HeldOut:
    """Takes a head's fields from its cross-validation, and the rest from stored answers."""
    names = definition_of(version, Contents(ledger.parts)).field_names
    learned = {name for _, name in cross_validated}
    like_now = _LikeNow(_versions_like(ledger, version), _engines_of(ledger, weights))
    found: list[tuple[str, Triage, dict[str, Answer] | None]] = []
    for document, copies in _without_copies(ledger, version.name):
        conclusion, contents = document.by_extractor[version.name], Contents(ledger.parts)
        verified = {n: f for n, f in verified_fields(conclusion, contents).items() if n in names}
        keys = {name: (document.id, name) for name in verified}
        answers = {n: Answer(*cross_validated[k]) for n, k in keys.items() if k in cross_validated}
        others = verified.keys() - learned
        for name, stored in _stored_findings(document, copies, others, like_now, contents).items():
            right = same_value(stored.fields[name], verified[name])
            answers[name] = Answer(confidence_for_threshold(stored, name), right)
        triage = triage_of(before_review(conclusion)[-1])
        found.append((document.id, triage, answers if others <= answers.keys() else None))
    triaged = Counter(triage for _, triage, _ in found)
    weight = review_weights(triaged, _count_unreviewed(ledger, version.name))
    counted = [(id_, weight[triage], answers) for id_, triage, answers in found if weight[triage]]
    return HeldOut(
        [ReviewedAnswers(answers, share) for _, share, answers in counted if answers],
        [id_ for id_, _, answers in counted if answers is None],
    )


def review_weights(reviewed: Counter[Triage], unreviewed: Counter[Triage]) -> dict[Triage, float]:
    """Weights that undo the lean of reviews towards flagged documents.

    Those are reviewed far more often than accepted ones, whose errors are the ones that matter, so
    they are weighted down to the accepted ones' rate of review. Spot checks alone stand for the
    accepted ones where there are any, since other reviews follow complaints.
    """
    everything = reviewed + unreviewed
    sampled: Triage = "drawn" if reviewed["drawn"] else "accepted"
    weights: dict[Triage, float] = {"unsorted": 1, "flagged": 1, "accepted": 0, sampled: 1}
    if (accepted := everything["accepted"] + everything["drawn"]) and reviewed["flagged"]:
        flagged_rate = reviewed["flagged"] / everything["flagged"]
        weights["flagged"] = min(1, reviewed[sampled] / accepted / flagged_rate)
    return weights


def _count_unreviewed(ledger: Ledger, extractor: str) -> Counter[Triage]:
    now, reviews = tables.conclusions.c, tables.precedents.c
    reviewed = and_(reviews.document_id == now.document_id, reviews.extractor == now.extractor)
    unreviewed = (
        select(now.document_id)
        .join(tables.documents, tables.documents.c.document_id == now.document_id)
        .outerjoin(tables.precedents, reviewed)
        .where(now.extractor == extractor, tables.documents.c.state == "active")
        .where(reviews.document_id.is_(None))
    )
    # Only its events tell why a document waits. The many accepted ones need only be counted.
    waiting = documents_among(ledger, unreviewed.where(now.status == "needs_review"))
    counts = Counter(triage_of(each.by_extractor[extractor].current) for each in waiting)
    accepted = unreviewed.where(now.status == "accepted").subquery()
    with read_transaction(ledger.database) as connection:
        counts["accepted"] += connection.scalar(select(func.count()).select_from(accepted)) or 0
    return counts


def _without_copies(ledger: Ledger, extractor: str) -> list[tuple[Document, set[str]]]:
    """The first reviewed document of each text, with the ids of its copies."""
    by_text: dict[bytes, tuple[Document, set[str]]] = {}
    for document in reviewed_documents(ledger, extractor):
        if reading := Contents(ledger.parts).get(document.reading, Reading):
            first, copies = by_text.setdefault(text_key(reading.text), (document, set()))
            copies.update({document.id} - {first.id})
    return list(by_text.values())


def _stored_findings(
    document: Document, copies: set[str], names: set[str], like_now: _LikeNow, contents: Contents
) -> dict[str, Findings]:
    """For each field, its latest answer that is like those to come and saw no copy's review."""
    latest: dict[str, PartRef] = {}
    for extraction in document.extractions.values():
        shown = {ref.owner for call in extraction.deciding_calls for ref in call.event.prompt}
        if extraction.findings and shown.isdisjoint(copies):
            latest |= dict.fromkeys(like_now.fields_of(extraction, names), extraction.findings.part)
    loaded = {ref: contents.get(ref, Findings) for ref in set(latest.values())}
    return {name: findings for name, ref in latest.items() if (findings := loaded[ref])}


def _versions_like(ledger: Ledger, version: ExtractorVersion) -> set[str]:
    """The versions that ask the model just what this one does."""
    contents = Contents(ledger.parts)
    wanted = _questions(definition_of(version, contents))
    return {
        other.id
        for other in fold_extractors(ledger.about(EXTRACTORS)).values()
        if other.name == version.name and _questions(definition_of(other, contents)) == wanted
    }


def _questions(extractor: Extractor) -> str:
    left_out = dict.fromkeys(_ACCEPTANCE_KEYS, True)
    return extractor.model_dump_json(exclude={**left_out, "fields": {"__all__": _ACCEPTANCE_KEYS}})


def _engines_of(ledger: Ledger, weights: str) -> set[str]:
    engines = fold_engines(ledger.about(ENGINES)).values()
    return {each.id for each in engines if each.registered.event.weights == weights}
