"""Sets what people have said against what the model says. A person's value always stands."""

from collections.abc import Collection, Mapping

from app.extraction.conclude.checks import run_checks
from app.extraction.conclude.corrections import same_value
from app.extraction.spec.extractor import Extractor
from app.state.changes import diff_fields, display_field, fields_of
from ledger.format.contents import Contents, pack
from ledger.format.events import FindingsRef, Flag
from ledger.format.fields import Field, Findings, Reason
from ledger.format.parts import Part
from projections.conclusion import Conclusion


def store(parts: list[Part], document_id: str, findings: Findings) -> FindingsRef:
    """Adds the findings to the parts of an append, and returns how its event names them."""
    parts.append(pack(document_id, findings))
    flags = tuple(Flag(code=reason.code, field=reason.field) for reason in findings.reasons)
    return FindingsRef(part=parts[-1].ref, flags=flags)


def with_corrections(
    extractor: Extractor, findings: Findings, corrected: Mapping[str, Field]
) -> Findings:
    """The corrected fields are settled, and the checks are run again."""
    fields = {**findings.fields, **corrected}
    checks, failures = run_checks(extractor, fields)
    unsettled = [
        reason
        for reason in findings.reasons
        if reason.field not in corrected and reason.code != "check_failed"
    ]
    return Findings(fields=fields, checks=checks, reasons=(*unsettled, *failures))


def with_approval(findings: Findings) -> Findings:
    fields = {name: _settled(field) for name, field in findings.fields.items()}
    return Findings(fields=fields, checks=findings.checks)


def with_new_answer(
    extractor: Extractor, answer: Findings, conclusion: Conclusion, contents: Contents
) -> Findings | None:
    """The conclusion that a new answer leads to, or None if no person has had a say."""
    if conclusion.last_review is None:
        return None
    reviewed = fields_of(conclusion.last_review.event.findings, contents)
    corrected = {name: field for name, field in reviewed.items() if name in conclusion.corrections}
    approval = conclusion.approval
    approved = fields_of(approval.event.findings, contents) if approval else {}
    vouched = approved | corrected

    compared = [name for name in answer.fields if name in vouched]
    disputed = [name for name in compared if not same_value(answer.fields[name], vouched[name])]
    confirmed = {name: _settled(answer.fields[name]) for name in compared if name not in disputed}
    merged = with_corrections(extractor, answer, confirmed | corrected)
    if not disputed and not diff_fields(approved, merged.fields):
        # A person has accepted exactly these values, and any check that they fail.
        return with_approval(merged)
    return Findings(
        fields=merged.fields
        | {name: merged.fields[name].model_copy(update={"review": True}) for name in disputed},
        checks=merged.checks,
        reasons=(*merged.reasons, *(_dispute(n, answer, vouched, corrected) for n in disputed)),
    )


def _dispute(
    name: str, answer: Findings, vouched: Mapping[str, Field], corrected: Collection[str]
) -> Reason:
    did = "corrected it to" if name in corrected else "approved"
    return Reason(
        code="model_disagrees",
        field=name,
        detail=f"The model now gives {name} as {display_field(answer.fields[name])}, "
        f"but a person {did} {display_field(vouched[name])}.",
    )


def _settled(field: Field) -> Field:
    value = field.value
    if isinstance(value, list):
        value = [  # type: ignore[assignment]  # Each item keeps its kind.
            _settled(item)
            if isinstance(item, Field)
            else {name: _settled(cell) for name, cell in item.items()}
            for item in value
        ]
    return field.model_copy(update={"review": False, "value": value})
