"""Parses stored answers and appends the extraction's outcome. It never calls a model."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from app.extraction.calibrate.acceptance import flag_spot_check, flag_uncalibrated, with_thresholds
from app.extraction.calibrate.thresholds import Calibration
from app.extraction.conclude.parsing import PARSER_VERSION, open_fields, parse
from app.extraction.conclude.reported import parse_reported
from app.extraction.spec.extractor import Extractor
from app.queue.backends import queue_of
from app.queue.protocol import Job
from app.records.append import SYSTEM, replace_surrogates, retrying
from app.records.documents.flags import flag_document, unflagged_copies
from app.records.documents.merge import add_findings, add_merged_findings
from app.state.calls import Failure, load_call
from app.state.record import DocumentRecord, load_document, load_record, require_active
from app.state.views import ConclusionView, view_outcome
from ledger.database.connections import write_transaction
from ledger.format.contents import Note, Report, pack
from ledger.format.events import (
    ExtractionConcluded,
    ExtractionFailed,
    ExtractionReparsed,
    SecondModelAnswered,
)
from ledger.format.fields import Findings
from ledger.format.parts import Part
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.document import Document
from projections.folds.extraction import Extraction

T = TypeVar("T")


class Reparsed(ConclusionView):
    changed: bool
    """Whether this parse differs from the one before."""


@retrying
def conclude(ledger: Ledger, job: Job, attempt: str | None) -> None:
    """Parses an attempt's answers and appends the findings, unless another worker did so first."""
    record = load_record(ledger, job.document_id)
    extraction = record.document.extractions[job.extraction_id]
    if extraction.status != "pending":
        finish_job(ledger, record, job)
        return
    if (attempt := attempt or extraction.answered_attempt()) is None:
        return
    try:
        findings = _parse_answers(ledger, record, extraction, attempt)
    except RefusalError as error:
        record_failure(ledger, job, error.code, error.detail, attempt)
        return
    parts: list[Part] = []
    event = ExtractionConcluded(
        document_id=job.document_id,
        extraction_id=job.extraction_id,
        attempt=attempt,
        parser_version=PARSER_VERSION,
        findings=add_findings(parts, job.document_id, findings),
        merged=add_merged_findings(parts, record, extraction, findings),
    )
    if record.definition_of(extraction).key:
        ledger.append(
            [event], actor=SYSTEM, parts=parts, unchanged=record.document.expected_version
        )
        finish_job(ledger, record, job)
    else:
        _append_outcome(ledger, record.document, event, parts)


def finish_job(ledger: Ledger, record: DocumentRecord, job: Job) -> None:
    """An ended job stays queued until its duplicates are flagged, so that a crash skips none."""
    extraction = record.document.extractions[job.extraction_id]
    flag_copies(ledger, job.document_id, record.definition_of(extraction))
    with write_transaction(ledger.database) as connection:
        queue_of(ledger).remove(connection, job.extraction_id)


def flag_copies(ledger: Ledger, document_id: str, extractor: Extractor) -> None:
    """Flags the duplicates that were concluded before this document had its values, or beside it.

    It follows the append, so of two copies that are concluded at once, one sees the other.
    """
    for job in unflagged_copies(ledger, document_id, extractor):
        with suppress(RefusalError):  # It was withdrawn or erased meanwhile.
            reparse(ledger, job, actor=SYSTEM)


@retrying
def record_failure(
    ledger: Ledger, job: Job, code: str, detail: str, attempt: str | None = None
) -> None:
    document = load_document(ledger, job.document_id)
    extraction = document.extractions[job.extraction_id]
    if extraction.status != "pending":
        return
    detail_part = pack(job.document_id, Note(text=replace_surrogates(detail)))
    event = ExtractionFailed(
        document_id=job.document_id,
        extraction_id=job.extraction_id,
        attempt=attempt or extraction.answered_attempt(),
        code=code,
        detail=detail_part.ref,
    )
    _append_outcome(ledger, document, event, [detail_part])


