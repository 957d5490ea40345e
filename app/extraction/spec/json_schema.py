"""Converts a JSON Schema, such as Pydantic writes, to an extractor."""

import re
from pathlib import PurePath
from typing import Any

from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.spec.source import MAX_NODES, DefinitionError, Path

MAX_OBJECT_DEPTH = 6
# The longest quote that a grammar can bound. A longer limit can never be passed.
MAX_QUOTE_LENGTH = 4000

_ANNOTATIONS = {"title", "$comment", "default", "deprecated", "readOnly", "writeOnly"}
_OBJECT = {"type", "properties", "required", "additionalProperties", "description", "examples"}
_ROOT = {"$schema", "$id", "$defs", "definitions"}
_VALUE = {"type", "format", "enum", "const", "items", "description", "examples"}
_LIMITS = {
    "pattern": "pattern",
    "minLength": "min_length",
    "maxLength": "max_length",
    "minimum": "minimum",
    "maximum": "maximum",
    "exclusiveMinimum": "exclusive_minimum",
    "exclusiveMaximum": "exclusive_maximum",
    "multipleOf": "multiple_of",
    "minItems": "min_items",
    "maxItems": "max_items",
    "uniqueItems": "unique_items",
}
_TYPES = {"string": "text", "number": "number", "integer": "integer", "boolean": "boolean"}
_NAMED_TYPES = (
    *("date", "time", "duration", "money", "currency", "identifier"),
    *("percentage", "iban", "vat_number", "email"),
)
_UUID = {"type": "identifier", "pattern": "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"}
_FORMATS: dict[str, dict[str, str]] = {name: {"type": name} for name in _NAMED_TYPES} | {
    "date-time": {"type": "datetime"},
    "uri": {"type": "text", "pattern": r"^[a-zA-Z][a-zA-Z0-9+.-]*:\S+$"},
    "uuid": _UUID,
    "uuid4": _UUID,
}


def is_schema(data: dict[str, Any]) -> bool:
    return "fields" not in data and bool({"properties", "$schema", "$ref"} & data.keys())


def from_schema(schema: dict[str, Any], origin: str, moved: dict[Path, Path]) -> dict[str, Any]:
    """Returns the extractor's data. Fills `moved` with the schema path of each part."""
    root, path = _resolve(schema, (), schema)
    _check_keywords(root, path, _OBJECT | _ROOT, Extractor)
    title = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", str(root.get("title") or PurePath(origin).stem))
    extractor = {"name": re.sub(r"[^a-z0-9_-]+", "_", title.lower()).strip("_-")}
    if root.get("description"):
        extractor["instructions"] = root["description"]
    fields = _fields(root, path, schema, ("fields",), moved)
    return extractor | {"fields": fields} | _extensions(root, path, (), moved)


def _fields(
    node: dict[str, Any], path: Path, schema: dict[str, Any], target: Path, moved: dict[Path, Path]
) -> dict[str, Any]:
    properties, required = node.get("properties"), node.get("required") or []
    if not isinstance(properties, dict) or not isinstance(required, list):
        raise DefinitionError(path, "must be an object with `properties`, and a list as `required`")
    # References can make a small file describe an endless or a huge tree.
    if target.count("fields") > MAX_OBJECT_DEPTH or len(moved) > MAX_NODES:
        problem = f"holds itself, is too large, or is nested more than {MAX_OBJECT_DEPTH} deep"
        raise DefinitionError(path, problem)
    fields = {}
    for name, child in properties.items():
        moved[(*target, name)] = at = (*path, "properties", name)
        field = _field(child, at, schema, (*target, name), moved)
        fields[name] = {"required": name in required} | field
    return fields


