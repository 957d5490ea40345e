"""Compares and displays fields, and reports what has changed since a decision."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import JsonValue

from app.extraction.conclude.corrections import same_value
from app.extraction.spec.paths import nest_values
from ledger.format.contents import Contents
from ledger.format.events import DecisionRecorded, FindingsRef
from ledger.format.fields import Field, Findings
from ledger.format.value import Value
from projections.folds.document import Document
from projections.folds.fact import Fact


class FieldChange(Value):
    field: str
    before: Field | None
    after: Field | None


class DecisionView(Value):
    decision_id: str
    document_id: str
    extractor: str
    extraction_id: str
    revision: int
    action: str | None
    position: int
    time: str
    actor_id: str
    changed_since: tuple[str, ...]
    """The fields whose value is no longer the one that was acted on."""


def fields_of(ref: FindingsRef | None, contents: Contents) -> dict[str, Field]:
    findings = contents.get(ref.part, Findings) if ref else None
    return findings.fields if findings else {}


def diff_fields(before: Mapping[str, Field], after: Mapping[str, Field]) -> tuple[FieldChange, ...]:
    return tuple(
        FieldChange(field=name, before=before.get(name), after=after.get(name))
        for name in {**after, **before}
        if name not in before or name not in after or not same_value(before[name], after[name])
    )


def view_decision(
    document: Document, recorded: Fact[DecisionRecorded], contents: Contents
) -> DecisionView:
    decision = recorded.event
    history = document.by_extractor[decision.extractor].history
    acted_on = next(revision for revision in history if revision.position == decision.revision)
    then, now = fields_of(acted_on.findings, contents), fields_of(history[-1].findings, contents)
    return DecisionView(
        decision_id=decision.decision_id,
        document_id=document.id,
        extractor=decision.extractor,
        extraction_id=acted_on.extraction.id,
        revision=decision.revision,
        action=contents.note(decision.action),
        position=recorded.position,
        time=recorded.time,
        actor_id=recorded.actor,
        changed_since=tuple(change.field for change in diff_fields(then, now) if change.before),
    )


def leaf_fields(fields: Mapping[str, Field], prefix: str = "") -> Iterator[tuple[str, Field]]:
    """Yields each scalar field with its dotted path. An empty list counts as a scalar."""
    for name, field in fields.items():
        if not isinstance(field.value, list) or not field.value:
            yield prefix + name, field
            continue
        items: Sequence[Field | dict[str, Field]] = field.value
        for index, item in enumerate(items):
            if isinstance(item, Field):
                yield f"{prefix}{name}.{index}", item
            else:
                yield from leaf_fields(item, f"{prefix}{name}.{index}.")


def plain_value(field: Field) -> JsonValue:
    """A field's value without its evidence. The objects in a row are nested."""
    if not isinstance(field.value, list):
        return field.value
    return [
        plain_value(one) if isinstance(one, Field) else plain_values(one) for one in field.value
    ]


def plain_values(fields: Mapping[str, Field]) -> dict[str, JsonValue]:
    return nest_values({name: plain_value(field) for name, field in fields.items()})


def display_field(field: Field | None) -> str:
    """Formats a field's value, or else its status, as short text."""
    if field is None:
        return "nothing"
    match field.value:
        case list(items):
            rows = ([item] if isinstance(item, Field) else item.values() for item in items)
            return "; ".join(", ".join(map(display_field, row)) for row in rows) or "an empty list"
        case bool(value):
            return "yes" if value else "no"
        case str(value):
            return f"{value} {field.currency}" if field.currency else value
    if field.candidates:
        return f"{field.status}: {' or '.join(field.candidates)}"
    return field.status.replace("_", " ")
