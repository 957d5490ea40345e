"""Merges human corrections into the model's fields. A correction always wins."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from app.extraction.conclude.checking.checks import CHECK_REASONS, run_checks
from app.extraction.conclude.checking.computed import compute_fields
from app.extraction.conclude.corrections import same_value
from app.extraction.conclude.currency import with_corrected_currency
from app.extraction.conclude.doubts import carry_reasons, open_doubts
from app.extraction.conclude.retyping import changed_types, is_unusable, retype_fields
from app.extraction.expressions.operands import Arrival
from app.extraction.spec.extractor import Extractor
from app.extraction.spec.paths import is_within
from app.records.documents.flags import POSSIBLE_DUPLICATE
from app.state.changes import diff_fields, display_field, fields_of
from app.state.controls import sign_off_of
from app.state.record import DocumentRecord
from ledger.format.contents import pack
from ledger.format.events import ConclusionApproved, ConclusionReviewed, FindingsRef, Flag
from ledger.format.fields import Field, Findings, Reason
from ledger.format.parts import Part
from projections.folds.conclusion import Conclusion
from projections.folds.extraction import Extraction
from projections.folds.fact import Fact


class _Reviewed(NamedTuple):
    """The fields as they stood after a review."""

    fields: dict[str, Field]
    """In the types that the extractor now gives them."""
    outdated: dict[str, Field]
    """Those that their new type cannot hold, as they were."""


def add_findings(parts: list[Part], document_id: str, findings: Findings) -> FindingsRef:
    """Adds the findings to an append's parts, and returns the reference for its event."""
    parts.append(pack(document_id, findings))
    flags = tuple(Flag(code=reason.code, field=reason.field) for reason in findings.reasons)
    return FindingsRef(part=parts[-1].ref, flags=flags)


def with_corrections(
    extractor: Extractor,
    findings: Findings,
    corrected: Mapping[str, Field],
    arrival: Arrival,
    in_part: Collection[str] = (),
) -> Findings:
    """Applies corrected fields, drops the reasons that they answer, and computes and checks again.

    `in_part` names the lists of which only some rows were changed.
    """
    doubts: list[Reason] = []
    for spec in (each for each in extractor.fields if each.name in corrected):
        field, kept = corrected[spec.name], []
        if spec.name in in_part:
            kept = list(carry_reasons(spec, findings.fields[spec.name], field, findings.reasons))
        doubts += [*kept, *open_doubts(spec, field, kept)]
    fields = {**findings.fields, **corrected}
    for name in {str(reason.field) for reason in doubts}:
        fields[name] = fields[name].model_copy(update={"review": True})
    fields, uncomputed = compute_fields(extractor, fields, arrival)
    checks, failures = run_checks(extractor, fields, arrival)
    remaining = [
        reason
        for reason in findings.reasons
        if reason.field not in corrected and reason.code not in CHECK_REASONS
    ]
    reasons = (*remaining, *doubts, *uncomputed, *failures)
    return Findings(fields=fields, checks=checks, reasons=reasons)


def with_approval(findings: Findings) -> Findings:
    fields = {name: _clear_review_flag(field) for name, field in findings.fields.items()}
    return Findings(fields=fields, checks=findings.checks)


def add_merged_findings(
    parts: list[Part], record: DocumentRecord, extraction: Extraction, answer: Findings
) -> FindingsRef | None:
    """Adds a new answer as merged with reviews and held to controls. None if neither applies."""
    conclusion = record.document.by_extractor[extraction.request.extractor]
    # Corrections outlive a revocation.
    correction = max(conclusion.corrections.values(), key=lambda x: x.position, default=None)
    review = conclusion.last_review or correction
    merged = _with_reviews(record, extraction, answer, review) if review else answer
    merged = sign_off_of(record, conclusion, merged.fields).flag(merged)
    if review is None and merged.reasons == answer.reasons:
        return None
    return add_findings(parts, record.document.id, merged)


def _with_reviews(
    record: DocumentRecord, extraction: Extraction, answer: Findings, last: Fact[ConclusionReviewed]
) -> Findings:
    conclusion = record.document.by_extractor[extraction.request.extractor]
    latest = _load_review(record, conclusion, last, extraction)
    corrected = {n: field for n, field in latest.fields.items() if n in conclusion.corrections}
    extractor = record.definition_of(extraction)
    displaced = _displaced(extractor, corrected)
    kept = {name: field for name, field in corrected.items() if name not in displaced}
    approved = {}
    if conclusion.approval:
        approval = _load_review(record, conclusion, conclusion.approval, extraction)
        approved = approval.fields | approval.outdated
    merged = _merge(extractor, answer, approved, kept, record.arrival)
    if outdated := {name: field for name, field in latest.outdated.items() if name in corrected}:
        merged = _flag_outdated(merged, outdated, answer)
    added = [
        *_displaced_reasons(displaced, corrected, merged),
        *(each for each in _unseen_duplicates(conclusion, answer) if each not in merged.reasons),
    ]
    return merged.model_copy(update={"reasons": (*merged.reasons, *added)})


