"""Maps ledger events to webhook payloads with stable type names.

Payloads are built from envelopes alone, so they cannot hold a document's content.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ledger.format import events as e
from ledger.format.envelope import Envelope
from ledger.store.ledger import Ledger
from onrecord.proofs.merkle import leaf_hash
from projections.folds.document import Document, fold_document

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
    e.ApprovalRevoked,
)


@dataclass(frozen=True)
class Payload:
    envelope: Envelope
    type: str
    details: dict[str, str]

    @property
    def id(self) -> str:
        """The same on every attempt. It is a hash, because positions can repeat after a restore."""
        return f"msg_{leaf_hash(self.envelope.raw).hex()[:32]}"

    @property
    def body(self) -> dict[str, object]:
        about = {"document_id": self.envelope.subject, "position": self.envelope.position}
        return {"type": self.type, "timestamp": self.envelope.time, "data": about | self.details}


def payloads(ledger: Ledger, envelopes: Sequence[Envelope]) -> list[Payload]:
    """Returns at most one payload for each event, in ledger order."""
    kinds: tuple[type[e.Event], ...] = (
        *STATE_CHANGES,
        *MAY_CONCLUDE,
        e.ExtractionFailed,
        e.KindDecided,
    )
    relevant = [each for each in envelopes if isinstance(each.event, kinds)]
    if not relevant:
        return []
    histories = ledger.about_many({x.subject for x in relevant}, through=relevant[-1].position)
    documents = {id_: fold_document(history) for id_, history in histories.items()}
    return [
        payload
        for each in relevant
        if (document := documents[each.subject]) and (payload := _payload_for(document, each))
    ]


def _payload_for(document: Document, envelope: Envelope) -> Payload | None:
    event = envelope.event
    if name := STATE_CHANGES.get(type(event)):
        return Payload(envelope, name, {})
    if isinstance(event, e.KindDecided):
        if event.decided_by == "person":
            return Payload(envelope, "kind.corrected", {})
        return None if event.extractor else Payload(envelope, "kind.unknown", {})
    if isinstance(event, e.ExtractionFailed):
        ids = _extraction_ids(document, event.extraction_id)
        return Payload(envelope, "extraction.failed", ids | {"code": event.code})
    for conclusion in document.by_extractor.values():
        concluded = (revision for revision in conclusion.history if revision.findings)
        for count, revision in enumerate(concluded):
            if revision.position == envelope.position:
                change = {"status": revision.status, "cause": revision.cause}
                name = "conclusion.changed" if count else "conclusion.ready"
                ids = _extraction_ids(document, revision.extraction.id)
                return Payload(envelope, name, ids | change)
    if (
        isinstance(event, e.ExtractionConcluded)
        and document.extractions[event.extraction_id].request.candidate
    ):
        return Payload(envelope, "candidate.ready", _extraction_ids(document, event.extraction_id))
    return None


def _extraction_ids(document: Document, extraction_id: str) -> dict[str, str]:
    extractor = document.extractions[extraction_id].request.extractor
    return {"extractor": extractor, "extraction_id": extraction_id}
