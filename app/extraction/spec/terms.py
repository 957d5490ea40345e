"""Checks that each field's `term` is a business term of EN 16931 that suits the field."""

from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.spec.source import DefinitionError, Path
from app.reading.business_terms import GROUPS, TERMS, Kind, Term

_TYPE_CODE = "BT-3"
_TYPES: dict[Kind, tuple[str, ...]] = {
    "text": ("text", "identifier", "iban", "vat_number"),
    "date": ("date", "text"),
    "amount": ("money", "number", "text"),
    "number": ("number", "integer", "percentage", "text"),
    "currency": ("currency", "text"),
}


def check_terms(extractor: Extractor) -> None:
    for spec in extractor.all_fields:
        path = ("fields", spec.name)
        if not any(one.term for one in (spec, *spec.fields)):
            continue
        if spec.compute or spec.of:
            raise DefinitionError((*path, "term"), "is not for a computed field or a plain list")
        if spec.fields and spec.term not in GROUPS:
            raise DefinitionError((*path, "term"), f"must be {' or '.join(GROUPS)}, in a list")
        for column in spec.fields:
            _check(column, GROUPS[spec.term or ""], (*path, "fields", column.name))
        if not spec.fields and (spec.term, spec.type) != (_TYPE_CODE, "boolean"):
            _check(spec, TERMS, path)


def _check(spec: FieldSpec, known: dict[str, Term], path: Path) -> None:
    if spec.term is None or spec.term not in known:
        raise DefinitionError((*path, "term"), f"must be one of {', '.join(known)}")
    label, kind = known[spec.term]
    if spec.type not in _TYPES[kind]:
        problem = f"is {spec.term} ({label}), so the type must be one of {', '.join(_TYPES[kind])}"
        raise DefinitionError((*path, "term"), problem)
