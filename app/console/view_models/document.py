"""The view model of a document's page, as of one ledger position."""

from dataclasses import dataclass

from app.audit.explain.explain import explain
from app.audit.explain.explanation import Explanation, ExtractionView, RevisionView
from app.console.view_models.field_table import Entry, build_entries, cells
from app.console.view_models.highlights import MarkedPage, mark
from app.console.view_models.timeline import TimelineEntry, timeline
from app.extraction.spec.extractor import Extractor
from app.http.auth.access import SEE_WITHDRAWN
from app.reading.result import Reading
from app.records.catalog.principals import Caller
from app.state.record import load_record, pick_conclusion
from app.state.views import ConclusionView
from ledger.store.ledger import Ledger
from projections.folds.document import State


@dataclass(frozen=True)
class DocumentViewModel:
    explanation: Explanation
    conclusion: ConclusionView
    extractions: list[ExtractionView]
    history: list[RevisionView]
    entries: list[Entry]
    reading: Reading | None
    extractor: Extractor
    has_approval: bool
    """Whether there is one to revoke, though it may not be enough or no longer hold."""
    is_past: bool
    timeline: list[TimelineEntry]
    """Runs up to the present, even when the page shows the past."""
    state: State
    """The document's present state, even when the page shows the past."""

    @property
    def path(self) -> str:
        return f"/console/documents/{self.explanation.document_id}"

    @property
    def moment(self) -> TimelineEntry:
        return [m for m in self.timeline if m.happening.position <= self.explanation.position][-1]

    @property
    def is_editable(self) -> bool:
        return not self.is_past and self.state == "active" and self.conclusion.status != "pending"

    def pages(self, *, with_offers: bool = False) -> list[MarkedPage]:
        reading = self.reading
        return mark(reading, cells(self.entries), with_offers=with_offers) if reading else []


def build_view_model(
    ledger: Ledger,
    caller: Caller,
    document_id: str,
    extractor: str | None,
    as_of: str | None = None,
) -> DocumentViewModel:
    """Builds the page for one extractor's conclusion; by default the document's first."""
    explanation = explain(
        ledger, document_id, as_of=as_of, with_withdrawn=caller.role in SEE_WITHDRAWN
    )
    record = load_record(ledger, document_id, explanation.position)
    present = record if as_of is None else load_record(ledger, document_id)
    if not record.document.conclusions:
        # The position is before the first request, or the document has no conclusion at all.
        later = (each.history[0].position for each in present.document.conclusions)
        if (first := min((x for x in later if x > explanation.position), default=None)) is None:
            pick_conclusion(record.document, extractor)
        return build_view_model(ledger, caller, document_id, extractor, str(first))
    default = record.document.conclusions[0].extractor
    name = pick_conclusion(record.document, extractor or default).extractor
    conclusion = next(each for each in explanation.conclusions if each.extractor == name)
    extractions = [each for each in explanation.extractions if each.extractor.name == name]
    current = next(each for each in extractions if each.current)
    entries = build_entries(current.extractor.definition, conclusion, explanation.answers)
    reading = record.contents.get(record.document.reading, Reading)
    return DocumentViewModel(
        explanation=explanation,
        conclusion=conclusion,
        extractions=extractions,
        history=[each for each in explanation.history if each.extractor == name],
        entries=entries,
        reading=reading,
        extractor=current.extractor.definition,
        has_approval=record.document.by_extractor[name].approval is not None,
        is_past=as_of is not None,
        timeline=timeline(present, name),
        state=present.document.state,
    )
