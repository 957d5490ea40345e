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
from app.state.verified import (
    Triage,
    before_review,
    reviewed_documents,
    triage_of,
    verified_fields,
)
from ledger.database.connections import read_transaction
from ledger.format.contents import Contents
from ledger.format.events import ENGINES, EXTRACTORS
from ledger.format.fields import Findings
from ledger.store.ledger import Ledger
from projections import tables
from projections.catalog import ExtractorVersion, fold_engines, fold_extractors
from projections.document import Document

CrossValidated = Mapping[tuple[str, str], tuple[float, bool]]
"""A head's confidence, and whether it was right, by document id and field."""

# The keys that decide what is accepted, and change no answer.
_ACCEPTANCE_KEYS = {"review_below", "max_error", "spot_check", "cautious"}


@dataclass(frozen=True)
class HeldOut:
    documents: list[ReviewedAnswers]
    unanswered: list[str]
    """The reviewed documents that would count once this version and model had answered them."""


def held_out_answers(
    ledger: Ledger, version: ExtractorVersion, weights: str, cross_validated: CrossValidated
) -> HeldOut:
    """Takes a head's fields from its cross-validation, and the rest from stored answers."""
    names = definition_of(version, Contents(ledger.parts)).field_names
    by_head = {name for _, name in cross_validated}
    versions, engines = _versions_like(ledger, version), _engines_of(ledger, weights)
    triaged: Counter[Triage] = Counter()
    found: list[tuple[str, Triage, dict[str, Answer] | None]] = []
    for document, copies in _without_copies(ledger, version.name):
        conclusion, contents = document.by_extractor[version.name], Contents(ledger.parts)
        triage = triage_of(before_review(conclusion)[-1])
        triaged[triage] += 1
        verified = {n: f for n, f in verified_fields(conclusion, contents).items() if n in names}
        keys = {name: (document.id, name) for name in verified}
        answers = {n: Answer(*cross_validated[k]) for n, k in keys.items() if k in cross_validated}
        if generated := verified.keys() - by_head:
            stored = _stored_findings(document, copies, versions, engines, contents)
            if stored is None:
                found.append((document.id, triage, None))
                continue
            for name in generated:
                right = same_value(stored.fields[name], verified[name])
                answers[name] = Answer(confidence_for_threshold(stored, name), right)
        found.append((document.id, triage, answers))
    weight = review_weights(triaged, *_count_unreviewed(ledger, version.name))
    counted = [(id_, weight[triage], answers) for id_, triage, answers in found if weight[triage]]
    return HeldOut(
        [ReviewedAnswers(answers, share) for _, share, answers in counted if answers],
        [id_ for id_, _, answers in counted if answers is None],
    )


def review_weights(reviewed: Counter[Triage], accepted: int, flagged: int) -> dict[Triage, float]:
    """Weights that undo the lean of reviews, given the documents that nobody has reviewed.

    Flagged documents are reviewed far more often than accepted ones, whose errors are the ones
    that matter. So each kind is weighted down to the lower of the two rates of review. Spot checks
    alone stand for the accepted ones where there are any, since other reviews follow complaints.
    """
    sampled: Triage = "drawn" if reviewed["drawn"] else "accepted"
    totals: dict[Triage, int] = {
        sampled: accepted + reviewed["accepted"] + reviewed["drawn"],
        "flagged": flagged + reviewed["flagged"],
    }
    rates = {kind: reviewed[kind] / total for kind, total in totals.items() if total}
    weights: dict[Triage, float] = {"unsorted": 1, "accepted": 0, "drawn": 0, "flagged": 0}
    return weights | {kind: min(rates.values()) / rate for kind, rate in rates.items() if rate}


def _count_unreviewed(ledger: Ledger, extractor: str) -> tuple[int, int]:
    """The accepted conclusions that nobody has reviewed, and the flagged ones."""
    now, reviews = tables.conclusions.c, tables.precedents.c
    reviewed = and_(reviews.document_id == now.document_id, reviews.extractor == now.extractor)
    query = (
        select(now.status, func.count().label("number"))
        .join(tables.documents, tables.documents.c.document_id == now.document_id)
        .outerjoin(tables.precedents, reviewed)
        .where(now.extractor == extractor, tables.documents.c.state == "active")
        .where(reviews.document_id.is_(None))
        .group_by(now.status)
    )
    with read_transaction(ledger.database) as connection:
        counts = {row.status: row.number for row in connection.execute(query)}
    return counts.get("accepted", 0), counts.get("needs_review", 0)


def _without_copies(ledger: Ledger, extractor: str) -> list[tuple[Document, set[str]]]:
    """The first reviewed document of each text, with the ids of its copies."""
    by_text: dict[bytes, tuple[Document, set[str]]] = {}
    for document in reviewed_documents(ledger, extractor):
        if reading := Contents(ledger.parts).get(document.reading, Reading):
            first, copies = by_text.setdefault(text_key(reading.text), (document, set()))
            copies.update({document.id} - {first.id})
    return list(by_text.values())


def _stored_findings(
    document: Document, copies: set[str], versions: set[str], engines: set[str], contents: Contents
) -> Findings | None:
    """The latest answer by one of the versions and engines that had no copy as its precedent."""
    for extraction in reversed(document.extractions.values()):
        shown = {ref.owner for call in extraction.deciding_calls for ref in call.event.prompt}
        is_alike = extraction.extractor_version in versions and extraction.engine_id in engines
        if is_alike and extraction.findings and shown.isdisjoint(copies):
            return contents.get(extraction.findings.part, Findings)
    return None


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
