"""The timeline: the events that a document's page can be shown as of."""

from dataclasses import dataclass

from app.audit.explain.explanation import Happening
from app.audit.explain.summaries import summarise_event
from app.state.record import DocumentRecord
from ledger.format import events as e

TITLES: dict[type[e.Event], str] = {
    e.ExtractionRequested: "Requested again",
    e.ExtractionInterrupted: "Interrupted",
    e.AnswerReported: "Answer reported",
    e.ExtractionConcluded: "Extracted",
    e.ExtractionFailed: "Failed",
    e.ExtractionReparsed: "Parsed again",
    e.ExtractionPromoted: "Promoted",
    e.FieldsCorrected: "Corrected",
    e.ConclusionApproved: "Approved",
    e.ApprovalRevoked: "Approval revoked",
    e.DecisionRecorded: "Acted on",
    e.HoldPlaced: "Hold placed",
    e.HoldReleased: "Hold released",
    e.DocumentWithdrawn: "Withdrawn",
    e.DocumentReinstated: "Reinstated",
    e.DocumentErased: "Erased",
}


@dataclass(frozen=True)
class TimelineEntry:
    title: str
    happening: Happening


def timeline(record: DocumentRecord, extractor: str) -> list[TimelineEntry]:
    """The document's own events and one extractor's, from that extractor's first request."""
    document, entries = record.document, []
    first = document.by_extractor[extractor].history[0].position
    for envelope in document.envelopes:
        match event := envelope.event:
            case e.ExtractionEvent():
                whose = document.extractions[event.extraction_id].request.extractor
            case e.ConclusionEvent():
                whose = event.extractor
            case _:
                whose = extractor
        if whose == extractor and envelope.position >= first and type(event) in TITLES:
            title = TITLES[type(event)]
            if envelope.position == first:
                title = "Received" if envelope is document.envelopes[2] else "Requested"
            entries.append(TimelineEntry(title, summarise_event(record, envelope)))
    return entries
