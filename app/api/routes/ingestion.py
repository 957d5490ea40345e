"""Routes that ask for extractions."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from app.api.bodies import Body
from app.api.routes.search import Cursor, Wanted, find_page
from app.http.access import IdempotencyKey, Server, TheServer, TheService, Writer
from app.http.paging import DEFAULT_LIMIT, Limit, Page
from app.http.uploads import Upload, documented, take_upload
from app.queue.protocol import Job
from app.records.catalog import engines
from app.records.documents import conclude
from app.records.documents.ingest import (
    ExtractionOptions,
    ingest,
    reextract,
    reextract_page,
    require_queue_room,
)
from app.records.documents.submission import read_submission
from app.state.catalog import find_model
from app.state.record import load_document, pick_conclusion
from app.state.search import Filter
from app.state.views import ConclusionView, DocumentView, view_document, view_outcome
from ledger.format.contents import Contents
from ledger.format.events import ENGINES
from onrecord.errors import Code, RefusalError
from projections.catalog import fold_engines
from projections.document import Document

router = APIRouter(prefix="/v1", tags=["extraction"])

MAX_WAIT_SECONDS = 3600
Wait = Annotated[
    float,
    Query(
        ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the outcome before answering."
    ),
]
FORM_FIELDS = {
    "reference": "Your own id for the document, to find it by.",
    "metadata": "A JSON object to keep with it.",
    "password": "Opens an encrypted PDF. It is not stored.",
}


class Reextraction(Body):
    extractor: str | None = None
    """NAME or NAME@VERSION; by default the latest version of the document's own."""
    locale: str | None = None
    model: str | None = None
    """Refused unless this server, or with no engine of its own a worker, runs that model."""
    candidate: bool = False
    """A candidate does not become current until it is promoted."""


class ReparseRequest(Body):
    extractor: str | None = None
    """Needed only where the document has several."""


@router.post("/documents", status_code=202, openapi_extra=documented(**FORM_FIELDS))
async def send_document(
    request: Request,
    response: Response,
    server: TheServer,
    caller: Writer,
    extractor: Annotated[str, Query(description="NAME or NAME@VERSION.")],
    locale: Annotated[str | None, Query(description="Settles 03/04/2021 and 1.234.")] = None,
    wait: Wait = 0,
    reference: Annotated[str | None, Query(description=FORM_FIELDS["reference"])] = None,
    metadata: Annotated[str | None, Query(description=FORM_FIELDS["metadata"])] = None,
    idempotency_key: IdempotencyKey = None,
) -> DocumentView:
    """Answers once the document is on disk. From then on it is extracted, whatever crashes."""
    ledger, settings = server.service.ledger, server.service.settings
    await run_in_threadpool(
        require_queue_room,
        ledger,
        settings.max_pending,
        actor=caller.id,
        idempotency_key=idempotency_key,
    )

    def accept(upload: Upload) -> Job:
        order = _order(server, Reextraction(extractor=extractor, locale=locale))
        submission = read_submission(
            upload.file.read(),
            file_name=upload.file_name,
            reference=upload.fields.get("reference", reference),
            metadata=upload.fields.get("metadata", metadata),
            password=upload.fields.get("password"),
            charset=upload.charset,
        )
        return ingest(
            ledger,
            submission,
            order,
            actor=caller.id,
            idempotency_key=idempotency_key,
            retention_days=settings.min_retention_days,
        )

    job = await take_upload(request, server.intake, accept, *FORM_FIELDS)
    document = await _outcome(server, job, wait)
    response.headers["Location"] = f"/v1/documents/{document.id}"
    return await run_in_threadpool(view_document, ledger, document, Contents(ledger.parts))


@router.post("/documents/{document_id}/extractions", status_code=202)
async def reextract_document(
    document_id: str,
    server: TheServer,
    caller: Writer,
    body: Reextraction | None = None,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> ConclusionView:
    """A new extraction of the stored text. The earlier ones stay on record."""
    ledger = server.service.ledger

    def accept() -> Job:
        order = _order(server, body or Reextraction())
        return reextract(
            ledger,
            document_id,
            order,
            actor=caller.id,
            idempotency_key=idempotency_key,
            max_pending=server.service.settings.max_pending,
        )

    job = await run_in_threadpool(accept)
    document = await _outcome(server, job, wait)
    return await run_in_threadpool(
        view_outcome, document, job.extraction_id, Contents(ledger.parts)
    )


@router.post("/extractions", status_code=202)
def reextract_documents(
    server: TheServer,
    caller: Writer,
    wanted: Wanted,
    body: Reextraction,
    everything: Annotated[bool, Query(alias="all", description="Needed with no filter.")] = False,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_LIMIT,
    idempotency_key: IdempotencyKey = None,
) -> Page[Job]:
    """Re-extracts a page of the documents that the query selects."""
    if wanted.state != "active":
        raise RefusalError(Code.INVALID_REQUEST, "Only active documents can be re-extracted.")
    if not everything and wanted == Filter(with_withdrawn=wanted.with_withdrawn):
        raise RefusalError(Code.INVALID_REQUEST, "Give a filter, or all=true for every document.")
    ledger = server.service.ledger
    order = _order(server, body)
    documents, next_cursor = find_page(ledger, wanted, None, cursor, limit)
    jobs = reextract_page(
        ledger,
        [(found.id, each) for found in documents for each in order.for_matches(found, wanted)],
        actor=caller.id,
        idempotency_key=idempotency_key,
        max_pending=server.service.settings.max_pending,
    )
    return Page(items=jobs, next_cursor=next_cursor)


@router.post("/documents/{document_id}/parses")
def reparse_document(
    document_id: str, service: TheService, caller: Writer, body: ReparseRequest | None = None
) -> conclude.Reparsed:
    """Derives the current extraction's fields again from its stored output, with no model."""
    extractor = body.extractor if body else None
    conclusion = pick_conclusion(load_document(service.ledger, document_id), extractor)
    job = Job(document_id, conclusion.current.extraction.id)
    return conclude.reparse(service.ledger, job, actor=caller.id)


def _order(server: Server, body: Reextraction) -> ExtractionOptions:
    model = body.model
    if server.has_engine:
        info = server.service.engine.info
        engines.require_model_in_service(engines.register(server.service.ledger, info))
        if model not in (None, info.model.name):
            raise RefusalError(
                Code.OTHER_MODEL,
                f"This server runs {info.model.name}. For another: `onrecord reextract --model`.",
            )
    elif model is not None:
        # Work for a model that no worker has ever run would wait for ever.
        known = find_model(fold_engines(server.service.ledger.about(ENGINES)), model)
        names = [engines.require_model_in_service(each).registered.event.model for each in known]
        model = model if model in names else names[-1]
    return ExtractionOptions(body.extractor, body.locale, model, body.candidate)


async def _outcome(server: Server, job: Job, wait: float) -> Document:
    """The document once the extraction has ended, or as it is at the deadline or a shutdown."""
    changed = asyncio.Event()
    deadline = asyncio.get_running_loop().time() + wait
    with server.tail.listening(lambda _: changed.set(), job.document_id):
        while True:
            changed.clear()
            document = await run_in_threadpool(
                load_document, server.service.ledger, job.document_id
            )
            left = deadline - asyncio.get_running_loop().time()
            if (
                left <= 0
                or server.stopping.is_set()
                or document.extractions[job.extraction_id].status != "pending"
            ):
                return document
            either = [asyncio.ensure_future(each.wait()) for each in (changed, server.stopping)]
            try:
                await asyncio.wait(either, timeout=left, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for waiter in either:
                    waiter.cancel()
