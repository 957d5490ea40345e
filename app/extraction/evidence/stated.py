"""Takes the fields that an e-invoice states from its XML. No model has a say in them."""

import re
from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from app.extraction.evidence.fields import list_field
from app.extraction.evidence.locate import cite
from app.extraction.spec.extractor import NUMERIC_TYPES, Extractor, FieldSpec
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import TypedText
from app.reading.business_terms import CREDIT_NOTE_CODES, LINES, Place
from app.reading.result import Reading
from ledger.format.fields import Field

# XML Schema's decimal, which no locale changes.
DECIMAL = re.compile(r"[+-]?(?:[0-9]{1,60}(?:\.[0-9]{0,60})?|\.[0-9]{1,60})")

_ABSENT = Field(status="not_found", decided_by="document")


def stated_fields(extractor: Extractor, reading: Reading) -> dict[str, Field]:
    if (invoice := reading.e_invoice) is None:
        return {}
    fields = {}
    for spec in (one for one in extractor.fields if one.term):
        field = _list(spec, reading) if spec.type == "list" else _scalar(spec, reading)
        # The smallest profiles of Factur-X have no lines, and leave much else to the page too.
        may_be_printed = invoice.is_embedded and (spec.required or LINES not in invoice.groups)
        if field.status != "not_found" or not may_be_printed:
            fields[spec.name] = field
    return fields


def stated_texts(reading: Reading, term: str) -> list[str]:
    places = reading.e_invoice.terms.get(term, ()) if reading.e_invoice else ()
    return [_span(reading, place).of(reading.text) for place in places]


def _scalar(spec: FieldSpec, reading: Reading) -> Field:
    assert reading.e_invoice and spec.term
    places = reading.e_invoice.terms.get(spec.term, ())
    field = _field(spec, reading, places[0] if places else None)
    # Of several accounts or notes any one is true, but two due dates leave the matter open.
    if len(places) > 1 and spec.type in ("date", *NUMERIC_TYPES):
        values = tuple(stated_texts(reading, spec.term))
        return field.model_copy(update={"status": "ambiguous", "value": None, "candidates": values})
    return field


def _list(spec: FieldSpec, reading: Reading) -> Field:
    assert reading.e_invoice and spec.term

    def row(places: Mapping[str, Place]) -> dict[str, Field]:
        return {one.name: _field(one, reading, places.get(one.term or "")) for one in spec.fields}

    return list_field(
        spec, [row(one) for one in reading.e_invoice.groups.get(spec.term, ())], _ABSENT
    )


def _field(spec: FieldSpec, reading: Reading, place: Place | None) -> Field:
    if place is None:
        return _ABSENT
    span = _span(reading, place)
    value = _value(spec, span.of(reading.text))
    currencies = stated_texts(reading, "BT-6" if spec.term == "BT-111" else "BT-5")
    return cite(reading, [span]).model_copy(
        update={
            "status": "invalid" if value is None else "found",
            "value": value,
            "decided_by": "document",
            "currency": currencies[0] if currencies and spec.type == "money" else None,
        }
    )


def _value(spec: FieldSpec, text: str) -> str | bool | None:
    """None if the XML breaks the form that its standard gives the value."""
    match spec.type:
        case "text" | "identifier":
            return text
        case "boolean":
            return text in CREDIT_NOTE_CODES
        case "currency":
            return text if re.fullmatch("[A-Z]{3}", text) else None
        case "date":
            try:
                return text if date.fromisoformat(text).isoformat() == text else None
            except ValueError:
                return None
        case "integer":
            is_whole = DECIMAL.fullmatch(text) and Decimal(text) == int(Decimal(text))
            return str(int(Decimal(text))) if is_whole else None
        case kind if kind in NUMERIC_TYPES:
            return f"{Decimal(text):f}" if DECIMAL.fullmatch(text) else None
    typed = TypedText(text, None)
    found = [one for one in typed.candidates(spec.type, typed.whole) if one.span == typed.whole]
    return found[0].values[0] if found and len(found[0].values) == 1 else None


def _span(reading: Reading, place: Place) -> TextSpan:
    assert reading.e_invoice
    offset = reading.page_starts[reading.e_invoice.page - 1]
    return TextSpan(place[0] + offset, place[1] + offset)
