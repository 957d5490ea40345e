"""Parses an answer that was made elsewhere, under no grammar, and holds it to the document."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal

from pydantic import JsonValue

from app.extraction.conclude.checking.checks import run_checks
from app.extraction.conclude.checking.computed import compute_fields
from app.extraction.conclude.quotes import absent_field
from app.extraction.conclude.review import flag_for_review
from app.extraction.evidence import fields as makers
from app.extraction.evidence.locate import currency_of, find_value
from app.extraction.expressions.operands import Arrival
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.spec.paths import flatten_values
from app.extraction.text.spans import TextSpan, collapse_whitespace
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from ledger.format.fields import Field, Findings, Reason
from onrecord.errors import Code, RefusalError

_REPORTED = {"source": "model", "decided_by": "reported"}
_NOT_HELD = {"quote": None, "evidence": ()}
_FENCE = re.compile(r"^[ \t]*```[^`\n]*$", re.MULTILINE)
_SMALL_EXPONENT = re.compile(r"[^eE]+[eE][-+]?[0-9]{1,2}")


class _Number(str):
    """A JSON number, digit for digit. Unlike a quote, no locale applies to it."""

    __slots__ = ()


def parse_reported(
    extractor: Extractor, reading: Reading, output: str, *, locale: str | None, arrival: Arrival
) -> Findings:
    given = flatten_values(extractor.field_names, _find_object(output))
    if given.keys().isdisjoint(extractor.field_names):
        raise _invalid(f"has none of the keys {', '.join(extractor.field_names)}")
    strays = _stray_keys(extractor.field_names, given)
    make, fields = _reported_maker(reading, TypedText(reading.text, locale)), {}
    for spec in extractor.fields:
        raw = given.get(spec.name)
        if spec.fields and isinstance(raw, list):
            raw = [_known_cells(spec, row, strays) for row in raw]
        fields[spec.name] = _read_field(spec, raw, make)
    fields, reasons = flag_for_review(extractor, reading, fields, contexts=())
    fields, uncomputed = compute_fields(extractor, fields, arrival)
    checks, failures = run_checks(extractor, fields, arrival)
    every = (*reasons, *_misnamed(strays), *uncomputed, *failures)
    return Findings(fields=fields, checks=checks, reasons=every)


def _find_object(output: str) -> dict[str, JsonValue]:
    """Models wrap their JSON in reasoning, fences and prose. Two objects are never chosen among."""
    text = output.strip().removeprefix("\ufeff")
    if not text.startswith(("{", "[")):
        text = text.rpartition("</think>")[2]
        if len(blocks := _FENCE.split(text)) == 3:
            text = blocks[1]
    if not text.lstrip().startswith("[") and "{" in text:
        text = text[text.index("{") : text.rfind("}") + 1 or None]
    numbers = {"parse_int": _Number, "parse_float": _plain_number, "parse_constant": _Number}
    try:
        found = json.loads(text, object_pairs_hook=_distinct, **numbers)  # type: ignore[arg-type]
    except (ValueError, RecursionError) as error:
        raise _invalid(f"is not one whole JSON object ({error})") from None
    if isinstance(found, list) and len(found) == 1:
        [found] = found
    if not isinstance(found, dict):
        raise _invalid("is not one JSON object")
    return found


def _plain_number(text: str) -> _Number:
    return _Number(f"{Decimal(text):f}" if _SMALL_EXPONENT.fullmatch(text) else text)


def _distinct(pairs: list[tuple[str, JsonValue]]) -> dict[str, JsonValue]:
    if len(members := dict(pairs)) != len(pairs):
        raise ValueError("a key is given twice")
    return members


def _invalid(problem: str) -> RefusalError:
    advice = "report the model's own text, for an extractor with the same field names"
    return RefusalError(Code.OUTPUT_INVALID, f"the reported output {problem}; {advice}")


def _stray_keys(names: tuple[str, ...], given: dict[str, JsonValue]) -> list[str]:
    """Further keys do no harm, unless a field is left out: then one may be its misspelt name."""
    return [] if given.keys() >= set(names) else [key for key in given if key not in names]


def _known_cells(spec: FieldSpec, row: JsonValue, strays: list[str]) -> JsonValue:
    if not isinstance(row, dict):
        return row
    names = tuple(column.name for column in spec.fields)
    cells = flatten_values(names, row)
    strays += (f"{spec.name}.{key}" for key in _stray_keys(names, cells))
    return {name: cells.get(name) for name in names}


def _misnamed(strays: list[str]) -> Iterator[Reason]:
    if strays:
        keys = ", ".join(repr(key[:60]) for key in list(dict.fromkeys(strays))[:5])
        detail = f"the reported output leaves out a field, and has keys that name none: {keys}"
        yield Reason(code="unknown_key", detail=detail)


def _read_field(spec: FieldSpec, raw: JsonValue, make: makers.FieldMaker) -> Field:
    try:
        field = makers.make_field(spec, raw, spec.name, make)
    except RefusalError:
        field = Field(status="invalid")
    if rows := makers.rows_of(spec, field):
        field = makers.list_field(spec, list(_without_shared_evidence(rows)), field)
    return field.model_copy(update=_REPORTED)


def _without_shared_evidence(rows: list[makers.Row]) -> Iterator[makers.Row]:
    """A row that is reported more often than it is printed has no evidence of its own."""
    seen = set()
    for row in rows:
        place = tuple(at.start for cell in row.values() for at in cell.evidence[:1])
        repeated = {name: cell.model_copy(update=_NOT_HELD) for name, cell in row.items()}
        yield repeated if place in seen else row
        seen.add(place)


def _reported_maker(reading: Reading, document: TypedText) -> makers.FieldMaker:
    quoting = makers.quoting_maker(reading, document)
    strict = makers.strict_maker(reading, document)

    def make(spec: FieldSpec, raw: JsonValue, path: str, near: TextSpan | None) -> Field:
        if raw is None or (isinstance(raw, str) and not raw.strip()):
            return absent_field(reading).model_copy(update=_REPORTED)
        try:
            field = (strict if isinstance(raw, _Number) else quoting)(spec, raw, path, near)
        except RefusalError:
            field = Field(status="invalid")
        if field.quote and isinstance(field.value, str):
            field = field.model_copy(update=_as_printed(document, spec, field, near is not None))
        return field.model_copy(update=_REPORTED)

    return make


def _as_printed(
    document: TypedText, spec: FieldSpec, field: Field, is_cell: bool
) -> dict[str, object]:
    """The changes that make a value what its evidence says, or take away evidence that differs."""
    value, quote = str(field.value), collapse_whitespace(field.quote or "")
    if not spec.typed:
        # A match may differ in punctuation, but 1.5 is not 15.
        is_same = re.findall(r"\d+", value) == re.findall(r"\d+", quote)
        return {"value": quote} if is_same else dict(_NOT_HELD)
    found = find_value(document, spec, value, cells=is_cell)
    if not (cited := next((x for x in found if x.span.start == field.evidence[0].start), None)):
        return {}
    if (
        field.currency
        and cited.sign
        and currency_of(document, spec, cited) not in (None, field.currency)
    ):
        return dict(_NOT_HELD)
    if len(cited.values) > 1:
        return {"status": "ambiguous", "value": None, "candidates": cited.values}
    return {"value": cited.values[0]}
