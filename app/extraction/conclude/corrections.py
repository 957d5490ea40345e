"""Applies a person's corrections to extracted fields."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal

from pydantic import JsonValue

from app.extraction.conclude.currency import currency_field
from app.extraction.conclude.doubts import without_row_doubt
from app.extraction.evidence import fields
from app.extraction.evidence.fields import FieldMaker, Row, invalid_value, unknown_field
from app.extraction.evidence.typed_values import reviewer_maker
from app.extraction.spec.constraints import unmet_constraint
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.spec.paths import is_within, split_path
from app.extraction.text.spans import TextSpan, collapse_whitespace, line_around
from app.extraction.values.currencies import CURRENCY
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from ledger.format.fields import Field

# A number with leading zeros is an identifier, and is compared as text.
_QUANTITY = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?"
_ITEM = r"[0-9]{1,6}"


def correct(
    extractor: Extractor,
    reading: Reading,
    *,
    locale: str | None,
    current: Mapping[str, Field],
    changes: Mapping[str, JsonValue],
    places: Mapping[str, TextSpan] | None = None,
) -> dict[str, Field]:
    """Returns the top-level fields that the changes touch, with the changes applied.

    A key is `total`, `seller.city`, `items`, `items.2` or `items.2.amount`. Items count from 0 and
    keep their numbers until every change is made, so that removing one does not renumber the next.
    """
    places = places or {}
    for path in places:
        if not any(is_within(path, changed) for changed in changes):
            raise invalid_value(path, "is given evidence, but no value")
    make = _maker(extractor, reading, locale, current, places)
    corrected: dict[str, Field] = {}
    lists: dict[str, list[Row | None]] = {}
    for path, raw in _leaf_changes(extractor, changes):
        spec = _field_to_correct(extractor, path)
        if (name := spec.name) == path:
            corrected[name] = fields.make_field(spec, raw, name, make)
            lists.pop(name, None)
            continue
        if name not in lists:
            lists[name] = list(fields.rows_of(spec, corrected.get(name, current.get(name))))
        _change_item(reading.text, spec, lists[name], path, raw, make)
    for name, rows in lists.items():
        kept = [row for row in rows if row is not None]
        base = Field(status="found", source="person")
        corrected[name] = fields.list_field(extractor.field(name), kept, base)
    for name, field in corrected.items():
        _require_constraints(extractor.field(name), field, name)
    return corrected


def read_value(
    extractor: Extractor,
    reading: Reading,
    *,
    locale: str | None,
    current: Mapping[str, Field],
    path: str,
    raw: str,
    place: TextSpan | None,
) -> Field:
    """One field or cell, as `correct` would read it."""
    spec, near = _field_to_correct(extractor, path), None
    if spec.type == "list":
        _, item, column = split_path(path)
        columns = {one.name: one for one in spec.columns}
        if not re.fullmatch(_ITEM, item or "") or (column or spec.name) not in columns:
            raise unknown_field(path, [f"{spec.name}.0.{name}" for name in columns])
        spec, near = columns[column or spec.name], TextSpan(0, 0)
    elif spec.name != path:
        raise unknown_field(path, [spec.name])
    make = _maker(extractor, reading, locale, current, {path: place} if place else {})
    return make(spec, raw, path, near)


def same_value(a: Field, b: Field) -> bool:
    """Whether two fields have the same value, ignoring source, evidence and confidence."""
    if a.currency and b.currency and a.currency != b.currency:
        return False
    if isinstance(a.value, list) and isinstance(b.value, list):
        return len(a.value) == len(b.value) and all(map(_same_item, a.value, b.value))
    if isinstance(a.value, str) and isinstance(b.value, str):
        if re.fullmatch(_QUANTITY, a.value) and re.fullmatch(_QUANTITY, b.value):
            return Decimal(a.value) == Decimal(b.value)
        return collapse_whitespace(a.value) == collapse_whitespace(b.value)
    if a.value in (None, []) and b.value in (None, []):
        return set(a.candidates) == set(b.candidates) and (
            bool(a.candidates)
            or collapse_whitespace(a.quote or "") == collapse_whitespace(b.quote or "")
        )
    return a.value == b.value


def _same_item(a: Field | Row, b: Field | Row) -> bool:
    if isinstance(a, Field) or isinstance(b, Field):
        return isinstance(a, Field) and isinstance(b, Field) and same_value(a, b)
    return a.keys() == b.keys() and all(same_value(a[name], b[name]) for name in a)


def _leaf_changes(
    extractor: Extractor, changes: Mapping[str, JsonValue]
) -> Iterator[tuple[str, JsonValue]]:
    """A change to an object is one to each member that it names, or to all if it is null."""
    for path, raw in changes.items():
        name, item, column = split_path(path)
        names = list(extractor.field_names)
        if column and name in names:
            names = [f"{name}.{item}.{one.name}" for one in extractor.field(name).fields]
        members = [one.removeprefix(f"{path}.") for one in names if one.startswith(f"{path}.")]
        if not members:
            yield path, raw
            continue
        form = f"an object with some of the keys {', '.join(members)}"
        given = (
            dict.fromkeys(members)
            if raw is None
            else fields.object_values(members, raw, path, form)
        )
        if not given:
            raise invalid_value(path, f"is empty; give {form}")
        yield from ((f"{path}.{member}", value) for member, value in given.items())


def _field_to_correct(extractor: Extractor, path: str) -> FieldSpec:
    spec = next((one for one in extractor.all_fields if is_within(path, one.name)), None)
    if spec is None:
        raise unknown_field(split_path(path).name or path, extractor.field_names)
    if spec.compute:
        raise invalid_value(spec.name, f"is computed as {spec.compute}; correct what it rests on")
    return spec


def _maker(
    extractor: Extractor,
    reading: Reading,
    locale: str | None,
    current: Mapping[str, Field],
    places: Mapping[str, TextSpan],
) -> FieldMaker:
    document = TypedText(reading.text, locale)
    read = reviewer_maker(reading, document, places)
    stated = current.get(currency_field(extractor) or "")
    of_document = stated.value if stated and stated.source == "person" else None

    def make(spec: FieldSpec, raw: JsonValue, path: str, near: TextSpan | None) -> Field:
        _require_constraints(spec, field := read(spec, raw, path, near), path)
        if spec.type != "money" or raw is None or re.search(CURRENCY, str(raw)):
            return field
        # In a document with several currencies, the sign beside the amount says which.
        if field.currency not in (None, *document.currency(None)):
            return field
        # Otherwise a bare amount keeps the currency that a person gave it, or the document.
        before = _field_at(extractor, current, path)
        own = before.currency if before and before.source == "person" else None
        return field.model_copy(update={"currency": own or of_document or field.currency})

    return make


def _field_at(extractor: Extractor, current: Mapping[str, Field], path: str) -> Field | None:
    name, item, column = split_path(path)
    if item is None:
        return current.get(name)
    rows = fields.rows_of(extractor.field(name), current.get(name))
    return rows[int(item)].get(column or name) if int(item) < len(rows) else None


def _require_constraints(spec: FieldSpec, field: Field, path: str) -> None:
    if unmet := unmet_constraint(spec, field):
        raise invalid_value(path, f"must {unmet}")


def _change_item(
    text: str, spec: FieldSpec, rows: list[Row | None], path: str, raw: JsonValue, make: FieldMaker
) -> None:
    names = [column.name for column in spec.fields]
    if spec.type != "list":
        raise unknown_field(path, [spec.name])
    name, item, column = split_path(path)
    if name != spec.name or not re.fullmatch(_ITEM, item or "") or column not in (None, *names):
        raise unknown_field(path, [f"{spec.name}.0", *(f"{spec.name}.0.{n}" for n in names)])
    index, removing = int(item or 0), raw is None and column is None
    if index > len(rows) or (index == len(rows) and raw is None):
        raise invalid_value(path, f"is past the end: there are {len(rows)} items, counted from 0")
    if index == len(rows):
        rows.append(None)
    near = _search_start(text, rows, index)
    if removing:
        rows[index] = None
    elif column is None:
        rows[index] = fields.make_row(spec, raw, path, make, near)
    else:
        row = rows[index] or fields.make_row(spec, {}, path, make, near)
        cell = make(spec.fields[names.index(column)], raw, path, near)
        rows[index] = without_row_doubt(spec, row | {column: cell})


def _search_start(text: str, rows: list[Row | None], index: int) -> TextSpan:
    """Where to start looking for an item's evidence: on its line, or after the item before."""
    for at in range(index, -1, -1):
        for cell in (rows[at] or {}).values():
            if cell.evidence:
                line = line_around(text, TextSpan(cell.evidence[0].start, cell.evidence[0].end))
                start = line.start if at == index else min(line.end + 1, len(text))
                return TextSpan(start, start)
    return TextSpan(0, 0)
