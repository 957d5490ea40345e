"""Human review of a conclusion: correct, approve, revoke an approval, or promote."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from pydantic import JsonValue

from app.extraction.choose.precedents import index_terms
from app.extraction.conclude import corrections
from app.extraction.conclude.currency import currency_field, with_corrected_currency
from app.extraction.evaluate.scoring import Gold, labelled_fields
from app.extraction.spec.extractor import Extractor
from app.extraction.spec.paths import split_path
from app.extraction.text.spans import TextSpan
from app.queue.protocol import Job
from app.reading.result import Reading
from app.records.append import note, replace_surrogates, retrying
from app.records.documents import merge
from app.records.documents.conclude import flag_copies, record_failure
from app.records.documents.flags import recheck_duplicate
from app.state.changes import diff_fields
from app.state.controls import SignOff, sign_off_of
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
from ledger.format.events import (
    ApprovalRevoked,
    ConclusionApproved,
    Event,
    ExtractionPromoted,
    FieldsCorrected,
)
from ledger.format.fields import Field, Findings, Reason
from ledger.format.parts import Part
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.conclusion import Conclusion


@dataclass(frozen=True)
class _ReviewContext:
    """The conclusion under review, with what is needed to change it."""

    record: DocumentRecord
    conclusion: Conclusion
    extractor: Extractor
    reading: Reading
    locale: str | None
    findings: Findings

    @property
    def sign_off(self) -> SignOff:
        return sign_off_of(self.record, self.conclusion, self.findings.fields)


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
    places: Mapping[str, TextSpan] | None = None,
) -> ConclusionView:
    """Corrects fields. Each key is a field's path, and None means that there is no such value.

    `places` say, by path, where in the text a value stands. Without one, it is searched for.
    """
    if not changes:
        raise RefusalError(Code.INVALID_REQUEST, "No field is given to correct.")
    context = _load_for_review(ledger, document_id, extractor, revision)
    context = _with_currency(context, changes)
    corrected = _apply(context, changes, places)
    in_part = corrected.keys() & {split_path(path).name for path in changes.keys() - corrected}
    return _append_correction(ledger, context, corrected, reason, actor, in_part)


def read_value(
    ledger: Ledger, document_id: str, extractor: str, path: str, raw: str, place: TextSpan | None
) -> Field:
    """What a correction would store for one value. It stores nothing."""
    context = _load_for_review(ledger, document_id, extractor, None)
    return corrections.read_value(
        context.extractor,
        context.reading,
        locale=context.locale,
        current=context.findings.fields,
        path=path,
        raw=replace_surrogates(raw),
        place=place,
    )


def _with_currency(context: _ReviewContext, changes: Mapping[str, JsonValue]) -> _ReviewContext:
    """A new currency goes to the amounts first, so that one given with its own sign keeps it."""
    name = currency_field(context.extractor)
    if name is None or name not in changes:
        return context
    stated = _apply(context, {name: changes[name]}, None)
    fields = with_corrected_currency(context.extractor, context.findings.fields, stated)
    return replace(
        context, findings=context.findings.model_copy(update={"fields": fields | stated})
    )


def _apply(
    context: _ReviewContext, changes: Mapping[str, JsonValue], places: Mapping[str, TextSpan] | None
) -> dict[str, Field]:
    return corrections.correct(
        context.extractor,
        context.reading,
        locale=context.locale,
        current=context.findings.fields,
        changes=json.loads(replace_surrogates(json.dumps(dict(changes), ensure_ascii=False))),
        places=places,
    )


def label(ledger: Ledger, job: Job, gold: Gold, *, actor: str) -> None:
    """Stores gold labels in place of a model's answer, which makes the document a precedent."""
    record_failure(ledger, job, "labelled", "The document came with labels, so no model was asked.")
    context = _load_for_review(ledger, job.document_id, None, None)
    labelled = labelled_fields(context.extractor, context.reading, context.locale, gold)
    _append_correction(ledger, context, labelled, "Labelled data.", actor)


