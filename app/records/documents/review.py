"""What people do with a conclusion: correct it, approve it or replace it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import JsonValue

from app.extraction.choose.precedents import terms
from app.extraction.conclude import corrections
from app.extraction.evaluate.scoring import Gold, labelled_fields
from app.extraction.spec.extractor import Extractor
from app.queue.protocol import Job
from app.reading.result import Reading
from app.records.append import note, replace_surrogates, retrying
from app.records.documents.conclude import fail, merge
from app.records.documents.merge import store, with_approval, with_corrections
from app.state.catalog import definition_of
from app.state.record import (
    DocumentRecord,
    document_id_of,
    load_document,
    load_record,
    pick_conclusion,
    require_active,
)
from app.state.views import ConclusionView, view_conclusion
from ledger.format.contents import Terms, pack
from ledger.format.events import ConclusionApproved, Event, ExtractionPromoted, FieldsCorrected
from ledger.format.fields import Field, Findings, Reason
from ledger.format.parts import Part
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.conclusion import Conclusion


@dataclass(frozen=True)
class _Case:
    """What a reviewer has before them."""

    record: DocumentRecord
    conclusion: Conclusion
    extractor: Extractor
    reading: Reading
    locale: str | None
    findings: Findings


@retrying
def correct(
    ledger: Ledger,
    document_id: str,
    changes: Mapping[str, JsonValue],
    reason: str,
    *,
    actor: str,
    extractor: str | None = None,
    revision: int | None = None,
) -> ConclusionView:
    """Each key is a field's path, and None means that the document has no such value."""
    if not changes:
        raise RefusalError(Code.INVALID_REQUEST, "No field is given to correct.")
    case = _open(ledger, document_id, extractor, revision)
    corrected = corrections.correct(
        case.extractor,
        case.reading,
        locale=case.locale,
        current=case.findings.fields,
        changes=json.loads(replace_surrogates(json.dumps(dict(changes), ensure_ascii=False))),
    )
    return _correct(ledger, case, corrected, reason, actor)


def label(ledger: Ledger, job: Job, gold: Gold, *, actor: str) -> None:
    """Takes a document's labels in place of a model's answer, which makes it a precedent."""
    fail(ledger, job, "labelled", "The document came with labels, so no model was asked.")
    case = _open(ledger, job.document_id, None, None)
    labelled = labelled_fields(case.extractor, case.reading, case.locale, gold)
    _correct(ledger, case, labelled, "Labelled data.", actor)


def _correct(
    ledger: Ledger, case: _Case, corrected: Mapping[str, Field], reason: str, actor: str
) -> ConclusionView:
    id_ = case.record.document.id
    parts = [why := note(id_, reason), index := _index(case)]
    event = FieldsCorrected(
        document_id=id_,
        extractor=case.extractor.name,
        fields=tuple(corrected),
        findings=store(parts, id_, with_corrections(case.extractor, case.findings, corrected)),
        reason=why.ref,
        terms=index.ref,
    )
    return _revise(ledger, case.record, case.conclusion, event, parts, actor)


@retrying
def approve(
    ledger: Ledger,
    document_id: str,
    reason: str,
    *,
    actor: str,
    extractor: str | None = None,
    revision: int | None = None,
) -> ConclusionView:
    case = _open(ledger, document_id, extractor, revision)
    if case.conclusion.current.findings is None:
        raise RefusalError(
            Code.NOT_CONCLUDED, "The extraction failed, so there is nothing to approve. Correct it."
        )
    parts = [why := note(document_id, reason), index := _index(case)]
    event = ConclusionApproved(
        document_id=document_id,
        extractor=case.extractor.name,
        findings=store(parts, document_id, with_approval(case.findings)),
        reason=why.ref,
        terms=index.ref,
    )
    return _revise(ledger, case.record, case.conclusion, event, parts, actor)


@retrying
def promote(ledger: Ledger, extraction_id: str, reason: str, *, actor: str) -> ConclusionView:
    """Makes a candidate current, or an earlier extraction current again."""
    record = load_record(ledger, document_id_of(ledger, extraction_id))
    require_active(record.document)
    extraction = record.document.extractions[extraction_id]
    conclusion = record.document.by_extractor[extraction.request.extractor]
    if extraction.findings is None:
        raise RefusalError(
            Code.NOT_CONCLUDED, f"{extraction_id} is {extraction.status}, so it cannot be promoted."
        )
    if conclusion.history and conclusion.current.extraction is extraction:
        return view_conclusion(conclusion, record.contents)
    findings = record.contents.require(extraction.findings.part, Findings)
    parts = [why := note(record.document.id, reason)]
    event = ExtractionPromoted(
        document_id=record.document.id,
        extraction_id=extraction_id,
        reason=why.ref,
        merged=merge(record, extraction, findings, parts),
    )
    return _revise(ledger, record, conclusion, event, parts, actor)


def _open(ledger: Ledger, document_id: str, extractor: str | None, revision: int | None) -> _Case:
    record = load_record(ledger, document_id)
    require_active(record.document)
    conclusion = pick_conclusion(record.document, extractor)
    now, contents = conclusion.current, record.contents
    if now.status == "pending":
        raise RefusalError(
            Code.NOT_CONCLUDED, f"{document_id} is still being extracted. Wait for it."
        )
    if revision not in (None, now.position):
        raise RefusalError(
            Code.STALE_REVISION,
            f"The conclusion is at revision {now.position} ({now.cause} at {now.fact.time}), "
            f"not {revision}. Look at it again before you change it.",
        )
    definition = definition_of(record.extractor_of(now.extraction), contents)
    return _Case(
        record,
        conclusion,
        definition,
        contents.require(record.document.reading, Reading),
        now.extraction.request.locale or definition.locale,
        contents.require(now.findings.part, Findings) if now.findings else _blank(definition),
    )


def _blank(extractor: Extractor) -> Findings:
    """Where a person starts when the extraction failed: nobody has looked for any field yet."""
    return Findings(
        fields=dict.fromkeys(extractor.field_names, Field(status="unread", review=True)),
        reasons=tuple(
            Reason(code="extraction_failed", field=name, detail=f"Nobody has given {name} yet.")
            for name in extractor.field_names
        ),
    )


def _index(case: _Case) -> Part:
    return pack(case.record.document.id, Terms(terms=terms(case.reading.text)))


def _revise(
    ledger: Ledger,
    record: DocumentRecord,
    conclusion: Conclusion,
    event: Event,
    parts: list[Part],
    actor: str,
) -> ConclusionView:
    document = record.document
    added = ledger.append([event], actor=actor, parts=parts, unchanged=document.as_seen)
    revised = load_document(ledger, document.id, added[-1].position)
    return view_conclusion(revised.by_extractor[conclusion.extractor], record.contents)
