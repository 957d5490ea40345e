"""The editor's form. It shows an extractor's common options, and keeps all the others."""

from dataclasses import dataclass, field
from decimal import Decimal, DecimalException
from typing import get_args

from starlette.datastructures import FormData

from app.extraction.spec.extractor import ScalarType
from app.extraction.spec.writing import Data
from onrecord.errors import Code, RefusalError

TABLE = "table"
COLUMN_TYPES = get_args(ScalarType)
FIELD_TYPES = (*COLUMN_TYPES, "list", TABLE)
TEXTS, PERCENTAGES = ("name", "description", "locale"), ("max_error", "spot_check")
# Without spot checks, the error among accepted values could never be estimated.
BLANK: Data = {"name": "", "fields": [], "spot_check": 0.1}


@dataclass
class Row:
    name: str = ""
    type: str = "text"
    description: str = ""
    required: str = "yes"
    choices: str = ""
    was: str = ""
    """Its name in the definition that is being changed."""
    columns: "list[Row]" = field(default_factory=list)


@dataclass(frozen=True)
class Draft:
    boxes: dict[str, str]
    rows: list[Row]


def draft_of(data: Data) -> Draft:
    boxes = {key: data.get(key, "") for key in TEXTS}
    boxes |= {key: f"{data[key] * 100:.12g}" if key in data else "" for key in PERCENTAGES}
    return Draft(boxes, [_row_of(spec) for spec in data["fields"]] or [Row(), Row(), Row()])


def _row_of(spec: Data) -> Row:
    return Row(
        name=spec["name"],
        type=TABLE if spec.get("fields") else spec["type"],
        description=" ".join(spec.get("description", "").split()),
        required="yes" if spec.get("required", True) else "no",
        choices=", ".join(spec.get("choices", ())),
        was=spec["name"],
        columns=[_row_of(column) for column in spec.get("fields", ())],
    )


def read_draft(form: FormData) -> Draft:
    """Each row sends one of each box, and a column follows its table."""
    keys = ("level", "name", "type", "description", "required", "choices", "was")
    rows: list[Row] = []
    for cells in zip(*(form.getlist(f"row:{key}") for key in keys), strict=False):
        level, name, type_, description, required, choices, was = (str(c).strip() for c in cells)
        row = Row(name, type_, description, required, choices, was)
        (rows[-1].columns if level == "column" and rows else rows).append(row)
    return Draft({key: str(form.get(key, "")).strip() for key in (*TEXTS, *PERCENTAGES)}, rows)


def apply_draft(draft: Draft, base: Data) -> Data:
    given: Data = {key: draft.boxes[key] for key in TEXTS}
    given |= {key: _share(draft.boxes[key]) for key in PERCENTAGES}
    data = base | given | {"fields": _specs(draft.rows, base["fields"])}
    if "examples" in data:
        data["examples"] = [
            each | {"fields": _example_values(each["fields"], draft.rows, base["fields"])}
            for each in data["examples"]
        ]
    return {key: value for key, value in data.items() if value or key not in given or key == "name"}


def other_keys(base: Data) -> list[str]:
    return [key for key in base if key not in (*TEXTS, *PERCENTAGES, "fields")]


def _share(percentage: str) -> float | None:
    try:
        return float(Decimal(percentage) / 100) if percentage else None
    except DecimalException:
        raise RefusalError(Code.INVALID_EXTRACTOR, f"{percentage!r} is not a number.") from None


def _original(row: Row, specs: list[Data]) -> Data:
    """A field whose type has changed starts afresh, since its options belonged to the type."""
    same = (each for each in specs if each["name"] == row.was and _row_of(each).type == row.type)
    return next(same, {})


def _specs(rows: list[Row], base: list[Data]) -> list[Data]:
    return [_spec(row, _original(row, base)) for row in rows if row.name or row.description]


def _spec(row: Row, original: Data) -> Data:
    spec = original | {"name": row.name, "type": "list" if row.type == TABLE else row.type}
    shown = _row_of(original) if original else Row()
    if row.description != shown.description:
        spec["description"] = row.description
    if row.required != shown.required:
        spec["required"] = row.required == "yes"
    if row.type == "choice" and row.choices != shown.choices:
        spec["choices"] = [each.strip() for each in row.choices.split(",") if each.strip()]
    if row.type == "list":
        spec.setdefault("of", "text")
    if row.type == TABLE:
        spec["fields"] = _specs(row.columns, original.get("fields", []))
    return spec


def _example_values(values: Data, rows: list[Row], base: list[Data]) -> Data:
    """An example's values follow a field that is renamed, and go with one that is removed."""
    kept: Data = {}
    by_old_name = {row.was: row for row in rows if row.name}
    for name, value in values.items():
        if (row := by_old_name.get(name)) and (original := _original(row, base)):
            kept[row.name] = value
            if row.type == TABLE and value:
                columns = original["fields"]
                kept[row.name] = [_example_values(item, row.columns, columns) for item in value]
    return kept
