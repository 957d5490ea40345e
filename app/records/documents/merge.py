"""Merges human corrections into the model's fields. A correction always wins."""

from collections.abc import Collection, Mapping

from app.extraction.conclude.checks import run_checks
from app.extraction.conclude.corrections import same_value
from app.extraction.spec.extractor import Extractor
from app.state.changes import diff_fields, display_field, fields_of
from app.state.record import DocumentRecord
from ledger.format.contents import pack
from ledger.format.events import FindingsRef, Flag
from ledger.format.fields import Field, Findings, Reason
from ledger.format.parts import Part
from projections.extraction import Extraction


def add_findings(parts: list[Part], document_id: str, findings: Findings) -> FindingsRef:
    """Adds the findings to an append's parts, and returns the reference for its event."""
    parts.append(pack(document_id, findings))
    flags = tuple(Flag(code=reason.code, field=reason.field) for reason in findings.reasons)
    return FindingsRef(part=parts[-1].ref, flags=flags)


def with_corrections(
    extractor: Extractor, findings: Findings, corrected: Mapping[str, Field]
) -> Findings:
    """Applies corrected fields, drops their reasons for review, and reruns the checks."""
    fields = {**findings.fields, **corrected}
    checks, failures = run_checks(extractor, fields)
    remaining = [
        reason
        for reason in findings.reasons
        if reason.field not in corrected and reason.code != "check_failed"
    ]
    return Findings(fields=fields, checks=checks, reasons=(*remaining, *failures))


def with_approval(findings: Findings) -> Findings:
    fields = {name: _clear_review_flag(field) for name, field in findings.fields.items()}
    return Findings(fields=fields, checks=findings.checks)


def add_merged_findings(
    parts: list[Part], record: DocumentRecord, extraction: Extraction, answer: Findings
) -> FindingsRef | None:
    """Adds a new answer as merged with earlier reviews. Returns None if there was no review."""
    conclusion = record.document.by_extractor[extraction.request.extractor]
    contents = record.contents
    if conclusion.last_review is None:
        return None
    reviewed = fields_of(conclusion.last_review.event.findings, contents)
    corrected = {name: field for name, field in reviewed.items() if name in conclusion.corrections}
    approval = conclusion.approval
    approved = fields_of(approval.event.findings, contents) if approval else {}
    merged = _merge(record.definition_of(extraction), answer, approved, corrected)
    return add_findings(parts, record.document.id, merged)


def _merge(
    extractor: Extractor, answer: Findings, approved: dict[str, Field], corrected: dict[str, Field]
) -> Findings:
    verified = approved | corrected
    compared = [name for name in answer.fields if name in verified]
    disputed = [name for name in compared if not same_value(answer.fields[name], verified[name])]
    confirmed = {
        name: _clear_review_flag(answer.fields[name]) for name in compared if name not in disputed
    }
    merged = with_corrections(extractor, answer, confirmed | corrected)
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
        detail=f"The model now gives {name} as {display_field(answer.fields[name])}, "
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
