"""The Documents page: upload, search and export."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.audit.export.export import Format
from app.console.rendering import page
from app.console.view_models.search_form import SearchBoxes, read_search
from app.http.auth.access import AnyRole, ServerDep, ServiceDep, Writer
from app.http.downloads import export_download
from app.http.filters import AsOf, SearchFilter
from app.http.ingestion import UploadQuery, receive_document
from app.http.paging import MAX_POSITION, take_page
from app.reading.limits import MAX_FILE_BYTES
from app.records.catalog.extractors import list_available
from app.state.search import newest_first, searchable_fields, view_matches
from app.state.views import DocumentView

PAGE_SIZE = 50

Position = Annotated[int | None, Query(ge=-1, le=MAX_POSITION)]

router = APIRouter(prefix="/console")


@router.post("/documents", status_code=HTTPStatus.ACCEPTED)
async def upload_document(
    request: Request, response: Response, server: ServerDep, caller: Writer, parameters: UploadQuery
) -> DocumentView:
    return await receive_document(request, response, server, caller, parameters)


@router.get("/export")
def export_conclusions(
    service: ServiceDep, criteria: SearchFilter, as_of: AsOf = None, format: Format = "jsonl"
) -> Response:
    return export_download(service.ledger, criteria, as_of, format)


@router.get("/documents")
def documents_page(
    request: Request, server: ServerDep, caller: AnyRole, boxes: Annotated[SearchBoxes, Query()]
) -> Response:
    ledger = server.service.ledger
    search = read_search(ledger, boxes, caller)
    criteria = search.criteria
    found = [] if search.faults else newest_first(ledger, criteria, PAGE_SIZE + 1, boxes.before)
    documents, older = take_page(found, PAGE_SIZE, lambda last: str(last.received.position))
    extractors = list_available(ledger)
    in_service = {each.name: each for each in extractors if not each.retired}
    specs = (spec for each in extractors for spec in each.definition.all_fields)
    return page(
        request,
        "documents.html",
        search.status,
        documents=list(view_matches(ledger, documents, criteria)),
        boxes=boxes,
        faults=search.faults,
        query=boxes.filled,
        before=boxes.before,
        older=older,
        extractors=sorted(in_service),
        extractor_names=sorted({each.name for each in extractors}),
        field_names=sorted({name for name, _ in searchable_fields(specs)}),
        has_engine=server.has_engine,
        max_bytes=MAX_FILE_BYTES,
    )
