"""Routes that upload, re-extract and re-parse documents."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.bodies import RequestBody
from app.api.routes.documents.search import Cursor, find_page
from app.audit.explain.waiting import with_waiting_reason
from app.http.auth.access import IdempotencyKey, ServerDep, ServerState, ServiceDep, Writer
from app.http.filters import SearchFilter
from app.http.ingestion import (
    FORM_FIELDS,
    UploadQuery,
    Wait,
    receive_document,
    resolve_model,
    wait_for_outcome,
)
from app.http.paging import DEFAULT_LIMIT, Limit, Page
from app.http.uploads import upload_schema
from app.queue.protocol import Job
from app.records.documents import conclude
from app.records.documents.ingest import (
    ExtractionOptions,
    reextract,
    reextract_page,
    select_targets,
)
from app.state.record import load_document, pick_conclusion
from app.state.search import Filter
from app.state.views import ConclusionView, DocumentView, view_outcome
from ledger.format.contents import Contents
from onrecord.errors import Code, RefusalError

router = APIRouter(prefix="/v1", tags=["extraction"])


class ReextractionRequest(RequestBody):
    extractor: str | None = None
    """NAME or NAME@VERSION; by default the latest version of the document's own."""
    locale: str | None = None
    model: str | None = None
    """Refused unless this server, or with no engine of its own a worker, runs that model."""
    candidate: bool = False
    """A candidate does not become current until it is promoted."""


class ReparseRequest(RequestBody):
    extractor: str | None = None
    """Needed only where the document has several."""


@router.post("/documents", status_code=202, openapi_extra=upload_schema(**FORM_FIELDS))
async def send_document(
    request: Request,
    response: Response,
    server: ServerDep,
    caller: Writer,
    parameters: UploadQuery,
) -> DocumentView:
    """Stores a document and queues its extraction. After the response, no crash loses either."""
    return await receive_document(request, response, server, caller, parameters)


@router.post("/documents/{document_id}/extractions", status_code=202)
async def reextract_document(
    document_id: str,
    server: ServerDep,
    caller: Writer,
    body: ReextractionRequest | None = None,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> ConclusionView:
    """A new extraction of the stored text. The earlier ones stay on record."""
    ledger = server.service.ledger

    def accept() -> Job:
        options = _extraction_options(server, body or ReextractionRequest())
        return reextract(
            ledger,
            document_id,
            options,
            actor=caller.id,
            idempotency_key=idempotency_key,
            max_pending=server.service.settings.max_pending,
        )

    job = await run_in_threadpool(accept)
    document = await wait_for_outcome(server, job, wait)
    view = await run_in_threadpool(
        view_outcome, document, job.extraction_id, Contents(ledger.parts)
    )
    return await run_in_threadpool(with_waiting_reason, ledger, document, view)


@router.post("/extractions", status_code=202)
def reextract_documents(
    server: ServerDep,
    caller: Writer,
    criteria: SearchFilter,
    body: ReextractionRequest,
    everything: Annotated[bool, Query(alias="all", description="Needed with no filter.")] = False,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_LIMIT,
    idempotency_key: IdempotencyKey = None,
) -> Page[Job]:
    """Re-extracts a page of the documents that the query selects: all of the page, or none."""
    if criteria.state != "active":
        raise RefusalError(Code.INVALID_REQUEST, "Only active documents can be re-extracted.")
    if not everything and criteria == Filter(with_withdrawn=criteria.with_withdrawn):
        raise RefusalError(Code.INVALID_REQUEST, "Give a filter, or all=true for every document.")
    ledger = server.service.ledger
    options = _extraction_options(server, body)
    documents, next_cursor = find_page(ledger, criteria, None, cursor, limit)
    jobs = reextract_page(
        ledger,
        select_targets(documents, criteria, options),
        actor=caller.id,
        idempotency_key=idempotency_key,
        max_pending=server.service.settings.max_pending,
    )
    return Page(items=jobs, next_cursor=next_cursor)


@router.post("/documents/{document_id}/parses")
def reparse_document(
    document_id: str, service: ServiceDep, caller: Writer, body: ReparseRequest | None = None
) -> conclude.Reparsed:
    """Derives the current extraction's fields again from its stored output, with no model."""
    extractor = body.extractor if body else None
    conclusion = pick_conclusion(load_document(service.ledger, document_id), extractor)
    job = Job(document_id, conclusion.current.extraction.id)
    return conclude.reparse(service.ledger, job, actor=caller.id)


def _extraction_options(server: ServerState, body: ReextractionRequest) -> ExtractionOptions:
    model = resolve_model(server, body.model)
    return ExtractionOptions(body.extractor, body.locale, model, body.candidate)
