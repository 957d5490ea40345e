"""Generates the OpenAPI description, with schema names that suit generated clients."""

import json
import re
from typing import Any

from fastapi import FastAPI

from app.http.problems import Problem

SCHEMA_REF = re.compile(r'(?<="#/components/schemas/)[^"]+')
# Published names for classes whose own names are ambiguous outside their modules.
PUBLIC_NAMES = {
    "EventView": "DocumentEvent",
    "ExtractorView": "ExtractorVersion",
}


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            self.openapi_schema = _rename_schemas(super().openapi())
        return self.openapi_schema


def _rename_schemas(generated: dict[str, Any]) -> dict[str, Any]:
    renamed = SCHEMA_REF.sub(lambda old: _public_name(old[0]), json.dumps(generated))
    spec: dict[str, Any] = json.loads(renamed)
    components = spec["components"]
    schemas = components["schemas"] | {"Problem": Problem.model_json_schema()}
    components["schemas"] = {
        _public_name(old): schemas[old] | {"title": _public_name(old)}
        for old in sorted(schemas, key=_public_name)
    }
    if len(components["schemas"]) < len(schemas):
        raise RuntimeError("Two schemas would be published under one name.")
    return spec


def _public_name(schema: str) -> str:
    if paged := re.fullmatch(r"Page_(.+)_", schema):
        return f"{_public_name(paged[1])}Page"
    return PUBLIC_NAMES.get(schema, schema.removesuffix("View"))
