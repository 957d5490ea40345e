"""Promotes or rolls back the answers of an extractor version or a model, without running one."""

from collections.abc import Callable, Iterable, Iterator

from app.records.catalog.engines import require_model_in_service
from app.records.catalog.extractors import require_in_service
from app.records.documents.review import promote
from app.state.search import Filter
from app.state.sources import Source
from app.state.views import ConclusionView
from ledger.format.events import EXTRACTORS
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import fold_extractors
from projections.folds.conclusion import Conclusion
from projections.folds.document import Document
from projections.folds.extraction import Extraction


def promote_all(
    ledger: Ledger,
    source: Source,
    documents: Iterable[Document],
    criteria: Filter,
    reason: str,
    *,
    actor: str,
) -> Iterator[ConclusionView]:
    """Makes each document's latest answer from the source current. Yields what changed."""
    if source.version:
        require_in_service(source.version)
    for engine in source.engines:
        require_model_in_service(engine)
    # Promoting a model must not bring in a version that nobody has promoted, or a retired one.
    versions = () if source.version else fold_extractors(ledger.about(EXTRACTORS)).values()
    barred = {version.id for version in versions if version.candidate or version.retired}

    def latest(document: Document, conclusion: Conclusion) -> Extraction | None:
        own = (
            e for e in document.extractions.values() if e.request.extractor == conclusion.extractor
        )
        now = {each.extraction.extractor_version for each in conclusion.history[-1:]}
        answers = [
            each
            for each in own
            if each.findings and source.made(each) and each.extractor_version not in barred - now
        ]
        return answers[-1] if answers else None

    return _make_current(ledger, documents, criteria, latest, reason, actor)


def roll_back_all(
    ledger: Ledger,
    source: Source,
    documents: Iterable[Document],
    criteria: Filter,
    reason: str,
    *,
    actor: str,
) -> Iterator[ConclusionView]:
    """Where the source's answer is current, restores the last other one that was current."""

    def previous(_: Document, conclusion: Conclusion) -> Extraction | None:
        if not (conclusion.history and source.made(conclusion.current.extraction)):
            return None
        earlier = (revision.extraction for revision in reversed(conclusion.history))
        return next((each for each in earlier if each.findings and not source.made(each)), None)

    return _make_current(ledger, documents, criteria, previous, reason, actor)


def _make_current(
    ledger: Ledger,
    documents: Iterable[Document],
    criteria: Filter,
    choose: Callable[[Document, Conclusion], Extraction | None],
    reason: str,
    actor: str,
) -> Iterator[ConclusionView]:
    """Each document is its own transaction, so an interrupted run can simply be repeated."""
    for document in documents:
        for conclusion in document.by_extractor.values():
            now = conclusion.current.extraction if conclusion.history else None
            chosen = choose(document, conclusion)
            if chosen is None or chosen is now or (now and not criteria.matches(conclusion)):
                continue
            try:
                yield promote(ledger, chosen.id, reason, actor=actor)
            except RefusalError as refusal:
                # The document was withdrawn or erased since the search.
                if refusal.code not in (Code.WITHDRAWN, Code.ERASED):
                    raise
