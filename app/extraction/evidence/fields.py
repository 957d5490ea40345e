"""Makes fields from values that a person supplied: corrections, labels and examples."""

import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal

from pydantic import JsonValue

from app.extraction.evidence.locate import (
    cite,
    currency_of,
    find_quote,
    find_value,
    rank_occurrences,
)
from app.extraction.spec.extractor import NUMERIC_TYPES, FieldSpec
from app.extraction.spec.paths import flatten_values
from app.extraction.text.spans import TextSpan, collapse_whitespace, line_around
from app.extraction.values import currencies
from app.extraction.values.typed_text import Candidate, TypedText
from app.reading.result import Reading
from ledger.format.fields import Field
from onrecord.errors import Code, RefusalError

MAX_CHARACTERS = 10_000
MAX_ROWS = 5_000

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_EXPECTED = {
    "identifier": "text",
    "date": "a whole date, such as 2024-03-31",
    "time": "a time of day, such as 14:30",
    "datetime": "a date and a time, such as 2024-03-31T14:30",
    "percentage": "a percentage, such as 7.5",
    "iban": "an IBAN whose check digits are right",
    "vat_number": "a VAT number with its country, whose check digits are right",
    "email": "an e-mail address",
    "money": "an amount, such as -1234.50",
    "number": "a number, such as 1234.5",
    "integer": "a whole number, such as 12",
    "duration": "a length of time, such as 2 years or P2Y",
    "currency": "a currency code, such as EUR",
}

Row = dict[str, Field]
# Makes a field from (spec, value, path, where to start looking for evidence).
FieldMaker = Callable[[FieldSpec, JsonValue, str, TextSpan | None], Field]


class AmbiguousValueError(RefusalError):
    def __init__(self, path: str, text: str, values: Sequence[str]) -> None:
        choices = " or ".join(values)
        detail = f"{path} is ambiguous: {text!r} could be {choices}; give one of them"
        super().__init__(Code.INVALID_VALUE, detail)
        self.values = tuple(values)


def make_field(spec: FieldSpec, raw: JsonValue, path: str, make: FieldMaker) -> Field:
    if spec.type != "list":
        return make(spec, raw, path, None)
    items = _decode_json(raw, path, list, "a list, such as []") if raw is not None else []
    assert isinstance(items, list)
    if len(items) > MAX_ROWS:
        raise invalid_value(path, f"has {len(items)} items, and the limit is {MAX_ROWS}")
    rows, previous = [], TextSpan(0, 0)
    for index, item in enumerate(items):
        rows.append(make_row(spec, item, f"{path}.{index}", make, previous))
        ends = [cell.evidence[0].end for cell in rows[-1].values() if cell.evidence]
        previous = TextSpan(max(ends), max(ends)) if ends else previous
    return list_field(spec, rows, Field(status="found", source="person"))


def make_row(spec: FieldSpec, raw: JsonValue, path: str, make: FieldMaker, near: TextSpan) -> Row:
    if spec.of:
        if raw is None:
            raise invalid_value(path, "is null; leave the item out")
        return {spec.name: make(spec.columns[0], raw, path, near)}
    names = [column.name for column in spec.fields]
    cells = object_values(names, raw, path, f"a row with the keys {', '.join(names)}")
    for name in cells.keys() - names:
        raise unknown_field(f"{path}.{name}", names)
    row = {}
    for column in spec.fields:
        row[column.name] = cell = make(
            column, cells.get(column.name), f"{path}.{column.name}", near
        )
        if cell.evidence:
            near = TextSpan(cell.evidence[0].end, cell.evidence[0].end)
    return row


def object_values(names: list[str], raw: JsonValue, path: str, form: str) -> dict[str, JsonValue]:
    """The members of an object or a row by their dotted names, from a mapping or from its JSON."""
    members = _decode_json(raw, path, dict, form)
    assert isinstance(members, dict)
    return flatten_values(names, members)


def list_field(spec: FieldSpec, rows: list[Row], base: Field) -> Field:
    value = [row[spec.name] for row in rows] if spec.of else rows
    return base.model_copy(update={"status": "found" if rows else "not_found", "value": value})


def rows_of(spec: FieldSpec, field: Field | None) -> list[Row]:
    """A list's items, each as a row. A plain value is the one cell of its row."""
    items = field.value if field and isinstance(field.value, list) else []
    return [{spec.name: item} if isinstance(item, Field) else dict(item) for item in items]


def strict_maker(reading: Reading, document: TypedText) -> FieldMaker:
    """Refuses a value that is not of its type, or that could be read in two ways."""

    def make(spec: FieldSpec, raw: JsonValue, path: str, near: TextSpan | None) -> Field:
        if raw is None:
            return Field(status="not_found", source="person")
        value, sign = _parse_value(spec, _as_text(spec, raw, path), path, document.locale)
        found = []
        if isinstance(value, str) and not spec.inferred:
            found = find_value(document, spec, value, cells=near is not None)
        field = _with_evidence(reading, document, spec, found, near)
        currency = currency_of(document, spec, Candidate(TextSpan(0, 0), (), sign=sign))
        if not sign and field.quote:
            currency = field.currency
        return field.model_copy(update={"value": value, "currency": currency})

    return make


