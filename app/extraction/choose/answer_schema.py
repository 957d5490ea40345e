"""The shape of an answer as a JSON schema, for a server that cannot follow its grammar."""

import json
from collections.abc import Sequence

from pydantic import JsonValue

from app.extraction.spec.extractor import FieldSpec


def build_schema(specs: Sequence[FieldSpec]) -> str:
    """Keeps to what OpenAI's strict mode takes. Amounts are strings, since they are quotes."""
    return json.dumps(_object(specs))


def _object(specs: Sequence[FieldSpec]) -> JsonValue:
    return {
        "type": "object",
        "properties": {spec.name: _field(spec) for spec in specs},
        "required": [spec.name for spec in specs],
        "additionalProperties": False,
    }


def _field(spec: FieldSpec) -> JsonValue:
    if spec.type != "list":
        return {"anyOf": [_value(spec), {"type": "null"}]}
    return {"type": "array", "items": _value(spec.columns[0]) if spec.of else _object(spec.fields)}


def _value(spec: FieldSpec) -> JsonValue:
    if spec.choices:
        return {"type": "string", "enum": list(spec.choices)}
    return {"type": "boolean" if spec.type == "boolean" else "string"}
