"""Gives a document's amounts the currency that a person has stated for it."""

from collections.abc import Mapping

from app.extraction.evidence.fields import list_field, rows_of
from app.extraction.spec.extractor import Extractor, FieldSpec
from ledger.format.fields import Field


def currency_field(extractor: Extractor) -> str | None:
    """The field that names the document's currency. None if there are several."""
    names = [spec.name for spec in extractor.fields if spec.type == "currency"]
    return names[0] if len(names) == 1 else None


def with_corrected_currency(
    extractor: Extractor, fields: Mapping[str, Field], corrected: Mapping[str, Field]
) -> dict[str, Field]:
    """`fields`, with their amounts in the currency that is among `corrected`, if one is.

    Where amounts are in several currencies, only those in the replaced one, or in none, change.
    """
    name = currency_field(extractor)
    if name is None or name not in corrected or not isinstance(code := corrected[name].value, str):
        return dict(fields)
    specs = [spec for spec in extractor.fields if spec.name in fields]
    used = {cell.currency for spec in specs for cell in _cells(spec, fields[spec.name])} - {None}
    replaced = {None, *used} if len(used) == 1 else {None, str(fields[name].value)}

    def convert(spec: FieldSpec, field: Field) -> Field:
        if rows := rows_of(spec, field):
            rows = [{one.name: convert(one, row[one.name]) for one in spec.columns} for row in rows]
            return list_field(spec, rows, field)
        is_amount = spec.type == "money" and field.value is not None
        is_changed = is_amount and field.currency in replaced
        return field.model_copy(update={"currency": code}) if is_changed else field

    return {**fields, **{spec.name: convert(spec, fields[spec.name]) for spec in specs}}


def _cells(spec: FieldSpec, field: Field) -> list[Field]:
    return [field, *(cell for row in rows_of(spec, field) for cell in row.values())]
