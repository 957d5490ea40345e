"""Routes for corrections, approvals, promotions and decisions."""

from fastapi import APIRouter
from pydantic import JsonValue

from app.api.bodies import ReasonRequest, RequestBody
from app.extraction.text.spans import TextSpan
from app.http.auth.access import Decider, IdempotencyKey, Reviewer, ServiceDep
from app.records.documents import review
from app.records.documents.decisions import decide
from app.state.changes import DecisionView
from app.state.views import ConclusionView

router = APIRouter(prefix="/v1", tags=["review"])


class ApprovalRequest(ReasonRequest):
    revision: int
    """The `revision` of the conclusion that you looked at. If it has changed since, 409."""
    extractor: str | None = None
    """Needed only where the document has several."""


class Place(RequestBody):
    """Code point offsets into the stored text."""

    start: int
    end: int


class CorrectionRequest(ApprovalRequest):
    fields: dict[str, JsonValue]
    """New values by path: `total`, `items.2`, `items.2.amount`. null means absent."""
    evidence: dict[str, Place] | None = None
    """Where a value stands, by path. Without it, the likeliest occurrence is the evidence."""


class DecisionRequest(RequestBody):
    action: str
    """What you did, such as "paid invoice 77"."""
    revision: int | None = None
    """The revision that you acted on; by default the current one."""
    extractor: str | None = None


@router.post("/documents/{document_id}/corrections")
def correct_conclusion(
    document_id: str, body: CorrectionRequest, service: ServiceDep, caller: Reviewer
) -> ConclusionView:
    """Replaces the model's values with a person's. They survive re-extraction."""
    return review.correct(
        service.ledger,
        document_id,
        body.fields,
        body.reason,
        actor=caller.id,
        extractor=body.extractor,
        revision=body.revision,
        places={path: TextSpan(at.start, at.end) for path, at in (body.evidence or {}).items()},
    )


@router.post("/documents/{document_id}/approvals")
def approve_conclusion(
    document_id: str, body: ApprovalRequest, service: ServiceDep, caller: Reviewer
) -> ConclusionView:
    """Accepts the conclusion as it stands."""
    return review.approve(
        service.ledger,
        document_id,
        body.reason,
        actor=caller.id,
        extractor=body.extractor,
        revision=body.revision,
    )


@router.post("/documents/{document_id}/approvals/revocation")
def revoke_approval(
    document_id: str, body: ApprovalRequest, service: ServiceDep, caller: Reviewer
) -> ConclusionView:
    """Takes back every approval. The conclusion returns to review, and nothing learns from it."""
    return review.revoke_approval(
        service.ledger,
        document_id,
        body.reason,
        actor=caller.id,
        extractor=body.extractor,
        revision=body.revision,
    )


@router.post("/extractions/{extraction_id}/promotion")
def promote_extraction(
    extraction_id: str, body: ReasonRequest, service: ServiceDep, caller: Reviewer
) -> ConclusionView:
    """Makes a candidate current, or an earlier extraction current again."""
    return review.promote(service.ledger, extraction_id, body.reason, actor=caller.id)


@router.post("/documents/{document_id}/decisions", status_code=201)
def record_decision(
    document_id: str,
    body: DecisionRequest,
    service: ServiceDep,
    caller: Decider,
    idempotency_key: IdempotencyKey = None,
) -> DecisionView:
    """Records that you acted on the conclusion."""
    return decide(
        service.ledger,
        document_id,
        body.action,
        actor=caller.id,
        extractor=body.extractor,
        revision=body.revision,
        idempotency_key=idempotency_key,
    )
