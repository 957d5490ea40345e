"""An export's line: one conclusion, with what is known of its document."""

from collections.abc import Iterable, Iterator
from itertools import tee

from app.state.search import Filter, view_matches
from app.state.views import ConclusionView, DocumentFacts
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from projections.folds.document import Document, State


class ExportedConclusion(ConclusionView, DocumentFacts):
    approved_by: str | None
    """While it is `approved`, the id of the key or person that approved it last."""
    approved_at: str | None


class Deletion(Value):
    """Stands for a document that no longer has a line."""

    document_id: str
    state: State


def lines_of(
    ledger: Ledger, documents: Iterable[Document], wanted: Filter
) -> Iterator[list[ExportedConclusion]]:
    """Yields each document's lines: one for each conclusion that the filter admits."""
    documents, viewed = tee(documents)
    for document, view in zip(documents, view_matches(ledger, viewed, wanted), strict=True):
        facts = {name: getattr(view, name) for name in DocumentFacts.model_fields}
        lines = []
        for each in view.conclusions:
            approval = document.by_extractor[each.extractor].approval if each.approved else None
            by, at = (approval.actor, approval.time) if approval else (None, None)
            lines.append(ExportedConclusion(**facts | vars(each), approved_by=by, approved_at=at))
        yield lines
