"""Routes that hide, keep or erase a document."""

from fastapi import APIRouter

from app.api.bodies import ReasonRequest
from app.http.auth.access import Admin, ServiceDep
from app.records.documents import retention
from app.records.documents.retention import Erasure, Hold, StateChange

router = APIRouter(prefix="/v1/documents/{document_id}", tags=["retention"])


@router.post("/withdrawal")
def withdraw_document(
    document_id: str, body: ReasonRequest, service: ServiceDep, caller: Admin
) -> StateChange:
    """Hides the document from all but auditors and admins. It can be reinstated."""
    return retention.withdraw(service.ledger, document_id, body.reason, actor=caller.id)


@router.post("/reinstatement")
def reinstate_document(
    document_id: str, body: ReasonRequest, service: ServiceDep, caller: Admin
) -> StateChange:
    """Undoes a withdrawal."""
    return retention.reinstate(service.ledger, document_id, body.reason, actor=caller.id)


@router.post("/holds", status_code=201)
def place_hold(document_id: str, body: ReasonRequest, service: ServiceDep, caller: Admin) -> Hold:
    """A legal hold: the document cannot be erased until every hold is released."""
    return retention.place_hold(service.ledger, document_id, body.reason, actor=caller.id)


@router.post("/holds/{hold_id}/release")
def release_hold(
    document_id: str, hold_id: str, body: ReasonRequest, service: ServiceDep, caller: Admin
) -> Hold:
    return retention.release_hold(
        service.ledger, document_id, hold_id, body.reason, actor=caller.id
    )


@router.post("/erasure")
def erase_document(
    document_id: str, body: ReasonRequest, service: ServiceDep, caller: Admin
) -> Erasure:
    """Erases the document for good. The reason is kept, so it should name no one."""
    days = service.settings.min_retention_days
    return retention.erase(
        service.ledger, document_id, body.reason, actor=caller.id, min_retention_days=days
    )
