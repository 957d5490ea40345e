"""Fields made from values that a person gave: corrections, labels and an extractor's examples."""

import json
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal

from pydantic import JsonValue

from app.extraction.evidence.locate import (
    cite,
    currency_of,
    find_quote,
    find_value,
    likeliest_first,
)
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, line_around
from app.extraction.values import currencies
from app.extraction.values.document import Candidate, TypedText
from app.reading.result import Reading
from ledger.format.fields import Field
from onrecord.errors import Code, RefusalError

MAX_CHARACTERS = 10_000
MAX_ROWS = 5_000

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_FORMS = {
    "identifier": "text",
    "date": "a whole date, such as 2024-03-31",
    "money": "an amount, such as -1234.50",
    "number": "a number, such as 1234.5",
    "integer": "a whole number, such as 12",
    "duration": "a length of time, such as 2 years or P2Y",
    "currency": "a currency code, such as EUR",
}

Row = dict[str, Field]
# How one plain value becomes a field: (spec, value, path, what it stands near or after).
Maker = Callable[[FieldSpec, JsonValue, str, TextSpan | None], Field]


def given_field(spec: FieldSpec, given: JsonValue, path: str, make: Maker) -> Field:
    if spec.type != "list":
        return make(spec, given, path, None)
    items = _decoded(given, path, list, "a list, such as []") if given is not None else []
    assert isinstance(items, list)
    if len(items) > MAX_ROWS:
        raise invalid(path, f"has {len(items)} items, and the limit is {MAX_ROWS}")
    rows, previous = [], TextSpan(0, 0)
    for index, item in enumerate(items):
        rows.append(given_row(spec, item, f"{path}.{index}", make, previous))
        starts = [cell.evidence[0].end for cell in rows[-1].values() if cell.evidence]
        previous = TextSpan(max(starts), max(starts)) if starts else previous
    return list_field(spec, rows, Field(status="found", source="person"))


def given_row(spec: FieldSpec, given: JsonValue, path: str, make: Maker, near: TextSpan) -> Row:
    if spec.of:
        if given is None:
            raise invalid(path, "is null; leave the item out")
        return {spec.name: make(spec.columns[0], given, path, near)}
    names = [column.name for column in spec.fields]
    cells = _decoded(given, path, dict, f"a row with the keys {', '.join(names)}")
    assert isinstance(cells, dict)
    for name in cells.keys() - names:
        raise unknown(f"{path}.{name}", names)
    row = {}
    for column in spec.fields:
        row[column.name] = cell = make(
            column, cells.get(column.name), f"{path}.{column.name}", near
        )
        if cell.evidence:
            near = TextSpan(cell.evidence[0].end, cell.evidence[0].end)
    return row


def list_field(spec: FieldSpec, rows: list[Row], like: Field) -> Field:
    value = [row[spec.name] for row in rows] if spec.of else rows
    return like.model_copy(update={"status": "found" if rows else "not_found", "value": value})


def rows_of(spec: FieldSpec, field: Field | None) -> list[Row]:
    """A list's items, each as a row. A plain value is the one cell of its row."""
    items = field.value if field and isinstance(field.value, list) else []
    return [{spec.name: item} if isinstance(item, Field) else dict(item) for item in items]


def strict(reading: Reading, document: TypedText) -> Maker:
    """Refuses a value that is not of its type, or that could be read in two ways."""

    def make(spec: FieldSpec, given: JsonValue, path: str, near: TextSpan | None) -> Field:
        if given is None:
            return Field(status="not_found", source="person")
        value, sign = _parsed(spec, _as_text(spec, given, path), path, document.locale)
        found = []
        if isinstance(value, str) and not spec.inferred:
            found = find_value(document, spec, value, cells=near is not None)
        field = _cited(reading, document, spec, found, near)
        currency = currency_of(document, spec, Candidate(TextSpan(0, 0), (), sign=sign))
        if not sign and field.quote:
            currency = field.currency
        return field.model_copy(update={"value": value, "currency": currency})

    return make


