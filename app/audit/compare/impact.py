"""What rests on a model or an extractor version, and which decisions have been overtaken."""

from collections.abc import Iterator

from sqlalchemy import and_, select

from app.state.catalog import find_model, find_version
from app.state.changes import DecisionView, view_decision
from app.state.search import documents_among
from ledger.format.contents import Contents
from ledger.format.events import ENGINES, EXTRACTORS
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections import tables
from projections.catalog import fold_engines, fold_extractors
from projections.conclusion import Status
from projections.document import Document, State
from projections.extraction import Extraction
from projections.runner import catch_up


class AffectedConclusion(Value):
    extractor: str
    extraction_id: str
    status: Status


class Impact(Value):
    """One document's share of an impact."""

    document_id: str
    state: State
    conclusions: tuple[AffectedConclusion, ...]
    decisions: tuple[DecisionView, ...]


def impact(
    ledger: Ledger, *, model: str | None = None, extractor: str | None = None, after: str = ""
) -> Iterator[Impact]:
    """With neither a model nor an extractor: the decisions whose conclusion has changed since."""
    if model is not None and extractor is not None:
        raise RefusalError(
            Code.INVALID_REQUEST, "Ask about a model or an extractor version, not both."
        )
    catch_up(ledger)
    rows = tables.extractions.c
    if model is not None:
        engines = {each.id for each in find_model(fold_engines(ledger.about(ENGINES)), model)}
        query = select(rows.document_id).where(rows.engine_id.in_(engines))
        return _resting_on(ledger, documents_among(ledger, query, after), engines)
    if extractor is not None:
        version = find_version(fold_extractors(ledger.about(EXTRACTORS)), extractor)
        query = select(rows.document_id).where(rows.extractor_version == version.id)
        return _resting_on(ledger, documents_among(ledger, query, after), {version.id})
    return _overtaken(ledger, after)


def _resting_on(ledger: Ledger, documents: Iterator[Document], ids: set[str]) -> Iterator[Impact]:
    def rests(extraction: Extraction) -> bool:
        return extraction.engine_id in ids or extraction.extractor_version in ids

    for document in documents:
        conclusions = tuple(
            AffectedConclusion(
                extractor=now.extraction.request.extractor,
                extraction_id=now.extraction.id,
                status=now.status,
            )
            for now in (conclusion.current for conclusion in document.conclusions)
            if rests(now.extraction)
        )
        decisions = tuple(
            decision
            for decision in _decisions(ledger, document)
            if rests(document.extractions[decision.extraction_id])
        )
        if conclusions or decisions:
            yield Impact(
                document_id=document.id,
                state=document.state,
                conclusions=conclusions,
                decisions=decisions,
            )


def _overtaken(ledger: Ledger, after: str) -> Iterator[Impact]:
    made, now = tables.decisions.c, tables.conclusions.c
    revised = and_(
        made.document_id == now.document_id,
        made.extractor == now.extractor,
        made.revision != now.revision,
    )
    query = select(made.document_id).join(tables.conclusions, revised)
    for document in documents_among(ledger, query, after):
        if decisions := tuple(d for d in _decisions(ledger, document) if d.changed_since):
            yield Impact(
                document_id=document.id, state=document.state, conclusions=(), decisions=decisions
            )


def _decisions(ledger: Ledger, document: Document) -> list[DecisionView]:
    contents = Contents(ledger.parts)
    return [view_decision(document, decision, contents) for decision in document.decisions]
