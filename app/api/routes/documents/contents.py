"""Routes that read one document."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from app.audit.explain.explain import explain
from app.audit.explain.explanation import Explanation
from app.audit.explain.waiting import with_waiting_reasons
from app.http.auth.access import SEE_WITHDRAWN, AnyRole, ServiceDep, VisibleDocument
from app.http.downloads import Download, file_download
from app.http.filters import AsOf
from app.reading.result import Reading
from app.state.intake import view_with_found
from app.state.record import require_content
from app.state.views import DocumentView
from ledger.format.contents import Contents

router = APIRouter(prefix="/v1/documents/{document_id}", tags=["documents"])


@router.get("")
def get_document(document: VisibleDocument, service: ServiceDep) -> DocumentView:
    """The document's state, and one conclusion for each extractor that it went through."""
    view = view_with_found(service.ledger, document)
    return with_waiting_reasons(service.ledger, document, view)


@router.get("/file", response_class=Download)
def get_file(document: VisibleDocument, service: ServiceDep) -> Download:
    """The original file, byte for byte."""
    return file_download(service.ledger, document)


@router.get("/text", response_class=PlainTextResponse)
def get_text(document: VisibleDocument, service: ServiceDep) -> str:
    """The stored text. Evidence offsets count code points in it."""
    require_content(document)
    return Contents(service.ledger.parts).require(document.reading, Reading).text


@router.get("/explanation")
def get_explanation(
    document: VisibleDocument,
    service: ServiceDep,
    caller: AnyRole,
    as_of: AsOf = None,
    field: str | None = None,
    extractor: str | None = None,
) -> Explanation:
    """What was concluded, and why. `field` narrows the answers and the history's changes."""
    return explain(
        service.ledger,
        document.id,
        as_of=as_of,
        extractor=extractor,
        field=field,
        with_withdrawn=caller.role in SEE_WITHDRAWN,
    )
