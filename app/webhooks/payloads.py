"""What a webhook says: the events that a caller would want to hear of, under stable names.

A notice is made from envelopes alone, so it cannot hold anything from a document.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ledger.format import events as e
from ledger.format.envelope import Envelope
from ledger.store.ledger import Ledger
from onrecord.proofs.merkle import leaf_hash
from projections.document import Document, fold_document

STATE_CHANGES: dict[type[e.Event], str] = {
    e.DocumentWithdrawn: "document.withdrawn",
    e.DocumentReinstated: "document.reinstated",
    e.DocumentErased: "document.erased",
}
MAY_CONCLUDE = (
    e.ExtractionConcluded,
    e.ExtractionReparsed,
    e.ExtractionPromoted,
    e.ConclusionReviewed,
)


@dataclass(frozen=True)
class Payload:
    envelope: Envelope
    type: str
    details: dict[str, str]

    @property
    def id(self) -> str:
        """The same on every attempt. A position would come again after a restore."""
        return f"msg_{leaf_hash(self.envelope.raw).hex()[:32]}"

    @property
    def payload(self) -> dict[str, object]:
        about = {"document_id": self.envelope.subject, "position": self.envelope.position}
        return {"type": self.type, "timestamp": self.envelope.time, "data": about | self.details}


def payloads(ledger: Ledger, envelopes: Sequence[Envelope]) -> list[Payload]:
    """At most one for each event, in their order."""
    kinds: tuple[type[e.Event], ...] = (*STATE_CHANGES, *MAY_CONCLUDE, e.ExtractionFailed)
    telling = [each for each in envelopes if isinstance(each.event, kinds)]
    if not telling:
        return []
    histories = ledger.about_many({each.subject for each in telling}, through=telling[-1].position)
    documents = {id_: fold_document(history) for id_, history in histories.items()}
    return [
        notice
        for each in telling
        if (document := documents[each.subject]) and (notice := _notice(document, each))
    ]


def _notice(document: Document, envelope: Envelope) -> Payload | None:
    event = envelope.event
    if name := STATE_CHANGES.get(type(event)):
        return Payload(envelope, name, {})
    if isinstance(event, e.ExtractionFailed):
        named = _named(document, event.extraction_id)
        return Payload(envelope, "extraction.failed", named | {"code": event.code})
    for conclusion in document.conclusions:
        concluded = (revision for revision in conclusion.history if revision.findings)
        for count, revision in enumerate(concluded):
            if revision.position == envelope.position:
                how = {"status": revision.status, "cause": revision.cause}
                name = "conclusion.changed" if count else "conclusion.ready"
                return Payload(envelope, name, _named(document, revision.extraction.id) | how)
    if (
        isinstance(event, e.ExtractionConcluded)
        and document.extractions[event.extraction_id].request.candidate
    ):
        return Payload(envelope, "candidate.ready", _named(document, event.extraction_id))
    return None


def _named(document: Document, extraction_id: str) -> dict[str, str]:
    extractor = document.extractions[extraction_id].request.extractor
    return {"extractor": extractor, "extraction_id": extraction_id}