def _displaced(extractor: Extractor, corrected: Mapping[str, Field]) -> dict[str, str]:
    """The corrections that a computed field, an object or a plain field has taken the place of."""
    return {
        name: spec.name
        for name, field in corrected.items()
        if field.source == "person" and name not in extractor.field_names
        for spec in reversed(extractor.all_fields)
        if is_within(spec.name, name) or is_within(name, spec.name)
    }


def _displaced_reasons(
    displaced: Mapping[str, str], corrected: Mapping[str, Field], merged: Findings
) -> Iterator[Reason]:
    for name, successor in displaced.items():
        if not same_value(corrected[name], now := merged.fields[successor]):
            detail = (
                f"A person corrected {name} to {display_field(corrected[name])}, but it is no "
                f"longer extracted. In its place, {successor} is {display_field(now)}."
            )
            yield Reason(code="type_changed", field=successor, detail=detail)


def _unseen_duplicates(conclusion: Conclusion, answer: Findings) -> list[Reason]:
    """An approval answers `possible_duplicate` only if the document had been flagged by then."""
    if not (approval := conclusion.approval):
        return []
    before = (x.findings for x in conclusion.history if x.position < approval.position)
    seen = {flag.code for findings in before if findings for flag in findings.flags}
    return [x for x in answer.reasons if x.code == POSSIBLE_DUPLICATE and x.code not in seen]


def _load_review(
    record: DocumentRecord,
    conclusion: Conclusion,
    review: Fact[ConclusionReviewed] | Fact[ConclusionApproved],
    extraction: Extraction,
) -> _Reviewed:
    fields = fields_of(review.event.findings, record.contents)
    revision = next(each for each in conclusion.history if each.position == review.position)
    before, after = record.definition_of(revision.extraction), record.definition_of(extraction)
    if not (changed := changed_types(before, after) & fields.keys()):
        return _Reviewed(fields, {})
    locale = extraction.request.locale or after.locale
    retyped = retype_fields(before, after, fields, record.load_reading(), locale)
    unusable = (name for name in sorted(changed) if is_unusable(after.field(name), retyped[name]))
    return _Reviewed(retyped, {name: fields[name] for name in unusable})


def _flag_outdated(merged: Findings, outdated: Mapping[str, Field], answer: Findings) -> Findings:
    reasons = [reason for reason in merged.reasons if reason.field not in outdated]
    reasons += [
        Reason(
            code="type_changed",
            field=name,
            detail=f"A person corrected {name} to {display_field(field)}, which does not fit its "
            f"new type. It is now read as {display_field(answer.fields[name])}; correct it.",
        )
        for name, field in outdated.items()
    ]
    flagged = {name: merged.fields[name].model_copy(update={"review": True}) for name in outdated}
    return Findings(fields=merged.fields | flagged, checks=merged.checks, reasons=tuple(reasons))


def _merge(
    extractor: Extractor,
    answer: Findings,
    approved: dict[str, Field],
    corrected: dict[str, Field],
    arrival: Arrival,
) -> Findings:
    verified = approved | corrected
    # An amount is not in dispute merely because the currency was corrected.
    converted = with_corrected_currency(extractor, answer.fields, corrected)
    answer = answer.model_copy(update={"fields": converted})
    compared = [name for name in extractor.field_names if name in verified]
    disputed = [name for name in compared if not same_value(answer.fields[name], verified[name])]
    confirmed = {
        name: _clear_review_flag(answer.fields[name]) for name in compared if name not in disputed
    }
    merged = with_corrections(extractor, answer, confirmed | corrected, arrival)
    if not disputed and not diff_fields(approved, merged.fields):
        # A person approved exactly these values, including any check that they fail.
        return with_approval(merged)
    return Findings(
        fields=merged.fields
        | {name: merged.fields[name].model_copy(update={"review": True}) for name in disputed},
        checks=merged.checks,
        reasons=(
            *merged.reasons,
            *(_disagreement(n, answer, verified, corrected) for n in disputed),
        ),
    )


def _disagreement(
    name: str, answer: Findings, verified: Mapping[str, Field], corrected: Collection[str]
) -> Reason:
    action = "corrected it to" if name in corrected else "approved"
    return Reason(
        code="model_disagrees",
        field=name,
        detail=f"{name} is now read as {display_field(answer.fields[name])}, "
        f"but a person {action} {display_field(verified[name])}.",
    )


def _clear_review_flag(field: Field) -> Field:
    value = field.value
    if isinstance(value, list):
        value = [  # type: ignore[assignment]  # Each item keeps its kind.
            _clear_review_flag(item)
            if isinstance(item, Field)
            else {name: _clear_review_flag(cell) for name, cell in item.items()}
            for item in value
        ]
    return field.model_copy(update={"review": False, "value": value})