@retrying
def reparse(ledger: Ledger, job: Job, *, actor: str) -> Reparsed:
    """Parses the stored output with the current parser, which may succeed where an older failed."""
    record = load_record(ledger, job.document_id)
    require_active(record.document)
    extraction = record.document.extractions[job.extraction_id]
    if not extraction.is_parsable:
        raise RefusalError(Code.NO_ANSWER, f"{extraction.id} has no model answer to parse.")
    before = extraction.findings and record.contents.require(extraction.findings.part, Findings)
    findings = _parse_answers(ledger, record, extraction, extraction.attempt)
    parts: list[Part] = []
    event = ExtractionReparsed(
        document_id=job.document_id,
        extraction_id=job.extraction_id,
        parser_version=PARSER_VERSION,
        changed=findings != before,
        findings=add_findings(parts, job.document_id, findings),
        merged=add_merged_findings(parts, record, extraction, findings),
    )
    ledger.append([event], actor=actor, parts=parts, unchanged=record.document.expected_version)
    view = view_outcome(load_document(ledger, job.document_id), job.extraction_id, record.contents)
    return Reparsed(**dict(view), changed=event.changed)


def _append_outcome(
    ledger: Ledger,
    document: Document,
    event: ExtractionConcluded | ExtractionFailed,
    parts: list[Part],
) -> None:
    """Removes the job in the same transaction, since nothing is left for it to do."""
    dequeue = partial(queue_of(ledger).remove, extraction_id=event.extraction_id)
    ledger.append(
        [event], actor=SYSTEM, parts=parts, unchanged=document.expected_version, also=dequeue
    )


def fields_to_ask(record: DocumentRecord, extraction: Extraction, attempt: str) -> list[str]:
    """The fields that an attempt's stored answers leave unanswered or in doubt.

    Calibrated thresholds play no part, since they must not change the answers they are found from.
    """
    return _with_answers(open_fields, record.definition_of(extraction), record, extraction, attempt)


def _parse_answers(
    ledger: Ledger, record: DocumentRecord, extraction: Extraction, attempt: str | None
) -> Findings:
    extractor = record.definition_of(extraction)
    if extraction.reported:
        output = record.contents.require(extraction.reported.event.report, Report).raw_output
        locale, calibration = extraction.request.locale or extractor.locale, None
        reading, arrival = record.load_reading(), record.arrival
        findings = parse_reported(extractor, reading, output, locale=locale, arrival=arrival)
    else:
        fact = record.calibration_of(extraction, attempt)
        calibration = record.contents.require(fact.event.calibration, Calibration) if fact else None
        calibrated = with_thresholds(extractor, calibration)
        read = partial(parse, arrival=record.arrival)
        findings = _with_answers(read, calibrated, record, extraction, attempt)
    findings = flag_uncalibrated(extractor, findings, calibration)
    findings = flag_document(ledger, record, extractor, findings)
    return flag_spot_check(extractor, findings, record.document.id)


def _with_answers(
    read: Callable[..., T],
    extractor: Extractor,
    record: DocumentRecord,
    extraction: Extraction,
    attempt: str | None,
) -> T:
    contents = record.contents
    outputs = []
    for call in extraction.calls_of(attempt):
        if stored := load_call(call.event, contents):
            outputs.append((stored.inputs.context, stored.answer))
        elif isinstance(call.event, SecondModelAnswered):
            # A list may span several calls, so the second model counts whole or not at all.
            outputs = [each for each in outputs if each[0].stage != "second_model"]
            break
        elif failure := contents.get(call.event.error, Failure):
            raise RefusalError(Code(failure.code), failure.text)
        else:
            raise RefusalError(Code.ENGINE_FAILED, "No answer.")
    locale = extraction.request.locale or extractor.locale
    return read(extractor, record.load_reading(), locale=locale, outputs=outputs)
