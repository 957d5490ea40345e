"""Reads the value that a reviewer gives, in the light of the document and of a place in it."""

import re
from collections.abc import Mapping

from pydantic import JsonValue

from app.extraction.evidence.fields import (
    AmbiguousValueError,
    FieldMaker,
    invalid_value,
    strict_maker,
)
from app.extraction.evidence.locate import cite, currency_of, find_value
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace
from app.extraction.values import locales
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from ledger.format.fields import Field

# A plain decimal whose point may as well group thousands.
POINT_OR_GROUP = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def parse_place(path: str, text: str) -> TextSpan:
    if not (found := re.fullmatch(r"([0-9]{1,12}):([0-9]{1,12})", text.strip())):
        raise invalid_value(path, f"cannot be at {text[:60]!r}; give offsets, such as 120:125")
    return TextSpan(int(found[1]), int(found[2]))


def reviewer_maker(
    reading: Reading, document: TypedText, places: Mapping[str, TextSpan]
) -> FieldMaker:
    """`places` are where the reviewer saw the values, by path. Each becomes the evidence."""
    strict = strict_maker(reading, document)

    def make(spec: FieldSpec, raw: JsonValue, path: str, near: TextSpan | None) -> Field:
        place = places.get(path) if raw is not None else None
        if place and not (0 <= place.start < place.end <= len(reading.text)):
            problem = f"cannot be at {place.start}:{place.end}: the text is 0:{len(reading.text)}"
            raise invalid_value(path, problem)
        is_cell = near is not None
        printed = _as_printed(document, spec, raw, path, place) if place else None
        field = strict(spec, printed or raw, path, near)
        is_settled = printed is not None
        if place and isinstance(field.value, str):
            found = find_value(document, spec, field.value, cells=is_cell)
            here = [one for one in found if one.span.overlaps(place)]
            spans = [here[0].span if here else place, *(one.span for one in found if not is_cell)]
            cited = cite(reading, spans)
            update: dict[str, object] = {"quote": cited.quote, "evidence": cited.evidence}
            if here and here[0].sign and (printed or raw) == field.value:
                update["currency"] = currency_of(document, spec, here[0])
            field, is_settled = field.model_copy(update=update), is_settled or bool(here)
        if not is_settled and (other := _as_grouped(document, spec, raw, field)):
            return field.model_copy(update={"review": True, "candidates": (other, field.value)})
        return field

    return make


def _as_printed(
    document: TypedText, spec: FieldSpec, raw: JsonValue, path: str, place: TextSpan
) -> str | None:
    """Words copied from the document mean what they mean there."""
    if not (spec.typed and isinstance(raw, str)):
        return None
    found = document.candidates(spec.type, place)
    is_copy = collapse_whitespace(raw) == collapse_whitespace(place.of(document.text))
    if not is_copy or len(found) != 1 or not found[0].values:
        return None
    if len(values := found[0].values) > 1:
        raise AmbiguousValueError(path, raw, values)
    return values[0]


def _as_grouped(document: TypedText, spec: FieldSpec, raw: JsonValue, field: Field) -> str | None:
    """The other meaning of `1.250`, where points group thousands. A JSON number has none."""
    is_decimal = spec.type in ("money", "number")
    if not (is_decimal and isinstance(raw, str) and POINT_OR_GROUP.fullmatch(raw.strip())):
        return None
    other, locale = raw.strip().replace(".", ""), document.locale
    if "," not in (document.decimal_mark, locales.number_marks(locale)[0] if locale else None):
        return None
    is_borne_out = field.evidence and not find_value(document, spec, other, cells=True)
    return None if is_borne_out else other
