"""Routes that upload, re-extract and re-parse documents."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.bodies import RequestBody
from app.api.routes.search import Cursor, find_page
from app.http.access import IdempotencyKey, ServerDep, ServerState, ServiceDep, Writer
from app.http.filters import SearchFilter
from app.http.ingestion import FORM_FIELDS, receive_document, resolve_model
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
from app.state.views import ConclusionView, DocumentView, view_document, view_outcome
from ledger.format.contents import Contents
from onrecord.errors import Code, RefusalError
from projections.document import Document

router = APIRouter(prefix="/v1", tags=["extraction"])

MAX_WAIT_SECONDS = 3600
Wait = Annotated[
    float,
    Query(
        ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the outcome before answering."
    ),
]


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
    extractor: Annotated[str, Query(description="NAME or NAME@VERSION.")],
    locale: Annotated[str | None, Query(description="Settles 03/04/2021 and 1.234.")] = None,
    wait: Wait = 0,
    reference: Annotated[str | None, Query(description=FORM_FIELDS["reference"])] = None,
    metadata: Annotated[str | None, Query(description=FORM_FIELDS["metadata"])] = None,
    idempotency_key: IdempotencyKey = None,
) -> DocumentView:
    """Stores a document and queues its extraction. After the response, no crash loses either."""
    ledger, options = server.service.ledger, ExtractionOptions(extractor, locale)
    job = await receive_document(
        request, server, caller, options, reference, metadata, idempotency_key
    )
    document = await _wait_for_outcome(server, job, wait)
    response.headers["Location"] = f"/v1/documents/{document.id}"
    return await run_in_threadpool(view_document, ledger, document, Contents(ledger.parts))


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
    document = await _wait_for_outcome(server, job, wait)
    return await run_in_threadpool(
        view_outcome, document, job.extraction_id, Contents(ledger.parts)
    )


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


async def _wait_for_outcome(server: ServerState, job: Job, wait: float) -> Document:
    """Returns the document when the extraction ends, the wait runs out or the server stops."""
    changed = asyncio.Event()
    deadline = asyncio.get_running_loop().time() + wait
    with server.subscription.listening(lambda _: changed.set(), job.document_id):
        while True:
            changed.clear()
            document = await run_in_threadpool(
                load_document, server.service.ledger, job.document_id
            )
            remaining = deadline - asyncio.get_running_loop().time()
            if (
                remaining <= 0
                or server.stopping.is_set()
                or document.extractions[job.extraction_id].status != "pending"
            ):
                return document
            waiters = [asyncio.ensure_future(each.wait()) for each in (changed, server.stopping)]
            try:
                await asyncio.wait(waiters, timeout=remaining, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for waiter in waiters:
                    waiter.cancel()
