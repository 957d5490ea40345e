"""Finds the conclusions and decisions that depend on a model, an extractor version or a head."""

from collections.abc import Iterator

from sqlalchemy import and_, select

from app.state.catalog import find_model, find_version
from app.state.changes import DecisionView, view_decision
from app.state.index_query import rests_on
from app.state.learning.heads import find_head
from app.state.search import documents_among
from app.state.sources import find_reported, ran_here
from ledger.format.contents import Contents
from ledger.format.events import ENGINES, EXTRACTORS, HEADS
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections import tables
from projections.folds.catalog import fold_engines, fold_extractors
from projections.folds.conclusion import Status
from projections.folds.document import Document, State
from projections.folds.extraction import Extraction
from projections.folds.heads import fold_heads
from projections.runner import catch_up


class AffectedConclusion(Value):
    extractor: str
    extraction_id: str
    status: Status


class Impact(Value):
    """The affected conclusions and decisions of one document."""

    document_id: str
    state: State
    conclusions: tuple[AffectedConclusion, ...]
    decisions: tuple[DecisionView, ...]


def impact(
    ledger: Ledger,
    *,
    model: str | None = None,
    extractor: str | None = None,
    head: str | None = None,
    after: str = "",
) -> Iterator[Impact]:
    """Yields what depends on the one that is named, or with none, the outdated decisions."""
    if sum(each is not None for each in (model, extractor, head)) > 1:
        raise RefusalError(
            Code.INVALID_REQUEST, "Ask about one thing: a model, an extractor version or a head."
        )
    catch_up(ledger)
    if model is not None:
        sources = set(filter(None, [find_reported(ledger, model)]))
        if ran_here(ledger, model) or not sources:
            sources |= {each.id for each in find_model(fold_engines(ledger.about(ENGINES)), model)}
        return _depending_on(ledger, sources, after)
    if extractor is not None:
        version = find_version(fold_extractors(ledger.about(EXTRACTORS)), extractor)
        return _depending_on(ledger, {version.id}, after)
    if head is not None:
        return _depending_on(ledger, {find_head(fold_heads(ledger.about(HEADS)), head).id}, after)
    return _outdated_decisions(ledger, after)


def _depending_on(ledger: Ledger, ids: set[str], after: str) -> Iterator[Impact]:
    def depends(extraction: Extraction) -> bool:
        return not ids.isdisjoint({extraction.extractor_version, *extraction.sources})

    query = select(tables.extractions.c.document_id).where(rests_on(ids))
    for document in documents_among(ledger, query, after):
        conclusions = tuple(
            AffectedConclusion(
                extractor=now.extraction.request.extractor,
                extraction_id=now.extraction.id,
                status=now.status,
            )
            for now in (conclusion.current for conclusion in document.conclusions)
            if depends(now.extraction)
        )
        decisions = tuple(
            decision
            for decision in _view_decisions(ledger, document)
            if depends(document.extractions[decision.extraction_id])
        )
        if conclusions or decisions:
            yield Impact(
                document_id=document.id,
                state=document.state,
                conclusions=conclusions,
                decisions=decisions,
            )


def _outdated_decisions(ledger: Ledger, after: str) -> Iterator[Impact]:
    decided, now = tables.decisions.c, tables.conclusions.c
    revised = and_(
        decided.document_id == now.document_id,
        decided.extractor == now.extractor,
        decided.revision != now.revision,
    )
    query = select(decided.document_id).join(tables.conclusions, revised)
    for document in documents_among(ledger, query, after):
        if decisions := tuple(d for d in _view_decisions(ledger, document) if d.changed_since):
            yield Impact(
                document_id=document.id, state=document.state, conclusions=(), decisions=decisions
            )


def _view_decisions(ledger: Ledger, document: Document) -> list[DecisionView]:
    contents = Contents(ledger.parts)
    return [view_decision(document, decision, contents) for decision in document.decisions]
