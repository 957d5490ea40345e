"""Carries reviewed values over to a version of the extractor in which their type has changed."""

from collections.abc import Mapping

from app.extraction.evidence.fields import (
    Row,
    list_field,
    quoting_maker,
    rows_of,
    strict_maker,
)
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from ledger.format.fields import Field
from onrecord.errors import RefusalError


def changed_types(before: Extractor, after: Extractor) -> set[str]:
    shapes = {spec.name: _shape(spec) for spec in before.fields}
    return {s.name for s in after.fields if shapes.get(s.name, _shape(s)) != _shape(s)}


def retype_fields(
    before: Extractor,
    after: Extractor,
    fields: Mapping[str, Field],
    reading: Reading,
    locale: str | None,
) -> dict[str, Field]:
    """The fields in their new types. A value that its new type cannot hold becomes `invalid`."""
    document = TypedText(reading.text, locale)
    return dict(fields) | {
        name: _retype(before.field(name), after.field(name), fields[name], reading, document)
        for name in changed_types(before, after) & fields.keys()
    }


def is_unusable(spec: FieldSpec, field: Field) -> bool:
    """Whether the field or any of its cells was left without a value by its new type."""
    cells = [cell for row in rows_of(spec, field) for cell in row.values()]
    return any(one.status in ("invalid", "unread") for one in (field, *cells))


def _shape(spec: FieldSpec) -> tuple[object, ...]:
    columns = frozenset((column.name, _shape(column)) for column in spec.fields)
    return spec.type, spec.of, frozenset(spec.choices), columns


def _retype(
    old: FieldSpec, new: FieldSpec, field: Field, reading: Reading, document: TypedText
) -> Field:
    def convert(was: FieldSpec | None, now: FieldSpec, cell: Field | None) -> Field:
        if was is None or cell is None:
            return Field(status="unread", review=True)
        return _retype_value(was, now, cell, reading, document)

    if field.status == "not_found":
        return field.model_copy(update={"value": [] if new.type == "list" else None})
    if bool(old.fields) != bool(new.fields):
        return _invalid(field)
    rows: list[Row] = rows_of(old, field) if old.type == "list" else [{old.name: field}]
    columns = {column.name: column for column in old.columns or [old]}
    if new.type != "list":
        return (
            convert(columns[old.name], new, rows[0][old.name])
            if len(rows) == 1
            else _invalid(field)
        )
    rows = [
        {one.name: convert(columns.get(one.name), one, row.get(one.name)) for one in new.columns}
        for row in rows
    ]
    return list_field(new, rows, Field(status="found", source=field.source))


def _retype_value(
    old: FieldSpec, new: FieldSpec, field: Field, reading: Reading, document: TypedText
) -> Field:
    if _shape(old) == _shape(new) or field.status == "not_found":
        return field
    raw = field.value if isinstance(field.value, str | bool) else field.quote
    # Text is as the document prints it, so the document's formats settle what `1.234` means.
    is_as_printed = old.type in ("text", "identifier") or field.value is None
    make = (quoting_maker if is_as_printed else strict_maker)(reading, document)
    near = TextSpan(field.evidence[0].start, field.evidence[0].start) if field.evidence else None
    try:
        retyped = make(new, raw, new.name, near)
    except RefusalError:
        return _invalid(field)
    if retyped.status != "found":
        return _invalid(field)
    if field.source == "person":
        return retyped
    return retyped.model_copy(update={"source": field.source, "decided_by": field.decided_by})


def _invalid(field: Field) -> Field:
    return Field(status="invalid", source=field.source, review=True)
