"""Turns an upload into a stored document, for both the API and the console."""

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from app.http.access import ServerState
from app.http.uploads import Upload, receive_upload
from app.queue.protocol import Job
from app.records.catalog import engines
from app.records.catalog.principals import Caller
from app.records.documents.ingest import ExtractionOptions, ingest, require_queue_room
from app.records.documents.submission import read_submission
from app.state.catalog import find_model
from ledger.format.events import ENGINES
from onrecord.errors import Code, RefusalError
from projections.catalog import fold_engines

FORM_FIELDS = {
    "reference": "Your own id for the document, to find it by.",
    "metadata": "A JSON object to keep with it.",
    "password": "Opens an encrypted PDF. It is not stored.",
}


async def receive_document(
    request: Request,
    server: ServerState,
    caller: Caller,
    options: ExtractionOptions,
    reference: str | None = None,
    metadata: str | None = None,
    idempotency_key: str | None = None,
) -> Job:
    """Reads the file from the request and ingests it. Form fields override the arguments."""
    ledger, settings = server.service.ledger, server.service.settings
    await run_in_threadpool(
        require_queue_room,
        ledger,
        settings.max_pending,
        actor=caller.id,
        idempotency_key=idempotency_key,
    )

    def accept(upload: Upload) -> Job:
        resolve_model(server)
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
            options,
            actor=caller.id,
            idempotency_key=idempotency_key,
            retention_days=settings.min_retention_days,
        )

    return await receive_upload(request, server.upload_budget, accept, *FORM_FIELDS)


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
