"""Routes that read one document."""

from urllib.parse import quote

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from app.api.routes.search import AsOf
from app.audit.explain.explain import explain
from app.audit.explain.explanation import Explanation
from app.http.access import SEE_WITHDRAWN, Anyone, TheService, VisibleDocument
from app.reading.result import Reading
from app.state.record import require_content
from app.state.views import DocumentView, view_document
from ledger.format.contents import Contents, DocumentLabel

router = APIRouter(prefix="/v1/documents/{document_id}", tags=["documents"])


class Download(Response):
    """Never shown as a page, whatever the bytes are."""

    media_type = "application/octet-stream"

    @classmethod
    def named(cls, name: str, data: bytes) -> "Download":
        disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
        return cls(data, headers={"Content-Disposition": disposition})


@router.get("")
def get_document(document: VisibleDocument, service: TheService) -> DocumentView:
    """Its state, and one conclusion for each extractor that it went through."""
    return view_document(service.ledger, document, Contents(service.ledger.parts))


@router.get("/file", response_class=Download)
def get_file(document: VisibleDocument, service: TheService) -> Download:
    """The bytes that were sent."""
    require_content(document)
    contents, received = Contents(service.ledger.parts), document.received.event
    name = contents.require(received.label, DocumentLabel).file_name or document.id
    return Download.named(name, contents.require_part(received.file).content)


@router.get("/text", response_class=PlainTextResponse)
def get_text(document: VisibleDocument, service: TheService) -> str:
    """The text that evidence offsets count code points in."""
    require_content(document)
    return Contents(service.ledger.parts).require(document.reading, Reading).text


@router.get("/explanation")
def get_explanation(
    document: VisibleDocument,
    service: TheService,
    caller: Anyone,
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