def _append_correction(
    ledger: Ledger,
    context: _ReviewContext,
    corrected: Mapping[str, Field],
    reason: str,
    actor: str,
    in_part: Collection[str] = (),
) -> ConclusionView:
    id_ = context.record.document.id
    findings = merge.with_corrections(
        context.extractor, context.findings, corrected, context.record.arrival, in_part
    )
    changed = (each.field for each in diff_fields(context.findings.fields, findings.fields))
    if is_key_corrected := not {*corrected, *changed}.isdisjoint(context.extractor.key):
        findings = recheck_duplicate(ledger, context.record.document, context.extractor, findings)
    findings = context.sign_off.corrected_by(actor).flag(findings)
    parts = [reason_part := note(id_, reason), terms_part := _index_terms(context)]
    event = FieldsCorrected(
        document_id=id_,
        extractor=context.extractor.name,
        fields=tuple(corrected),
        findings=merge.add_findings(parts, id_, findings),
        reason=reason_part.ref,
        terms=terms_part.ref,
    )
    view = _append_revision(ledger, context.record, context.extractor.name, event, parts, actor)
    if is_key_corrected:
        flag_copies(ledger, id_, context.extractor)
    return view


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
    context = _load_for_review(ledger, document_id, extractor, revision)
    if context.conclusion.current.findings is None:
        raise RefusalError(
            Code.NOT_CONCLUDED, "The extraction failed, so there is nothing to approve. Correct it."
        )
    sign_off = context.sign_off
    _require_may_approve(sign_off, context.findings, actor)
    findings = sign_off.approved_by(actor).flag(merge.with_approval(context.findings))
    parts = [reason_part := note(document_id, reason), terms_part := _index_terms(context)]
    event = ConclusionApproved(
        document_id=document_id,
        extractor=context.extractor.name,
        findings=merge.add_findings(parts, document_id, findings),
        reason=reason_part.ref,
        terms=terms_part.ref,
    )
    return _append_revision(ledger, context.record, context.extractor.name, event, parts, actor)


def _require_may_approve(sign_off: SignOff, findings: Findings, actor: str) -> None:
    if sign_off.controls.separate_approver and actor in sign_off.authors:
        detail = "You have corrected or reported these values, so somebody else must approve them."
        raise RefusalError(Code.NEEDS_OTHER_APPROVER, detail)
    if actor in sign_off.approvers and sign_off.lack(findings.fields):
        detail = "You have approved these values already. The second must be somebody else."
        raise RefusalError(Code.NEEDS_OTHER_APPROVER, detail)


@retrying
def revoke_approval(
    ledger: Ledger,
    document_id: str,
    reason: str,
    *,
    actor: str,
    extractor: str | None = None,
    revision: int | None = None,
) -> ConclusionView:
    """Takes back every approval. The conclusion returns to review, and nothing learns from it."""
    context = _load_for_review(ledger, document_id, extractor, revision)
    if context.conclusion.approval is None:
        raise RefusalError(Code.NOT_APPROVED, f"{document_id} has no approval to revoke.")
    findings = context.sign_off.revoked().flag(context.findings)
    parts = [reason_part := note(document_id, reason)]
    event = ApprovalRevoked(
        document_id=document_id,
        extractor=context.extractor.name,
        findings=merge.add_findings(parts, document_id, findings),
        reason=reason_part.ref,
    )
    return _append_revision(ledger, context.record, context.extractor.name, event, parts, actor)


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
    parts = [reason_part := note(record.document.id, reason)]
    event = ExtractionPromoted(
        document_id=record.document.id,
        extraction_id=extraction_id,
        reason=reason_part.ref,
        merged=merge.add_merged_findings(parts, record, extraction, findings),
    )
    return _append_revision(ledger, record, conclusion.extractor, event, parts, actor)


def _load_for_review(
    ledger: Ledger, document_id: str, extractor: str | None, revision: int | None
) -> _ReviewContext:
    record = load_record(ledger, document_id)
    require_active(record.document)
    conclusion = pick_conclusion(record.document, extractor)
    now = conclusion.current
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
    definition = record.definition_of(now.extraction)
    locale = now.extraction.request.locale or definition.locale
    stored = record.contents.require(now.findings.part, Findings) if now.findings else None
    findings = stored or _blank_findings(definition)
    return _ReviewContext(record, conclusion, definition, record.load_reading(), locale, findings)


def _blank_findings(extractor: Extractor) -> Findings:
    """Returns unread fields, for a reviewer to fill in after a failed extraction."""
    return Findings(
        fields=dict.fromkeys(extractor.field_names, Field(status="unread", review=True)),
        reasons=tuple(
            Reason(code="extraction_failed", field=name, detail=f"Nobody has given {name} yet.")
            for name in extractor.field_names
        ),
    )


def _index_terms(context: _ReviewContext) -> Part:
    return pack(context.record.document.id, Terms(terms=index_terms(context.reading.text)))


def _append_revision(
    ledger: Ledger, record: DocumentRecord, name: str, event: Event, parts: list[Part], actor: str
) -> ConclusionView:
    """Appends the event, and returns the named extractor's conclusion as it then stands."""
    document = record.document
    added = ledger.append([event], actor=actor, parts=parts, unchanged=record.expected_version)
    revised = load_document(ledger, document.id, added[-1].position)
    return view_conclusion(revised.by_extractor[name], record.contents)
