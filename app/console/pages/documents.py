"""The Documents page: upload, search and export."""

from dataclasses import replace
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.api.routes.ingestion import send_document
from app.api.routes.proofs import MAX_POSITION
from app.api.routes.search import Wanted, export_conclusions
from app.audit.search.latest import newest_first
from app.console.rendering import page
from app.http.access import TheServer
from app.http.paging import take_page
from app.reading.limits import MAX_FILE_BYTES
from app.records.catalog.extractors import available
from app.state.catalog import ExtractorView
from app.state.search import view_matches
from onrecord.errors import Code, RefusalError

PAGE_SIZE = 50
FILTERS = ("reference", "status", "extractor", "since", "until", "state", "field", "equals")

Position = Annotated[int | None, Query(ge=-1, le=MAX_POSITION)]

router = APIRouter(prefix="/console")
# The API's own handlers, role rules and all, behind the console's gate.
router.post("/documents", status_code=HTTPStatus.ACCEPTED)(send_document)
router.get("/export")(export_conclusions)


@router.get("/documents")
def documents_page(
    request: Request,
    server: TheServer,
    wanted: Wanted,
    field: str | None = None,
    equals: str | None = None,
    before: Position = None,
) -> Response:
    ledger = server.service.ledger
    if equals is not None:
        if field is None:
            raise RefusalError(Code.INVALID_REQUEST, f"Choose the field that should be {equals!r}.")
        wanted = replace(wanted, values={field: equals})
    found = newest_first(ledger, wanted, PAGE_SIZE + 1, before)
    documents, older = take_page(found, PAGE_SIZE, lambda last: str(last.received.position))
    extractors = available(ledger)
    in_service = {each.name: each for each in extractors if not each.retired}
    return page(
        request,
        "documents.html",
        documents=list(view_matches(ledger, documents, wanted)),
        query={
            name: request.query_params[name] for name in FILTERS if name in request.query_params
        },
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
    for spec in (spec for each in extractors for spec in each.definition.fields):
        names |= {f"{spec.name}.{column.name}" for column in spec.fields} or {spec.name}
    return sorted(names)
