"""Turns a file's mapping of fields into the stored form: a flat list, with dotted names."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from app.extraction.spec.extractor import FIELD_NAME_PATTERN, Extractor, FieldSpec
from app.extraction.spec.source import DefinitionError, Path

NAME_ADVICE = "must be up to 64 letters, digits, spaces, - and _, and start with a letter"
OBJECT_KEYS = ("type", "fields", "description", "required", "search", "near")


class _Leaf(NamedTuple):
    spec: dict[str, Any]
    path: Path
    """Where the file defines it."""


def flatten_fields(fields: dict[str, Any], places: dict[Path, Path]) -> dict[str, list[Any]]:
    """The extractor's `fields` and `computed`. Fills `places` with the file's path of each."""
    leaves = list(_leaves(fields, ("fields",)))
    sections = {"fields": [leaf for leaf in leaves if "compute" not in leaf.spec]}
    if computed := [leaf for leaf in leaves if "compute" in leaf.spec]:
        sections["computed"] = computed
    return {key: _specs(own, (key,), places) for key, own in sections.items()}


def without_nulls(mapping: dict[str, Any]) -> dict[str, Any]:
    """A known key with no value takes its default. An unknown one is still a mistake."""
    known = Extractor.model_fields.keys() | FieldSpec.model_fields.keys()
    return {key: value for key, value in mapping.items() if value is not None or key not in known}


def _specs(leaves: list[_Leaf], location: Path, places: dict[Path, Path]) -> list[Any]:
    for index, (spec, path) in enumerate(leaves):
        places[*location, index] = path
        if isinstance(spec.get("fields"), dict):
            columns = list(_leaves(spec["fields"], (*path, "fields")))
            spec["fields"] = _specs(columns, (*location, index, "fields"), places)
    return [leaf.spec for leaf in leaves]


def _leaves(fields: dict[str, Any], parent: Path) -> Iterator[_Leaf]:
    for name, raw in fields.items():
        path = (*parent, name)
        if not re.fullmatch(FIELD_NAME_PATTERN, name):
            nesting = "; to nest it, write {type: object, fields: {...}}" if "." in name else ""
            raise DefinitionError(path, NAME_ADVICE + nesting)
        if not isinstance(raw, str | dict):
            raise DefinitionError(path, "needs a type, as in {type: text}")
        spec = without_nulls({"type": raw} if isinstance(raw, str) else raw)
        if "name" in spec:
            raise DefinitionError((*path, "name"), "is not needed; the key names the field")
        if isinstance(item := spec.get("of"), dict):
            spec = item | spec | {"of": item.get("type")}
        if spec.get("type") == "object":
            yield from _members(name, spec, path)
        else:
            yield _Leaf({"name": name} | spec, path)


def _members(name: str, outer: dict[str, Any], path: Path) -> Iterator[_Leaf]:
    """An object's fields, each with what it inherits."""
    for key in outer:
        if key not in OBJECT_KEYS:
            problem = f"does not apply to an object, which takes {', '.join(OBJECT_KEYS)}"
            raise DefinitionError((*path, key), problem)
    if not isinstance(outer.get("fields"), dict) or not outer["fields"]:
        raise DefinitionError(path, "is an object, and needs `fields`: a mapping of names to types")
    if not isinstance(about := outer.get("description", ""), str):
        raise DefinitionError((*path, "description"), "must be text; put it in quotes")
    is_optional = not _is_required(outer, path)
    for spec, at in _leaves(outer["fields"], (*path, "fields")):
        member = {key: outer[key] for key in ("search", "near") if key in outer} | spec
        member["name"] = f"{name}.{spec['name']}"
        if inner := spec.get("required_in"):
            member["required_in"] = f"{name}.{inner}"
        elif is_optional and _is_required(spec, at):
            member |= {"required": False, "required_in": name}
        # A member is asked for by itself, and `city` alone would not say whose.
        own = spec.get("description") or re.sub("[._]", " ", spec["name"])
        if about.strip() and isinstance(own, str):
            member["description"] = f"{own.rstrip('.')} ({about.strip().rstrip('.')})"
        yield _Leaf(member, at)


def _is_required(spec: dict[str, Any], path: Path) -> bool:
    try:
        return TypeAdapter(bool).validate_python(spec.get("required", True))
    except ValueError:
        raise DefinitionError((*path, "required"), "must be true or false") from None
