"""Records an answer that the caller got from a model of its own. Nothing here loads a model."""

from functools import partial

from app.queue.protocol import Job
from app.records.append import check_text, new_id, retrying
from app.records.catalog import extractors
from app.records.documents.conclude import conclude
from app.records.documents.ingest import (
    ExtractionOptions,
    last_locale,
    original_job,
    request_event,
    require_same_file,
)
from app.records.documents.submission import Submission, arrival_events, parse_metadata
from app.records.idempotency import EarlierResult, Idempotency, require_same
from app.state.record import load_document, pick_conclusion, require_active, require_no_parent
from ledger.format.contents import Contents, Report, pack
from ledger.format.events import AnswerReported, ExtractionRequested, Periods
from ledger.format.parts import Part
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import ExtractorVersion

MAX_MODEL_LENGTH = 200
MAX_TEXT_LENGTH = 1_000_000


def make_report(
    model: str | None, prompt: str | None, output: str | None, parameters: str | None = None
) -> Report:
    """Validates what a caller says of its call. `parameters` is a JSON object, as text."""
    if not (model and model.strip() and prompt and prompt.strip()) or output is None:
        detail = "A reported answer needs the `model`, the `prompt` and the raw `output`."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    if not (model := check_text(model.strip(), "model's name", MAX_MODEL_LENGTH)).isprintable():
        raise RefusalError(Code.INVALID_REQUEST, "The model's name must be one line of text.")
    return Report(
        model=model,
        prompt=check_text(prompt, "prompt", MAX_TEXT_LENGTH),
        parameters=parse_metadata(parameters, "parameters"),
        raw_output=check_text(output, "output", MAX_TEXT_LENGTH),
    )


@retrying
def report_with_file(
    ledger: Ledger,
    submission: Submission,
    report: Report,
    options: ExtractionOptions,
    *,
    actor: str,
    idempotency_key: str | None = None,
    periods: Periods | None = None,
) -> Job:
    """Stores a new document together with the answer, and then concludes it."""
    idempotency = Idempotency(actor, "report_with_file", idempotency_key)
    if earlier := idempotency.lookup(ledger):
        require_same_file(ledger, load_document(ledger, earlier.document_id), submission)
        return _repeat(ledger, earlier, report, options)
    document_id, version = new_id("doc"), extractors.resolve(ledger, options.extractor or "")
    arrival, parts = arrival_events(document_id, submission, periods)
    events, part = _events(ledger, document_id, version, report, options, options.locale)
    job = Job(document_id, events[0].extraction_id)
    also = partial(idempotency.store, document_id=document_id, created_id=job.extraction_id)
    ledger.append([*arrival, *events], actor=actor, parts=[*parts, part], also=also)
    return _concluded(ledger, job)


@retrying
def report_on_document(
    ledger: Ledger,
    document_id: str,
    report: Report,
    options: ExtractionOptions,
    *,
    actor: str,
    idempotency_key: str | None = None,
) -> Job:
    """Adds the answer to a stored document, as a re-extraction would, and then concludes it."""
    idempotency = Idempotency(actor, "report_on_document", idempotency_key)
    document = load_document(ledger, document_id)
    if earlier := idempotency.lookup(ledger):
        require_same(earlier.document_id == document_id)
        return _repeat(ledger, earlier, report, options)
    require_active(document)
    require_no_parent(document)
    name = options.extractor or pick_conclusion(document, None).extractor
    version, locale = extractors.resolve(ledger, name), options.locale or last_locale(document)
    events, part = _events(ledger, document_id, version, report, options, locale)
    job = Job(document_id, events[0].extraction_id)
    also = partial(idempotency.store, document_id=document_id, created_id=job.extraction_id)
    ledger.append(events, actor=actor, parts=[part], unchanged=document.expected_version, also=also)
    return _concluded(ledger, job)


def _events(
    ledger: Ledger,
    document_id: str,
    version: ExtractorVersion,
    report: Report,
    options: ExtractionOptions,
    locale: str | None,
) -> tuple[tuple[ExtractionRequested, AnswerReported], Part]:
    request = request_event(ledger, document_id, version, options, locale)
    part = pack(document_id, report)
    reported = AnswerReported(
        document_id=document_id,
        extraction_id=request.extraction_id,
        model=report.model,
        report=part.ref,
    )
    return (request.model_copy(update={"cascade_model": None}), reported), part


def _repeat(
    ledger: Ledger, earlier: EarlierResult, report: Report, options: ExtractionOptions
) -> Job:
    document = load_document(ledger, earlier.document_id)
    job = original_job(document, earlier, options)
    stored = document.extractions[job.extraction_id].reported
    require_same(
        Contents(ledger.parts).get(stored.event.report if stored else None, Report) == report
    )
    return _concluded(ledger, job)


def _concluded(ledger: Ledger, job: Job) -> Job:
    """If the process dies before this, a worker finds the extraction pending and concludes it."""
    conclude(ledger, job, attempt=None)
    return job
