"""Routes that record an answer made elsewhere."""

import json
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import JsonValue
from starlette.concurrency import run_in_threadpool

from app.api.bodies import RequestBody
from app.http.auth.access import IdempotencyKey, ServerDep, ServiceDep, Writer
from app.http.ingestion import FORM_FIELDS, EraseAfterDays, KeepDays
from app.http.uploads import Upload, receive_upload, upload_schema
from app.queue.protocol import Job
from app.records.documents.ingest import ExtractionOptions
from app.records.documents.refusals import record_refusal
from app.records.documents.reported import make_report, report_on_document, report_with_file
from app.records.documents.submission import read_submission
from app.records.retention.schedules import make_periods
from app.state.record import load_document
from app.state.views import ConclusionView, view_outcome
from ledger.format.contents import Contents
from ledger.store.ledger import Ledger
from onrecord.errors import RefusalError

UPLOAD_PATH = "/v1/reported-answers"
REPORT_FIELDS = {
    "model": "The name of the model that answered. Required.",
    "prompt": "The prompt, or the messages as JSON. Required.",
    "output": "The model's raw output. Required.",
    "parameters": "The call's parameters, as a JSON object.",
    **FORM_FIELDS,
}

router = APIRouter(tags=["extraction"])


class ReportRequest(RequestBody):
    model: str
    prompt: str
    """The prompt, or the messages as JSON."""
    output: str
    """The model's raw output."""
    parameters: dict[str, JsonValue] | None = None
    extractor: str | None = None
    """NAME or NAME@VERSION; by default the latest version of the document's own."""
    locale: str | None = None
    candidate: bool = False
    """A candidate does not become current until it is promoted."""


@router.post(UPLOAD_PATH, status_code=201, openapi_extra=upload_schema(**REPORT_FIELDS))
async def report_answer(
    request: Request,
    response: Response,
    server: ServerDep,
    caller: Writer,
    extractor: Annotated[str, Query(description="NAME or NAME@VERSION. It names the fields.")],
    locale: Annotated[str | None, Query(description="Settles 03/04/2021 and 1.234.")] = None,
    keep_days: KeepDays = None,
    erase_after_days: EraseAfterDays = None,
    idempotency_key: IdempotencyKey = None,
) -> ConclusionView:
    """Stores a document with an answer that you got elsewhere, and looks for its values in it."""
    ledger = server.service.ledger
    periods = make_periods(keep_days, erase_after_days, server.service.settings.min_retention_days)

    def accept(upload: Upload) -> Job:
        given = upload.fields.get
        report = make_report(given("model"), given("prompt"), given("output"), given("parameters"))
        submission = read_submission(
            upload.file.read(),
            file_name=upload.file_name,
            reference=given("reference"),
            metadata=given("metadata"),
            password=given("password"),
            charset=upload.charset,
        )
        return report_with_file(
            ledger,
            submission,
            report,
            ExtractionOptions(extractor, locale),
            actor=caller.id,
            idempotency_key=idempotency_key,
            periods=periods,
        )

    try:
        job = await receive_upload(request, server.upload_budget, accept, *REPORT_FIELDS)
    except RefusalError as refusal:
        await run_in_threadpool(record_refusal, ledger, refusal, caller.id)
        raise
    response.headers["Location"] = f"/v1/documents/{job.document_id}"
    return await run_in_threadpool(_view, ledger, job)


@router.post("/v1/documents/{document_id}/reported-answers", status_code=201)
def report_answer_on_document(
    document_id: str,
    body: ReportRequest,
    service: ServiceDep,
    caller: Writer,
    idempotency_key: IdempotencyKey = None,
) -> ConclusionView:
    """Adds an answer that you got elsewhere to a stored document. The earlier ones stay."""
    job = report_on_document(
        service.ledger,
        document_id,
        make_report(body.model, body.prompt, body.output, json.dumps(body.parameters or {})),
        ExtractionOptions(body.extractor, body.locale, candidate=body.candidate),
        actor=caller.id,
        idempotency_key=idempotency_key,
    )
    return _view(service.ledger, job)


def _view(ledger: Ledger, job: Job) -> ConclusionView:
    document = load_document(ledger, job.document_id)
    return view_outcome(document, job.extraction_id, Contents(ledger.parts))