def quoting_maker(reading: Reading, document: TypedText) -> FieldMaker:
    """Reads a typed value as a quote of the document if it is one, and otherwise strictly."""
    fallback = strict_maker(reading, document)

    def make(spec: FieldSpec, raw: JsonValue, path: str, near: TextSpan | None) -> Field:
        if spec.typed and isinstance(raw, str):
            found = find_quote(document, spec, raw, [document.whole], cells=near is not None)
            if found and found[0].values:
                field = _with_evidence(reading, document, spec, found, near)
                if len(values := found[0].values) == 1:
                    return field.model_copy(update={"value": values[0]})
                return field.model_copy(update={"status": "ambiguous", "candidates": values})
        return fallback(spec, raw, path, near)

    return make


def invalid_value(path: str, problem: str) -> RefusalError:
    return RefusalError(Code.INVALID_VALUE, f"{path} {problem}")


def unknown_field(path: str, names: list[str] | tuple[str, ...]) -> RefusalError:
    return RefusalError(
        Code.UNKNOWN_FIELD, f"there is no field {path!r}; use one of {', '.join(names)}"
    )


def _with_evidence(
    reading: Reading,
    document: TypedText,
    spec: FieldSpec,
    found: list[Candidate],
    near: TextSpan | None,
) -> Field:
    if not found:
        return Field(status="found", source="person", inferred=spec.inferred)
    if near is None:
        found = rank_occurrences(document.text, spec, found)
    else:
        line = line_around(document.text, near)
        found = [
            min(found, key=lambda one: (one.span.end <= line.start, one.span < near, one.span))
        ]
    field = cite(reading, [one.span for one in found])
    currency = currency_of(document, spec, found[0])
    by_person = {"source": "person", "decided_by": "person"}
    return field.model_copy(update={**by_person, "currency": currency})


def _decode_json(
    raw: JsonValue, path: str, kind: type[list[JsonValue] | dict[str, JsonValue]], form: str
) -> JsonValue:
    if isinstance(raw, str):
        try:
            raw = json.loads(raw, parse_float=str, parse_int=str)
        except (ValueError, RecursionError):
            raise invalid_value(path, f"is not JSON; give {form}") from None
    if not isinstance(raw, kind):
        raise invalid_value(path, f"must be {form}")
    return raw


def _as_text(spec: FieldSpec, raw: JsonValue, path: str) -> str:
    if isinstance(raw, list | dict) or (isinstance(raw, bool) and spec.type != "boolean"):
        raise invalid_value(path, f"must be one value of the type {spec.type}")
    text = f"{Decimal(repr(raw)):f}" if isinstance(raw, float) else str(raw).strip()
    if not collapse_whitespace(text):
        raise invalid_value(path, "is blank; give a value, or null to say that it is absent")
    if len(text) > MAX_CHARACTERS:
        raise invalid_value(path, f"is longer than the limit of {MAX_CHARACTERS} characters")
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _parse_value(
    spec: FieldSpec, text: str, path: str, locale: str | None
) -> tuple[str | bool, str | None]:
    """The value, and the currency sign that came with it."""
    if spec.type in ("text", "identifier"):
        return text, None
    if spec.type in ("boolean", "choice"):
        allowed = _BOOLEANS if spec.type == "boolean" else {one: one for one in spec.choices}
        same = [one for one in allowed if _caseless(one) == _caseless(text)]
        if text not in allowed and len(same) != 1:
            raise invalid_value(path, f"cannot be {text[:60]!r}; give one of {', '.join(allowed)}")
        return allowed[text if text in allowed else same[0]], None
    if spec.type == "currency" and re.fullmatch("[A-Za-z]{3}", text):
        from babel.numbers import is_currency

        if is_currency(text.upper()):
            return text.upper(), None
    plain = r"-?[0-9]{1,60}" + ("" if spec.type == "integer" else r"(\.[0-9]{1,60})?")
    if spec.type in NUMERIC_TYPES and re.fullmatch(plain, text):
        return text, None
    if spec.type == "time" and re.fullmatch(r"([01][0-9]|2[0-3])(:[0-5][0-9]){1,2}", text):
        return text, None
    typed = TypedText(text.upper() if spec.type == "vat_number" else text, locale)
    found = typed.candidates("number" if spec.type == "percentage" else spec.type, typed.whole)
    rest = text[: found[0].span.start] + text[found[0].span.end :] if len(found) == 1 else text
    if not found or not found[0].values or not re.fullmatch(_allowed_affixes(spec), rest.strip()):
        raise invalid_value(path, f"cannot be {text[:60]!r}; give {_EXPECTED[spec.type]}")
    if len(values := found[0].values) > 1:
        raise AmbiguousValueError(path, text, values)
    return values[0], found[0].sign


def _allowed_affixes(spec: FieldSpec) -> str:
    """A pattern for the text that may surround a value without changing it."""
    if spec.type == "money":
        return rf"\+?({currencies.CURRENCY})?([.,]-)?"
    return r"\+?%?" if spec.type in ("number", "percentage") else ""


def _caseless(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
