"""Writes an extractor as a file that parses to the same definition, with no default spelt out."""

import io
from typing import Any

from app.extraction.spec.extractor import Extractor, FieldSpec

Data = dict[str, Any]


def to_data(extractor: Extractor) -> Data:
    """The keys of a file, with the fields as a list."""
    data = extractor.model_dump(mode="json", exclude_defaults=True)
    data["fields"] = [_field_data(spec) for spec in extractor.fields]
    if extractor.computed:
        data["computed"] = [_field_data(spec) for spec in extractor.computed]
    # In a file, each of these has a default that depends on another key.
    if not extractor.cautious:
        data["review_below"] = extractor.review_below
    elif "review_below" not in data:
        del data["cautious"]
    if "template" in data:
        data["template"] = extractor.template.model_dump()
    return data


def _field_data(spec: FieldSpec) -> Data:
    data = spec.model_dump(mode="json", exclude_defaults=True)
    if spec.fields:
        data["fields"] = [_field_data(column) for column in spec.fields]
    if spec.type == "money" and not data.pop("label", False):
        data["label"] = False
    return data


def to_yaml(data: Data) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.scalarstring import walk_tree

    named = _by_name([*data["fields"], *data.get("computed", ())])
    if isinstance(named, dict):
        data = {key: value for key, value in data.items() if key != "computed"} | {"fields": named}
    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096
    walk_tree(data)
    yaml.dump(data, text)
    return text.getvalue()


def _by_name(fields: list[Data]) -> Data | list[Data]:
    """As people write them. Only a list can hold a member of an object, or a name twice."""
    names = {each["name"] for each in fields}
    if len(names) < len(fields) or any("." in name for name in names):
        return fields
    named = {each["name"]: {k: v for k, v in each.items() if k != "name"} for each in fields}
    for spec in named.values():
        if spec.get("fields"):
            spec["fields"] = _by_name(spec["fields"])
    return {name: spec if len(spec) > 1 else spec["type"] for name, spec in named.items()}
