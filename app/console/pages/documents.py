"""The Documents page: upload, search and export."""

from dataclasses import replace
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.audit.export.export import Format
from app.console.rendering import page
from app.http.access import ServerDep, ServiceDep, Writer
from app.http.downloads import export_download
from app.http.filters import AsOf, SearchFilter
from app.http.ingestion import UploadQuery, receive_document
from app.http.paging import MAX_POSITION, take_page
from app.reading.limits import MAX_FILE_BYTES
from app.records.catalog.extractors import list_available
from app.state.catalog import ExtractorView
from app.state.search import newest_first, view_matches
from app.state.views import DocumentView
from onrecord.errors import Code, RefusalError

PAGE_SIZE = 50
FILTERS = ("reference", "status", "extractor", "since", "until", "state", "field", "equals")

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
    request: Request,
    server: ServerDep,
    criteria: SearchFilter,
    field: str | None = None,
    equals: str | None = None,
    before: Position = None,
) -> Response:
    ledger = server.service.ledger
    if equals is not None:
        if field is None:
            raise RefusalError(Code.INVALID_REQUEST, f"Choose the field that should be {equals!r}.")
        criteria = replace(criteria, values={field: equals})
    found = newest_first(ledger, criteria, PAGE_SIZE + 1, before)
    documents, older = take_page(found, PAGE_SIZE, lambda last: str(last.received.position))
    extractors = list_available(ledger)
    in_service = {each.name: each for each in extractors if not each.retired}
    given = request.query_params
    query: dict[str, object] = {name: given[name] for name in FILTERS if name in given}
    if criteria.metadata:
        query["metadata"] = given.getlist("metadata")
    return page(
        request,
        "documents.html",
        documents=list(view_matches(ledger, documents, criteria)),
        query=query,
        value=None if equals is None else f"{field}={equals}",
        before=before,
        older=older,
        extractors=sorted(in_service),
        extractor_names=sorted({each.name for each in extractors}),
        field_names=_searchable(extractors),
        has_engine=server.has_engine,
        max_bytes=MAX_FILE_BYTES,
    )


def _searchable(extractors: list[ExtractorView]) -> list[str]:
    names = set()
    for spec in (spec for each in extractors for spec in each.definition.all_fields):
        names |= {f"{spec.name}.{column.name}" for column in spec.fields} or {spec.name}
    return sorted(names)
