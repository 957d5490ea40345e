"""Routes with which a person says what kind a document is, and where a file splits."""

from fastapi import APIRouter

from app.api.bodies import ReasonRequest
from app.http.auth.access import Reviewer, ServiceDep
from app.records.intake.kinds import set_kind
from app.records.intake.splits import set_split
from app.state.intake import view_with_found
from app.state.record import load_document
from app.state.views import DocumentView

router = APIRouter(prefix="/v1/documents/{document_id}", tags=["review"])


class KindRequest(ReasonRequest):
    extractor: str | None
    """NAME or NAME@VERSION. Null says that it is of no kind to extract."""


class SplitRequest(ReasonRequest):
    starts: list[int]
    """The pages, from 1, that start a document. With none, the file is one document."""
    password: str | None = None
    """Opens an encrypted PDF. It is not stored."""


@router.post("/kind", status_code=202)
def classify_document(
    document_id: str, body: KindRequest, service: ServiceDep, caller: Reviewer
) -> DocumentView:
    """Sets the kind and queues its extraction. Conclusions by other extractors are set aside."""
    ledger = service.ledger
    set_kind(ledger, document_id, body.extractor, body.reason, actor=caller.id)
    return view_with_found(ledger, load_document(ledger, document_id))


@router.post("/split", status_code=202)
def split_document(
    document_id: str, body: SplitRequest, service: ServiceDep, caller: Reviewer
) -> DocumentView:
    """Splits a PDF or a scan anew. Earlier parts with other pages are withdrawn."""
    ledger = service.ledger
    set_split(
        ledger, document_id, body.starts, body.reason, actor=caller.id, password=body.password
    )
    return view_with_found(ledger, load_document(ledger, document_id))