def as_printed(reading: Reading, document: TypedText) -> Maker:
    """Takes a typed value first as a quote of the document, with or without its label."""
    otherwise = strict(reading, document)

    def make(spec: FieldSpec, given: JsonValue, path: str, near: TextSpan | None) -> Field:
        if spec.typed and isinstance(given, str):
            found = find_quote(document, spec, given, [document.whole], cells=near is not None)
            if found and found[0].values:
                field = _cited(reading, document, spec, found, near)
                if len(values := found[0].values) == 1:
                    return field.model_copy(update={"value": values[0]})
                return field.model_copy(update={"status": "ambiguous", "candidates": values})
        return otherwise(spec, given, path, near)

    return make


def invalid(path: str, problem: str) -> RefusalError:
    return RefusalError(Code.INVALID_VALUE, f"{path} {problem}")


def unknown(path: str, names: list[str] | tuple[str, ...]) -> RefusalError:
    return RefusalError(
        Code.UNKNOWN_FIELD, f"there is no field {path!r}; use one of {', '.join(names)}"
    )


def _cited(
    reading: Reading,
    document: TypedText,
    spec: FieldSpec,
    found: list[Candidate],
    near: TextSpan | None,
) -> Field:
    if not found:
        return Field(status="found", source="person", inferred=spec.inferred)
    if near is None:
        found = likeliest_first(document.text, spec, found)
    else:
        line = line_around(document.text, near)
        found = [
            min(found, key=lambda one: (one.span.end <= line.start, one.span < near, one.span))
        ]
    field = cite(reading, [one.span for one in found])
    currency = currency_of(document, spec, found[0])
    return field.model_copy(update={"source": "person", "currency": currency})


def _decoded(
    given: JsonValue, path: str, kind: type[list[JsonValue] | dict[str, JsonValue]], form: str
) -> JsonValue:
    if isinstance(given, str):
        try:
            given = json.loads(given, parse_float=str, parse_int=str)
        except (ValueError, RecursionError):
            raise invalid(path, f"is not JSON; give {form}") from None
    if not isinstance(given, kind):
        raise invalid(path, f"must be {form}")
    return given


def _as_text(spec: FieldSpec, given: JsonValue, path: str) -> str:
    if isinstance(given, list | dict) or (isinstance(given, bool) and spec.type != "boolean"):
        raise invalid(path, f"must be one value of the type {spec.type}")
    text = f"{Decimal(repr(given)):f}" if isinstance(given, float) else str(given).strip()
    if not collapse_whitespace(text):
        raise invalid(path, "is blank; give a value, or null to say that it is absent")
    if len(text) > MAX_CHARACTERS:
        raise invalid(path, f"is longer than the limit of {MAX_CHARACTERS} characters")
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _parsed(
    spec: FieldSpec, text: str, path: str, locale: str | None
) -> tuple[str | bool, str | None]:
    """The value, and the currency sign that came with it."""
    if spec.type in ("text", "identifier"):
        return text, None
    if spec.type in ("boolean", "choice"):
        allowed = _BOOLEANS if spec.type == "boolean" else {one: one for one in spec.choices}
        same = [one for one in allowed if _caseless(one) == _caseless(text)]
        if text not in allowed and len(same) != 1:
            raise invalid(path, f"cannot be {text[:60]!r}; give one of {', '.join(allowed)}")
        return allowed[text if text in allowed else same[0]], None
    if spec.type == "currency" and re.fullmatch("[A-Za-z]{3}", text):
        from babel.numbers import is_currency

        if is_currency(text.upper()):
            return text.upper(), None
    plain = r"-?[0-9]{1,60}" + ("" if spec.type == "integer" else r"(\.[0-9]{1,60})?")
    if spec.type in ("money", "number", "integer") and re.fullmatch(plain, text):
        return text, None
    alone = TypedText(text, locale)
    found = alone.candidates(spec.type, alone.whole)
    rest = text[: found[0].span.start] + text[found[0].span.end :] if len(found) == 1 else text
    if not found or not found[0].values or not re.fullmatch(_beside(spec), rest.strip()):
        raise invalid(path, f"cannot be {text[:60]!r}; give {_FORMS[spec.type]}")
    if len(values := found[0].values) > 1:
        raise invalid(
            path, f"is ambiguous: {text!r} could be {' or '.join(values)}; give one of them"
        )
    return values[0], found[0].sign


def _beside(spec: FieldSpec) -> str:
    """What may stand beside a value without changing it."""
    return {"money": rf"\+?({currencies.CURRENCY})?([.,]-)?", "number": r"\+?%?"}.get(spec.type, "")


def _caseless(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
