"""Stores an upload and waits for its outcome, for both the API and the console."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from app.audit.explain.waiting import with_waiting_reasons
from app.http.auth.access import IdempotencyKey, ServerState
from app.http.uploads import Upload, receive_upload
from app.queue.protocol import Job
from app.records.catalog import engines
from app.records.catalog.principals import Caller
from app.records.documents.ingest import ExtractionOptions, ingest, require_queue_room
from app.records.documents.refusals import record_refusal
from app.records.documents.submission import make_label, read_submission
from app.records.intake.options import auto_names, kind_options
from app.records.intake.receive import receive
from app.records.retention.schedules import make_periods
from app.state.catalog import find_model
from app.state.intake import found_in, view_with_found
from app.state.record import load_document
from app.state.views import DocumentView
from ledger.format.events import ENGINES
from ledger.format.events.extractions import RequestPriority
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import fold_engines
from projections.folds.document import Document

FORM_FIELDS = {
    "reference": "Your own id for the document, to find it by.",
    "metadata": "A JSON object to keep with it.",
    "password": "Opens an encrypted PDF. It is not stored.",
}
MAX_WAIT_SECONDS = 3600
Wait = Annotated[
    float,
    Query(
        ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the outcome before answering."
    ),
]
KeepDays = Annotated[int | None, Query(description="Nothing erases it sooner than this.")]
EraseAfterDays = Annotated[int | None, Query(description="In place of its schedule's period.")]


@dataclass(frozen=True)
class UploadParameters:
    extractor: Annotated[str, Query(description="NAME, NAME@VERSION, `auto` or `auto:NAME,NAME`.")]
    locale: Annotated[str | None, Query(description="Settles 03/04/2021 and 1.234.")] = None
    wait: Wait = 0
    reference: Annotated[str | None, Query(description=FORM_FIELDS["reference"])] = None
    metadata: Annotated[str | None, Query(description=FORM_FIELDS["metadata"])] = None
    idempotency_key: IdempotencyKey = None
    priority: Annotated[RequestPriority, Query(description="Higher goes first.")] = "normal"
    keep_days: KeepDays = None
    erase_after_days: EraseAfterDays = None


UploadQuery = Annotated[UploadParameters, Depends()]


async def receive_document(
    request: Request,
    response: Response,
    server: ServerState,
    caller: Caller,
    given: UploadParameters,
) -> DocumentView:
    """Reads the file from the request and ingests it. Form fields override the query."""
    ledger, settings = server.service.ledger, server.service.settings
    periods = make_periods(given.keep_days, given.erase_after_days, settings.min_retention_days)
    await run_in_threadpool(
        require_queue_room,
        ledger,
        settings.max_pending,
        actor=caller.id,
        idempotency_key=given.idempotency_key,
        priority=given.priority,
    )

    def accept(upload: Upload) -> Job | str:
        """Returns its extraction, or with `auto` the id of the file."""
        resolve_model(server)
        file, password = upload.file.read(), upload.fields.get("password")
        reference = upload.fields.get("reference", given.reference)
        metadata = upload.fields.get("metadata", given.metadata)
        if (names := auto_names(ledger, given.extractor)) is not None:
            return receive(
                ledger,
                file,
                make_label(file, upload.file_name, reference, metadata),
                kind_options(ledger, names, given.locale, given.priority),
                actor=caller.id,
                password=password,
                charset=upload.charset,
                idempotency_key=given.idempotency_key,
                periods=periods,
            )
        submission = read_submission(
            file,
            file_name=upload.file_name,
            reference=reference,
            metadata=metadata,
            password=password,
            charset=upload.charset,
        )
        return ingest(
            ledger,
            submission,
            ExtractionOptions(given.extractor, given.locale, priority=given.priority),
            actor=caller.id,
            idempotency_key=given.idempotency_key,
            periods=periods,
        )

    try:
        stored = await receive_upload(request, server.upload_budget, accept, *FORM_FIELDS)
    except RefusalError as refusal:
        await run_in_threadpool(record_refusal, ledger, refusal, caller.id)
        raise
    if isinstance(stored, Job):
        document = await wait_for_outcome(server, stored, given.wait)
    else:
        document = await _wait_for_all_in(server, stored, given.wait)
    response.headers["Location"] = f"/v1/documents/{document.id}"
    view = await run_in_threadpool(view_with_found, ledger, document)
    return await run_in_threadpool(with_waiting_reasons, ledger, document, view)


async def wait_for_outcome(server: ServerState, job: Job, wait: float) -> Document:
    def has_ended(document: Document) -> bool:
        return document.extractions[job.extraction_id].status != "pending"

    return await _wait_until(server, job.document_id, has_ended, wait)


async def _wait_for_all_in(server: ServerState, file_id: str, wait: float) -> Document:
    def is_settled(document: Document) -> bool:
        statuses = (each.status for each in document.extractions.values())
        return "pending" not in (document.kind_status, *statuses)

    def ids() -> list[str]:
        return [each.id for each in found_in(ledger, load_document(ledger, file_id))]

    ledger, deadline = server.service.ledger, time.monotonic() + wait
    for id_ in await run_in_threadpool(ids) if wait else ():
        await _wait_until(server, id_, is_settled, deadline - time.monotonic())
    return await run_in_threadpool(load_document, ledger, file_id)


async def _wait_until(
    server: ServerState, document_id: str, is_done: Callable[[Document], bool], wait: float
) -> Document:
    """Returns the document when it is done, the wait runs out or the server stops."""
    changed = asyncio.Event()
    deadline = asyncio.get_running_loop().time() + wait
    with server.subscription.listening(lambda _: changed.set(), document_id):
        while True:
            changed.clear()
            document = await run_in_threadpool(load_document, server.service.ledger, document_id)
            remaining = deadline - asyncio.get_running_loop().time()
            if remaining <= 0 or server.stopping.is_set() or is_done(document):
                return document
            waiters = [asyncio.ensure_future(each.wait()) for each in (changed, server.stopping)]
            try:
                await asyncio.wait(waiters, timeout=remaining, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for waiter in waiters:
                    waiter.cancel()


def resolve_model(server: ServerState, model: str | None = None) -> str | None:
    """The name of the requested model. Refuses a retired model, and one that nothing runs."""
    if server.has_engine:
        info = server.service.engine.info
        engines.require_model_in_service(engines.register(server.service.ledger, info))
        if model not in (None, info.model.name):
            raise RefusalError(
                Code.OTHER_MODEL,
                f"This server runs {info.model.name}. For another: `onrecord reextract --model`.",
            )
    elif model is not None:
        # A job for a model that no worker has ever run would never be claimed.
        known = find_model(fold_engines(server.service.ledger.about(ENGINES)), model)
        names = [engines.require_model_in_service(each).registered.event.model for each in known]
        model = model if model in names else names[-1]
    return model
