"""Lays an export's lines out as a table, for CSV and Parquet.

Programs read the columns by name and by place. So a new column goes after the fields, and gives up
its name to a field that has it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import JsonValue

from app.audit.export.lines import Deletion, ExportedConclusion
from app.extraction.spec.extractor import NUMERIC_TYPES, FieldSpec, ScalarType
from app.state.changes import plain_value
from ledger.format.fields import Field
from onrecord.errors import Code, RefusalError

Kind = ScalarType | Literal["timestamp"]
Line = ExportedConclusion | Deletion

_DOCUMENT = ("document_id", "reference", "file_name")
_CONCLUSION = ("extractor", "extractor_version", "extraction_id", "revision", "status")
LEADING = (*_DOCUMENT, "received_at", "state", "duplicate_of", *_CONCLUSION, "reasons")
ROW_LEADING = (*_DOCUMENT, *_CONCLUSION, "row", "review")
TRAILING = ("approved", "approved_by", "approved_at", "reported", "metadata", "sha256")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("received_at", "approved_at"), "timestamp"),
    **dict.fromkeys(("extractor_version", "revision", "row"), "integer"),
    **dict.fromkeys(("approved", "reported", "review", "deleted"), "boolean"),
}


@dataclass(frozen=True)
class Column:
    name: str
    key: str
    """Its key in a record's `about`, or for a field, in its values."""
    is_field: bool
    type: Kind | FieldSpec
    """A spec stands for a list."""


@dataclass(frozen=True)
class Record:
    about: Mapping[str, JsonValue]
    fields: Mapping[str, Field]

    def cells(self, columns: Iterable[Column]) -> list[JsonValue]:
        fields = self.fields.items()
        about = {f"{name}.decided_by": one.decided_by for name, one in fields} | dict(self.about)
        values: dict[str, JsonValue] = {f"{name}.currency": one.currency for name, one in fields}
        values |= {name: plain_value(one) for name, one in fields}
        return [(values if each.is_field else about).get(each.key) for each in columns]


def make_columns(
    leading: Sequence[str], specs: Sequence[FieldSpec], *, with_deletions: bool
) -> list[Column]:
    columns = [Column(key, key, False, _KINDS.get(key, "text")) for key in leading]
    for key, type_ in _field_types(specs).items():
        columns.append(Column(f"fields.{key}" if key in leading else key, key, True, type_))
    deciders = dict.fromkeys(f"{spec.name}.decided_by" for spec in specs)
    for key in (*TRAILING, *deciders, *(["deleted"] if with_deletions else [])):
        columns.append(Column(free_name(key, columns), key, False, _KINDS.get(key, "text")))
    return columns


def free_name(name: str, columns: Sequence[Column]) -> str:
    while any(name == each.name for each in columns):
        name = f"record.{name}"
    return name


def _field_types(specs: Iterable[FieldSpec]) -> dict[str, Kind | FieldSpec]:
    """Where extractors or versions give one name several types, it takes one that holds all."""
    types: dict[str, Kind | FieldSpec] = {}
    for spec in specs:
        own: Kind | FieldSpec = spec if spec.type == "list" else spec.type
        if _shape(known := types.setdefault(spec.name, own)) != _shape(own):
            are_numbers = known in NUMERIC_TYPES and own in NUMERIC_TYPES
            types[spec.name] = "number" if are_numbers else "text"
        if spec.type == "money":
            types.setdefault(f"{spec.name}.currency", "text")
    return types


def _shape(type_: Kind | FieldSpec) -> object:
    if isinstance(type_, FieldSpec):
        return type_.of, {cell.name: cell.type for cell in type_.fields}
    return type_


def cell_specs(specs: Sequence[FieldSpec], name: str) -> list[FieldSpec]:
    lists = [spec for spec in specs if spec.type == "list"]
    if not (named := [spec for spec in lists if spec.name == name]):
        known = ", ".join(dict.fromkeys(spec.name for spec in lists)) or "none"
        raise RefusalError(Code.UNKNOWN_FIELD, f"There is no list {name!r}. There are: {known}.")
    return [column for spec in named for column in spec.columns]


def conclusion_records(lines: Iterable[Line]) -> Iterator[Record]:
    for line in lines:
        if isinstance(line, Deletion):
            yield _deletion(line)
        else:
            reasons = (f"{r.field}: {r.code}" if r.field else r.code for r in line.reasons)
            yield Record(_about(line, LEADING) | {"reasons": "; ".join(reasons)}, line.fields)


def row_records(lines: Iterable[Line], name: str, *, with_deletions: bool) -> Iterator[Record]:
    """A record for each item of a list. A conclusion with none may have had some before."""
    for line in lines:
        field = None if isinstance(line, Deletion) else line.fields.get(name)
        items: Sequence[Field | dict[str, Field]] = (
            field.value if field and isinstance(field.value, list) else ()
        )
        if with_deletions and not items:
            yield _deletion(line)
        for index, item in enumerate(items):
            cells = {name: item} if isinstance(item, Field) else item
            review = any(one.review for one in cells.values())
            yield Record(_about(line, ROW_LEADING) | {"row": index, "review": review}, cells)


def _about(line: Line, leading: Sequence[str]) -> dict[str, JsonValue]:
    return {key: getattr(line, key, None) for key in (*leading, *TRAILING)} | {"deleted": False}


def _deletion(line: Line) -> Record:
    return Record({"document_id": line.document_id, "state": line.state, "deleted": True}, {})
