"""Turns stored answers into findings. No model is involved, the first time or any later one."""

from app.extraction.conclude.parsing import PARSER_VERSION, parse
from app.queue.backends import job_remover
from app.queue.protocol import Job
from app.reading.result import Reading
from app.records.append import SYSTEM, replace_surrogates, retrying
from app.records.documents.merge import store, with_new_answer
from app.state.calls import Failure, load_call
from app.state.catalog import definition_of
from app.state.record import DocumentRecord, load_document, load_record, require_active
from app.state.views import ConclusionView, view_outcome
from ledger.format.contents import Note, pack
from ledger.format.events import (
    ExtractionConcluded,
    ExtractionFailed,
    ExtractionReparsed,
    FindingsRef,
)
from ledger.format.fields import Findings
from ledger.format.parts import Part
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.extraction import Extraction


class Reparsed(ConclusionView):
    changed: bool
    """Whether this parse differs from the one before."""


@retrying
def conclude(ledger: Ledger, job: Job, attempt: str | None) -> None:
    """Does nothing if another worker has got there first, whose answer then stands."""
    record = load_record(ledger, job.document_id)
    extraction = record.document.extractions[job.extraction_id]
    attempt = attempt or extraction.answered_attempt()
    if extraction.status != "pending" or attempt is None:
        return
    try:
        findings = _parse(record, extraction, attempt)
    except RefusalError as error:
        fail(ledger, job, error.code, error.detail, attempt)
        return
    parts: list[Part] = []
    event = ExtractionConcluded(
        document_id=job.document_id,
        extraction_id=job.extraction_id,
        attempt=attempt,
        parser_version=PARSER_VERSION,
        findings=store(parts, job.document_id, findings),
        merged=merge(record, extraction, findings, parts),
    )
    done = job_remover(ledger, job)
    ledger.append([event], actor=SYSTEM, parts=parts, unchanged=record.document.as_seen, also=done)


@retrying
def fail(ledger: Ledger, job: Job, code: str, detail: str, attempt: str | None = None) -> None:
    document = load_document(ledger, job.document_id)
    extraction = document.extractions[job.extraction_id]
    if extraction.status != "pending":
        return
    said = pack(job.document_id, Note(text=replace_surrogates(detail)))
    event = ExtractionFailed(
        document_id=job.document_id,
        extraction_id=job.extraction_id,
        attempt=attempt or extraction.answered_attempt(),
        code=code,
        detail=said.ref,
    )
    done = job_remover(ledger, job)
    ledger.append([event], actor=SYSTEM, parts=[said], unchanged=document.as_seen, also=done)


@retrying
def reparse(ledger: Ledger, job: Job, *, actor: str) -> Reparsed:
    """Appends today's parse of the stored output, which may succeed where the first one failed."""
    record = load_record(ledger, job.document_id)
    require_active(record.document)
    extraction = record.document.extractions[job.extraction_id]
    if not extraction.is_parsable:
        raise RefusalError(Code.NO_ANSWER, f"{extraction.id} has no model answer to parse.")
    before = extraction.findings and record.contents.require(extraction.findings.part, Findings)
    findings = _parse(record, extraction, extraction.attempt)
    parts: list[Part] = []
    event = ExtractionReparsed(
        document_id=job.document_id,
        extraction_id=job.extraction_id,
        parser_version=PARSER_VERSION,
        changed=findings != before,
        findings=store(parts, job.document_id, findings),
        merged=merge(record, extraction, findings, parts),
    )
    ledger.append([event], actor=actor, parts=parts, unchanged=record.document.as_seen)
    view = view_outcome(load_document(ledger, job.document_id), job.extraction_id, record.contents)
    return Reparsed(**dict(view), changed=event.changed)


def merge(
    record: DocumentRecord, extraction: Extraction, findings: Findings, parts: list[Part]
) -> FindingsRef | None:
    extractor = definition_of(record.extractor_of(extraction), record.contents)
    conclusion = record.document.by_extractor[extraction.request.extractor]
    merged = with_new_answer(extractor, findings, conclusion, record.contents)
    return store(parts, record.document.id, merged) if merged else None


def _parse(record: DocumentRecord, extraction: Extraction, attempt: str | None) -> Findings:
    contents = record.contents
    reading = contents.require(record.document.reading, Reading)
    outputs = []
    for call in extraction.calls_of(attempt):
        if (stored := load_call(call.event, contents)) is None:
            if failure := contents.get(call.event.error, Failure):
                raise RefusalError(Code(failure.code), failure.text)
            raise RefusalError(Code.ENGINE_FAILED, "No answer.")
        outputs.append((stored.recipe.context, stored.answer))
    extractor = definition_of(record.extractor_of(extraction), contents)
    locale = extraction.request.locale or extractor.locale
    return parse(extractor, reading, locale=locale, outputs=outputs)
