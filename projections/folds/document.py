"""Folds a document's events into its state. It reads envelopes only, never parts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ledger.format import events as e
from ledger.format.envelope import Envelope
from ledger.format.parts import PartRef
from projections.folds.conclusion import Conclusion
from projections.folds.extraction import Extraction
from projections.folds.fact import Fact, to_fact, unknown_event
from projections.folds.intake import INTAKE_EVENTS, Intake, KindStatus

State = Literal["active", "withdrawn", "erased"]


@dataclass(slots=True)
class Document:
    envelopes: Sequence[Envelope]
    received: Fact[e.DocumentReceived]
    reading: PartRef
    state: State = "active"
    holds: dict[str, Fact[e.HoldPlaced]] = field(default_factory=dict)
    extractions: dict[str, Extraction] = field(default_factory=dict)
    decisions: list[Fact[e.DecisionRecorded]] = field(default_factory=list)
    by_extractor: dict[str, Conclusion] = field(default_factory=dict)
    intake: Intake = field(default_factory=Intake)

    @property
    def id(self) -> str:
        return self.received.event.document_id

    @property
    def conclusions(self) -> list[Conclusion]:
        """Leaves out extractors that have only candidates, and those that intake set aside."""
        if self.intake.is_parent:
            return []
        former = self.intake.former_kinds
        return [x for x in self.by_extractor.values() if x.history and x.extractor not in former]

    @property
    def kind_status(self) -> KindStatus | None:
        """Set while an active document waits to be given a kind."""
        status = self.intake.status
        return status if status and self.state == "active" and not self.conclusions else None

    @property
    def expected_version(self) -> dict[str, int]:
        """The `unchanged` argument for an append that was decided on this state."""
        return {self.id: self.envelopes[-1].position}


def fold_document(envelopes: Sequence[Envelope]) -> Document | None:
    """None if the events are not a document's, or stop before it has been read."""
    match [envelope.event for envelope in envelopes[:2]]:
        case [e.DocumentReceived() as received, e.DocumentRead(reading=reading)]:
            document = Document(envelopes, to_fact(received, envelopes[0]), reading)
        case _:
            return None
    for envelope in envelopes[2:]:
        _apply(document, envelope)
    return document


def _apply(document: Document, envelope: Envelope) -> None:
    match event := envelope.event:
        case _ if isinstance(event, INTAKE_EVENTS):
            document.intake.apply(envelope, list(document.by_extractor))
        case e.ExtractionRequested():
            if not event.candidate:
                document.intake.former_kinds.discard(event.extractor)
            extraction = Extraction(to_fact(event, envelope))
            document.extractions[extraction.id] = extraction
            conclusion = Conclusion(event.extractor)
            document.by_extractor.setdefault(event.extractor, conclusion).requested(extraction)
        case e.ExtractionEvent():
            _apply_to_extraction(document, event.extraction_id, envelope)
        case e.FieldsCorrected():
            document.by_extractor[event.extractor].corrected(to_fact(event, envelope))
        case e.ConclusionApproved():
            document.by_extractor[event.extractor].approved(to_fact(event, envelope))
        case e.ApprovalRevoked():
            document.by_extractor[event.extractor].revoked(to_fact(event, envelope))
        case e.DecisionRecorded():
            document.decisions.append(to_fact(event, envelope))
        case e.HoldPlaced():
            document.holds[event.hold_id] = to_fact(event, envelope)
        case e.HoldReleased():
            del document.holds[event.hold_id]
        case e.DocumentWithdrawn():
            document.state = "withdrawn"
        case e.DocumentReinstated():
            document.state = "active"
        case e.DocumentErased():
            document.state = "erased"
        case _:
            raise unknown_event(envelope)


def _apply_to_extraction(document: Document, extraction_id: str, envelope: Envelope) -> None:
    extraction = document.extractions[extraction_id]
    conclusion = document.by_extractor[extraction.request.extractor]
    match event := envelope.event:
        case e.ExtractionInterrupted():
            extraction.num_interruptions += 1
        case e.ModelAnswered():
            extraction.calls.append(to_fact(event, envelope))
        case e.AnswerReported():
            extraction.reported = to_fact(event, envelope)
        case e.ExtractionConcluded():
            extraction.attempt = event.attempt
            extraction.parses.append(concluded := to_fact(event, envelope))
            conclusion.concluded(extraction, concluded)
        case e.ExtractionFailed():
            extraction.attempt = event.attempt
            extraction.failure = to_fact(event, envelope)
            conclusion.failed(extraction, extraction.failure)
        case e.ExtractionReparsed():
            extraction.parses.append(reparsed := to_fact(event, envelope))
            conclusion.reparsed(extraction, reparsed)
        case e.ExtractionPromoted():
            conclusion.promoted(extraction, to_fact(event, envelope))
        case _:
            raise unknown_event(envelope)
