"""Parses and validates an extractor file. Errors name the line and the key."""

from difflib import get_close_matches
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from app.extraction.choose.examples import build_example, example_fields
from app.extraction.conclude.checks import validate_check
from app.extraction.evidence.fields import rows_of
from app.extraction.spec import json_schema
from app.extraction.spec.extractor import (
    Example,
    Extractor,
    FieldSpec,
    Retrieval,
    Sampling,
    ScalarType,
    Template,
)
from app.extraction.spec.source import DefinitionError, Path, load
from app.extraction.spec.templates import render
from app.extraction.values.locales import check_locale
from app.extraction.values.typed_text import TypedText
from onrecord.errors import Code, RefusalError

_SECTIONS: dict[str | int, Any] = {
    "fields": FieldSpec,
    "examples": Example,
    "template": Template,
    "parameters": Sampling,
    "retrieval": Retrieval,
}


def parse_extractor(source: bytes, origin: str) -> Extractor:
    lines: dict[Path, int] = {}
    moved: dict[Path, Path] = {}
    try:
        data, lines = load(source)
        if not isinstance(data, dict):
            raise DefinitionError((), "must be a mapping with `name` and `fields`")
        if json_schema.is_schema(data):
            data = json_schema.from_schema(data, origin, moved)
        return _validate(_build(data))
    except DefinitionError as error:
        path = error.path
        if moves := [old for old in moved if path[: len(old)] == old]:
            path = moved[old := max(moves, key=len)] + path[len(old) :]
        known = [lines[path[:n]] for n in range(len(path) + 1) if path[:n] in lines]
        line = error.line or (known[-1] if known else None)
        place = f"{origin}, line {line}" if line else origin
        subject = ".".join(map(str, path)) or "the file"
        detail = " ".join(f"{place}: {subject} {error.problem}".split())
        raise RefusalError(Code.INVALID_EXTRACTOR, detail) from None


def _build(data: dict[str, Any]) -> Extractor:
    raw = _without_nulls(data)
    raw.setdefault("cautious", "review_below" not in raw)
    if "fields" in raw:
        raw["fields"] = _field_list(raw["fields"], ("fields",))
    if isinstance(raw.get("template"), str):
        raw["template"] = {"document": raw["template"]}
    if isinstance(switch := raw.get("precedents"), str):
        switches = {"true": 1, "yes": 1, "on": 1, "false": 0, "no": 0, "off": 0}
        raw["precedents"] = switches.get(switch.lower(), switch)
    try:
        if isinstance(raw.get("locale"), str):
            raw["locale"] = check_locale(raw["locale"])
        return Extractor.model_validate(raw)
    except RefusalError as refusal:
        raise DefinitionError(("locale",), refusal.detail) from None
    except ValidationError as error:
        # A misspelt key also leaves a needed one missing, and the spelling is the better clue.
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        raise DefinitionError(_file_path(first["loc"], data), _describe_error(first)) from None


def _without_nulls(mapping: dict[str, Any]) -> dict[str, Any]:
    """A known key with no value takes its default. An unknown one is still a mistake."""
    known = Extractor.model_fields.keys() | FieldSpec.model_fields.keys()
    return {key: value for key, value in mapping.items() if value is not None or key not in known}


def _field_list(fields: Any, path: Path) -> Any:
    """Turns `total: money` and `total: {type: money}` into the stored form, which is a list."""
    if not isinstance(fields, dict):
        return fields
    specs = []
    for name, raw in fields.items():
        if not isinstance(raw, str | dict):
            raise DefinitionError((*path, name), "needs a type, as in {type: text}")
        spec = _without_nulls({"type": raw} if isinstance(raw, str) else raw)
        if "name" in spec:
            raise DefinitionError((*path, name, "name"), "is not needed; the key names the field")
        if isinstance(item := spec.get("of"), dict):
            spec = item | spec | {"of": item.get("type")}
        if "fields" in spec:
            spec["fields"] = _field_list(spec["fields"], (*path, name, "fields"))
        specs.append({"name": name} | spec)
    return specs


def _file_path(location: Path, data: Any) -> Path:
    """Converts a Pydantic error location, which indexes fields by number, to a path in the file."""
    path: list[str | int] = []
    for step in location:
        if isinstance(step, int) and isinstance(data, dict) and step < len(data):
            step = list(data)[step]
        elif isinstance(step, str) and step.startswith("literal["):
            break
        path.append(step)
        if isinstance(data, list) and isinstance(step, int):
            data = data[step]
        else:
            data = data.get(step) if isinstance(data, dict) else None
    return tuple(path)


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
        types = ", ".join(get_args(ScalarType)) + ("" if location[-1] == "of" else ", list")
        return f"cannot be {error['input']!r}; use one of {types}"
    if kind == "string_pattern_mismatch" and len(location) == 1:
        return "must be up to 64 lower-case letters, digits, - and _, and start with neither mark"
    if kind == "string_pattern_mismatch":
        return "must be up to 64 letters, digits, spaces, - and _, and start with a letter"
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
        first = refusal.detail.partition(" ")[0].partition(".")[0]
        at = (*path, first) if first in example.fields else path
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