def _field(
    given: Any, path: Path, schema: dict[str, Any], target: Path, moved: dict[Path, Path]
) -> dict[str, Any]:
    node, path = _resolve(given, path, schema)
    field: dict[str, Any] = {key: node[key] for key in ("description", "examples") if key in node}
    if node.pop("nullable", None) in (True, "true"):
        field["required"] = False
    kind = node.get("type")
    if kind == "object" or "properties" in node:
        _check_keywords(node, path, _OBJECT, FieldSpec)
        field.pop("examples", None)
        field |= {
            "type": "object",
            "fields": _fields(node, path, schema, (*target, "fields"), moved),
        }
        return field | _extensions(node, path, target, moved)
    _check_keywords(node, path, _VALUE | _LIMITS.keys(), FieldSpec)
    field |= _limits(node, path, target, moved)
    if kind == "array":
        items, at = _resolve(node.get("items"), (*path, "items"), schema)
        if items.get("type") == "array":
            raise DefinitionError(at, "is a list inside a list; make it a field of its own")
        items.pop("nullable", None)
        if "properties" in items:
            _check_keywords(items, at, _OBJECT, FieldSpec)
            field["fields"] = _fields(items, at, schema, (*target, "fields"), moved)
        else:
            field["of"] = _field(items, at, schema, (*target, "of"), moved)
            field["of"].pop("required", None)
        field["type"] = "list"
    elif "enum" in node or "const" in node:
        choices = node.get("enum", [node.get("const")])
        choices = [one for one in choices if one is not None] if isinstance(choices, list) else []
        field |= {"type": "choice", "choices": choices}
    elif "format" in node:
        if str(node["format"]) not in _FORMATS:
            problem = (
                f"{node['format']!r} is not supported; use one of {', '.join(sorted(_FORMATS))}"
            )
            raise DefinitionError((*path, "format"), problem)
        field = _FORMATS[node["format"]] | field
    elif str(kind) in _TYPES:
        field["type"] = _TYPES[str(kind)]
    else:
        raise DefinitionError(path, f"needs a `type`: one of {', '.join(_TYPES)} or array")
    return field | _extensions(node, path, target, moved)


def _limits(
    node: dict[str, Any], path: Path, target: Path, moved: dict[Path, Path]
) -> dict[str, Any]:
    given = {theirs: ours for theirs, ours in _LIMITS.items() if theirs in node}
    moved |= {(*target, ours): (*path, theirs) for theirs, ours in given.items()}
    limits = {ours: node[theirs] for theirs, ours in given.items()}
    if re.fullmatch("[0-9]{1,20}", length := str(limits.get("max_length"))):
        limits["max_length"] = min(int(length), MAX_QUOTE_LENGTH)
    return limits


def _resolve(node: Any, path: Path, schema: dict[str, Any]) -> tuple[dict[str, Any], Path]:
    """Follows references, and turns a union with null into `nullable`."""
    for _ in range(10):
        if not isinstance(node, dict):
            raise DefinitionError(path, 'must be a schema, such as {"type": "string"}')
        node = dict(node)
        union = next((key for key in ("anyOf", "oneOf", "allOf") if key in node), None)
        if "$ref" in node:
            steps = str(node.pop("$ref")).split("/")
            known = schema.get(steps[1]) if len(steps) == 3 and steps[0] == "#" else None
            if not isinstance(known, dict) or not isinstance(known.get(steps[2]), dict):
                raise DefinitionError((*path, "$ref"), "must point into this file's $defs")
            node, path = known[steps[2]] | node, (steps[1], steps[2])
        elif union or isinstance(node.get("type"), list):
            options = node.pop(union) if union else [{"type": one} for one in node.pop("type")]
            node = _only_option(options, (*path, union or "type")) | node
        else:
            return node, path
    raise DefinitionError(path, "refers to itself, which is not supported")


def _only_option(options: Any, path: Path) -> dict[str, Any]:
    if not isinstance(options, list) or not all(isinstance(one, dict) for one in options):
        raise DefinitionError(path, "must be a list of schemas")
    real = [one for one in options if one.get("type", "") not in ("null", None)]
    nullable = {"nullable": True} if len(real) < len(options) else {}
    # This is how Pydantic writes a Decimal.
    if [one.get("type") for one in real] == ["number", "string"]:
        real = real[:1]
    if len(real) != 1:
        raise DefinitionError(path, "is supported only to make one type optional")
    return dict(real[0]) | nullable


def _check_keywords(
    node: dict[str, Any], path: Path, keywords: set[str], owner: type[Extractor | FieldSpec]
) -> None:
    extensions = {f"x-{name}" for name in owner.model_fields}
    for key in node:
        if key not in keywords | extensions | _ANNOTATIONS:
            raise DefinitionError((*path, key), "is a keyword that is not supported; remove it")


def _extensions(
    node: dict[str, Any], path: Path, target: Path, moved: dict[Path, Path]
) -> dict[str, Any]:
    """Any extractor or field key can be given with the prefix `x-`."""
    ours = {key[2:]: value for key, value in node.items() if key.startswith("x-")}
    moved |= {(*target, key): (*path, f"x-{key}") for key in ours}
    return ours
