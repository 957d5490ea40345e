"""Events of people reviewing a conclusion, or acting on it."""

from ledger.format.events.base import event_type
from ledger.format.events.documents import DocumentEvent
from ledger.format.events.extractions import FindingsRef
from ledger.format.parts import PartRef


class ConclusionEvent(DocumentEvent):
    extractor: str


class ConclusionReviewed(ConclusionEvent):
    findings: FindingsRef
    """The whole conclusion after the review."""
    reason: PartRef
    terms: PartRef
    """The search terms that index the document as a precedent."""


@event_type
class FieldsCorrected(ConclusionReviewed):
    fields: tuple[str, ...]


@event_type
class ConclusionApproved(ConclusionReviewed):
    pass


@event_type
class ApprovalRevoked(ConclusionEvent):
    """Every approval so far is taken back. Corrections stand."""

    findings: FindingsRef
    """The whole conclusion afterwards."""
    reason: PartRef


@event_type
class DecisionRecorded(ConclusionEvent):
    decision_id: str
    revision: int
    """The revision of the conclusion that was acted on."""
    action: PartRef
