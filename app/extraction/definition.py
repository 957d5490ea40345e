"""Parses and validates an extractor file. Errors name the line and the key."""

from difflib import get_close_matches
from itertools import takewhile
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from app.extraction.choose.examples import build_example, example_fields
from app.extraction.conclude.checking.checks import validate_check
from app.extraction.conclude.checking.computed import validate_computed
from app.extraction.evidence.fields import rows_of
from app.extraction.spec import json_schema
from app.extraction.spec.extractor import Example, Extractor, FieldSpec, ScalarType
from app.extraction.spec.nesting import NAME_ADVICE, flatten_fields, without_nulls
from app.extraction.spec.paths import flatten_values, is_within
from app.extraction.spec.prompting import Retrieval, Sampling, Template
from app.extraction.spec.source import DefinitionError, Path, load
from app.extraction.spec.templates import render
from app.extraction.spec.terms import check_terms
from app.extraction.values.locales import check_locale
from app.extraction.values.typed_text import TypedText
from onrecord.errors import Code, RefusalError

_SECTIONS: dict[str | int, Any] = {
    "fields": FieldSpec,
    "computed": FieldSpec,
    "examples": Example,
    "template": Template,
    "parameters": Sampling,
    "retrieval": Retrieval,
}


def parse_extractor(source: bytes, origin: str) -> Extractor:
    lines: dict[Path, int] = {}
    # Where the stored form's fields stand in the extractor's data, and that data in a schema.
    places: dict[Path, Path] = {}
    moved: dict[Path, Path] = {}
    try:
        data, lines = load(source)
        if not isinstance(data, dict):
            raise DefinitionError((), "must be a mapping with `name` and `fields`")
        if json_schema.is_schema(data):
            data = json_schema.from_schema(data, origin, moved)
        return _validate(_build(data, places))
    except DefinitionError as error:
        path = _relocate(_relocate(error.path, places), moved)
        known = [lines[path[:n]] for n in range(len(path) + 1) if path[:n] in lines]
        line = error.line or (known[-1] if known else None)
        place = f"{origin}, line {line}" if line else origin
        subject = ".".join(map(str, path)) or "the file"
        detail = " ".join(f"{place}: {subject} {error.problem}".split())
        raise RefusalError(Code.INVALID_EXTRACTOR, detail) from None


def _build(data: dict[str, Any], places: dict[Path, Path]) -> Extractor:
    raw = without_nulls(data)
    raw.setdefault("cautious", "review_below" not in raw)
    if isinstance(raw.get("fields"), dict):
        if raw.get("computed"):
            problem = "is not needed; give such a field among the others, with `compute`"
            raise DefinitionError(("computed",), problem)
        raw |= flatten_fields(raw["fields"], places)
    if isinstance(raw.get("key"), str):
        raw["key"] = [raw["key"]]
    if isinstance(raw.get("template"), str):
        raw["template"] = {"document": raw["template"]}
    if isinstance(switch := raw.get("precedents"), str):
        switches = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}
        raw["precedents"] = switches.get(switch.lower(), switch)
    try:
        if isinstance(raw.get("locale"), str):
            raw["locale"] = check_locale(raw["locale"])
        return _flatten_examples(Extractor.model_validate(raw))
    except RefusalError as refusal:
        raise DefinitionError(("locale",), refusal.detail) from None
    except ValidationError as error:
        # A misspelt key also leaves a needed one missing, and the spelling is the better clue.
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        path = takewhile(lambda step: not str(step).startswith("literal["), first["loc"])
        raise DefinitionError(tuple(path), _describe_error(first)) from None


def _flatten_examples(extractor: Extractor) -> Extractor:
    examples = tuple(
        Example(text=one.text, fields=flatten_values(extractor.field_names, one.fields))
        for one in extractor.examples
    )
    return extractor.model_copy(update={"examples": examples})


def _relocate(path: Path, places: dict[Path, Path]) -> Path:
    """Replaces the longest start of a path that has another place in the file."""
    if starts := [start for start in places if path[: len(start)] == start]:
        return places[start := max(starts, key=len)] + path[len(start) :]
    return path


