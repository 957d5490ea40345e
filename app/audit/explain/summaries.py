"""Writes the sentences that say why each field has its value, from stored facts only."""

from collections.abc import Iterator

from app.audit.explain.candidates import (
    ABSENT,
    describe_computation,
    describe_contest,
    describe_ranking,
    name_candidate,
)
from app.audit.explain.corrections import Correction, find_correction
from app.audit.explain.explanation import Actor, Excerpt, FieldAccount, Happening
from app.audit.explain.stages import describe_stages
from app.extraction.conclude.corrections import same_value
from app.extraction.spec.paths import split_path
from app.reading.result import Reading
from app.state.changes import display_field, fields_of, leaf_fields
from app.state.record import DocumentRecord
from ledger.format.envelope import Envelope
from ledger.format.events import Event
from ledger.format.fields import Decider, Field, Findings
from ledger.format.parts import PartRef
from projections.folds.conclusion import Conclusion
from projections.folds.fact import Fact

# Enough on each side to show a value's label, and little enough to take in at a glance.
CONTEXT_CHARS = 80
THE_MODELS = "The model's"
WHOSE: dict[Decider | None, str] = {
    "rule": "The rules'",
    "document": "The document's own",
    "reported": "The reported",
}


def summarise_event(record: DocumentRecord, fact: Fact[Event] | Envelope) -> Happening:
    principal = record.principals.get(fact.actor)
    name = record.contents.note(principal.name) if principal else None
    reason: PartRef | None = getattr(fact.event, "reason", None)
    return Happening(
        position=fact.position,
        time=fact.time,
        actor=Actor(id=fact.actor, name=name),
        reason=record.contents.note(reason),
    )


def summarise_fields(
    record: DocumentRecord, conclusion: Conclusion, reading: Reading
) -> Iterator[FieldAccount]:
    now = conclusion.current
    findings = record.contents.get(now.findings.part, Findings) if now.findings else None
    if findings is None:
        return
    model_fields = fields_of(now.extraction.findings, record.contents)
    model_cells = dict(leaf_fields(model_fields))
    for path, field in leaf_fields(findings.fields):
        name = split_path(path).name
        excerpt = _excerpt(field, reading)
        correction = None
        if field.source == "person":
            found = find_correction(record, conclusion, path)
            correction = summarise_event(record, found.revision.fact)
            sentences = [
                *describe_corrected(path, field, correction, found, model_fields.get(path))
            ]
        else:
            sentences = [*describe_extracted(path, field, excerpt)]
            sentences += _describe_currency(field, model_cells.get(path))
        yield FieldAccount(
            extractor=conclusion.extractor,
            field=path,
            summary=" ".join([*sentences, *describe_stages(field)]),
            value=None if field.value is None else display_field(field),
            decided_by=field.decided_by,
            candidates=describe_ranking(field),
            excerpt=excerpt,
            closest=field.closest,
            correction=correction,
            reasons=tuple(reason for reason in findings.reasons if reason.field == name),
        )


def _excerpt(field: Field, reading: Reading) -> Excerpt | None:
    if not field.evidence:
        return None
    text, where = reading.text, field.evidence[0]
    before = text[max(0, where.start - CONTEXT_CHARS) : where.start]
    after = text[where.end : where.end + CONTEXT_CHARS]
    return Excerpt(
        before="\n".join(before.split("\n")[-2:]),
        quote=text[where.start : where.end],
        after="\n".join(after.split("\n")[:2]),
        line=text.count("\n", 0, where.start) + 1,
        page=where.page,
    )


def describe_corrected(
    path: str, field: Field, by: Happening, correction: Correction, latest: Field | None
) -> Iterator[str]:
    """`latest` is the current extraction's answer, which may have come after the correction."""
    who, day, answer = by.actor.name or by.actor.id, by.time[:10], correction.answer
    before = answer or correction.replaced
    did = "confirmed" if before and same_value(before, field) else "corrected"
    yield f"{path} is {display_field(field)}, because {who} {did} it on {day}: “{by.reason}”."
    if answer:
        yield f"{WHOSE.get(answer.decided_by, THE_MODELS)} answer was: {display_field(answer)}."
    elif correction.replaced and did == "corrected":
        yield f"Before that it was: {display_field(correction.replaced)}."
    if latest and not (answer and same_value(answer, latest)):
        yield f"A later reading gave: {display_field(latest)}."


def _describe_currency(field: Field, answer: Field | None) -> Iterator[str]:
    is_same_quote = answer and field.evidence and answer.evidence == field.evidence
    if answer and is_same_quote and answer.currency != field.currency:
        yield f"It is in {field.currency} because a person corrected the document's currency."


def describe_extracted(path: str, field: Field, excerpt: Excerpt | None) -> Iterator[str]:
    quoted = f"“{excerpt.quote}” from line {excerpt.line}" if excerpt else None
    if field.decided_by == "rule":
        yield from _describe_ruling(path, field, quoted)
    elif field.decided_by == "reported":
        yield _describe_report(path, field, quoted)
    elif field.decided_by == "document":
        yield f"{path} is {display_field(field)}, as the document's own structured data states."
    else:
        yield _describe_answer(path, field, quoted)
    if field.decided_by is None:
        yield "Who decided was not recorded: hints may have left the model no other choice."
    if contest := describe_contest(field):
        yield contest
    if closest := field.closest:
        if closest.harmless:
            yield "No runner-up pointed to another value."
        yield (
            f"At its closest choice the model wrote {closest.chosen!r} rather than "
            f"{closest.runner_up!r}, by a margin of {closest.margin:.2f} logits."
        )
    elif field.confidence is not None and not field.ranking:
        yield "No runner-up is on record for this value."


def _describe_answer(path: str, field: Field, quoted: str | None) -> str:
    stated = f"{path} is {display_field(field)}"
    if quoted:
        because = ", because" if field.status == "found" else ";"
        chose = "a head chose" if field.is_from_head else "the model quoted"
        return f"{stated}{because} {chose} {quoted}."
    if field.status == "found":
        whose = "a head's" if field.is_from_head else "the model's"
        return f"{stated}, by {whose} judgement and not as a quote."
    if field.status == "not_found":
        return f"{path} was not found in what the model was shown."
    return f"{stated}."


def _describe_report(path: str, field: Field, quoted: str | None) -> str:
    stated = f"{path} is {display_field(field)}, in an answer that the caller reported."
    if quoted:
        return f"{stated} The document has {quoted}."
    if field.status != "found" or isinstance(field.value, list):
        return stated
    doubt = (
        "It is a judgement and not a quote" if field.inferred else "The document does not hold it"
    )
    return f"{stated} {doubt}."


def _describe_ruling(path: str, field: Field, quoted: str | None) -> Iterator[str]:
    stated = f"{path} is {display_field(field)}"
    if computation := describe_computation(field):
        yield f"{stated}, because {computation}."
    elif quoted:
        yield f"{stated}, because the rules put {quoted} first."
    elif field.ranking or isinstance(field.value, list):
        yield f"{stated}, because the rules put “{ABSENT}” first."
    else:
        yield f"{stated}, because the text that was searched holds nothing of its type."
    if overruled := next((one for one in field.ranking if one.model_choice), None):
        yield f"Left to itself, the model chose {name_candidate(overruled)}."
