"""The OpenAPI description, with names fit for the clients that are generated from it."""

import json
import re
from typing import Any

from fastapi import FastAPI

from app.http.problems import Problem

REFERENCE = re.compile(r'(?<="#/components/schemas/)[^"]+')
# Schemas whose class's name says too little outside its module.
NAMES = {
    "EventView": "DocumentEvent",
    "ExtractorView": "ExtractorVersion",
    "Reasoned": "ReasonRequest",
    "Reextraction": "ReextractionRequest",
}


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if not self.openapi_schema:
            self.openapi_schema = _published(super().openapi())
        return self.openapi_schema


def _published(generated: dict[str, Any]) -> dict[str, Any]:
    renamed = REFERENCE.sub(lambda old: _name(old[0]), json.dumps(generated))
    described: dict[str, Any] = json.loads(renamed)
    components = described["components"]
    schemas = components["schemas"] | {"Problem": Problem.model_json_schema()}
    components["schemas"] = {
        _name(old): schemas[old] | {"title": _name(old)} for old in sorted(schemas, key=_name)
    }
    if len(components["schemas"]) < len(schemas):
        raise RuntimeError("Two schemas would be published under one name.")
    return described


def _name(schema: str) -> str:
    if paged := re.fullmatch(r"Page_(.+)_", schema):
        return f"{_name(paged[1])}Page"
    return NAMES.get(schema, schema.removesuffix("View"))