def _describe_error(error: ErrorDetails) -> str:
    location, kind = error["loc"], error["type"]
    if kind == "extra_forbidden":
        keys = list(_SECTIONS[location[0]].model_fields if location[1:] else Extractor.model_fields)
        if close := get_close_matches(str(location[-1]), keys, 1):
            return f"is not a known key; did you mean {close[0]}?"
        if error["input"] is None:
            return "is not a known key; inside {braces}, put quotes around text that holds a comma"
        return f"is not a known key; use one of {', '.join(keys)}"
    if kind == "literal_error" and {"type", "of"} & set(location[-2:]):
        types = ", ".join(get_args(ScalarType)) + ("" if location[-1] == "of" else ", list, object")
        return f"cannot be {error['input']!r}; use one of {types}"
    if kind == "string_pattern_mismatch" and len(location) == 1:
        return "must be up to 64 lower-case letters, digits, - and _, and start with neither mark"
    if kind == "string_pattern_mismatch":
        return NAME_ADVICE if location[-1] == "name" else "must be a number, such as 0.5"
    if kind == "value_error":
        return f"is wrong: {error['ctx']['error']}"
    plain = {
        "missing": "is missing",
        "tuple_type": "must be a mapping of names to types"
        if location[-1] == "fields"
        else "must be a list",
        "model_type": "must be a mapping",
        "dict_type": "must be a mapping",
        "string_type": "must be text; put it in quotes",
        "too_short": "is empty",
        "too_long": f"has more than the limit of {error.get('ctx', {}).get('max_length')} entries",
    }
    return plain.get(kind) or "should" + error["msg"].partition("should")[2]


def _validate(extractor: Extractor) -> Extractor:
    check_terms(extractor)
    scalars = [spec.name for spec in extractor.all_fields if spec.type != "list"]
    for index, name in enumerate(extractor.key):
        if name not in scalars:
            raise DefinitionError(("key", index), f"is not one of {', '.join(scalars)}")
    for index in range(len(extractor.computed)):
        try:
            validate_computed(extractor, index)
        except ValueError as error:
            raise DefinitionError(("computed", index, "compute"), str(error)) from None
    for index, check in enumerate(extractor.checks):
        try:
            validate_check(check, extractor)
        except ValueError as error:
            raise DefinitionError(("checks", index), str(error)) from None
    for turn, template in extractor.template:
        try:
            shows_it = "\0" in render(template, extractor, extractor.fields, "\0")
        except RefusalError as refusal:
            raise DefinitionError(("template", turn), f"is wrong: {refusal.detail}") from None
        if shows_it != (turn == "document"):
            problem = "cannot show the document" if shows_it else "must hold {{ document }}"
            raise DefinitionError(("template", turn), problem)
    for index, example in enumerate(extractor.examples):
        _check_example(extractor, example, ("examples", index, "fields"))
    return extractor


def _check_example(extractor: Extractor, example: Example, path: Path) -> None:
    for name in example.fields:
        if name not in extractor.field_names:
            names = ", ".join(extractor.field_names)
            raise DefinitionError((*path, name), f"is not one of {names}")
    try:
        fields = example_fields(extractor, example)
    except RefusalError as refusal:
        subject = refusal.detail.partition(" ")[0]
        at = (*path, *(name for name in example.fields if is_within(subject, name)))
        raise DefinitionError(at, f"is wrong: {refusal.detail}") from None
    document = TypedText(example.text, extractor.locale)
    for spec in extractor.fields:
        field = fields[spec.name]
        cells = [cell for row in rows_of(spec, field) for cell in row.values()]
        for cell in cells if spec.type == "list" else [field]:
            if cell.status == "found" and not cell.inferred and not cell.quote:
                problem = (
                    f"has {cell.value!r}, which is not in the example's text; copy it from there"
                )
                raise DefinitionError((*path, spec.name), problem)
        if not build_example(document, [spec], fields, [document.whole]):
            problem = "is not a quote that the field allows; see its type, extent and max_length"
            raise DefinitionError((*path, spec.name), problem)
