"""Streams conclusions as JSON Lines or CSV, one per line."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import JsonValue

from app.state.catalog import definition_of
from app.state.search import Filter, search, view_matches
from app.state.views import ConclusionView, DocumentView
from ledger.format.contents import Contents
from ledger.format.events import EXTRACTORS
from ledger.format.fields import Field
from ledger.store.ledger import Ledger
from projections.catalog import fold_extractors

Format = Literal["jsonl", "csv"]

DOCUMENT_COLUMNS = ("document_id", "reference", "file_name", "received_at", "state", "duplicate_of")
CONCLUSION_COLUMNS = ("extractor", "extractor_version", "extraction_id", "revision", "status")
FIXED_COLUMNS = (*DOCUMENT_COLUMNS, *CONCLUSION_COLUMNS, "reasons")

# Spreadsheets run such a cell as a formula, even after blanks or with a full-width sign.
FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")
NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def export(ledger: Ledger, wanted: Filter, position: int, format_: Format) -> Iterator[str]:
    views = view_matches(ledger, search(ledger, wanted, position), wanted)
    pairs = ((view, conclusion) for view in views for conclusion in view.conclusions)
    if format_ == "jsonl":
        return (_json_line(view, conclusion) for view, conclusion in pairs)
    return _csv_lines(pairs, _field_columns(ledger, wanted, position))


def _json_line(document: DocumentView, conclusion: ConclusionView) -> str:
    about = document.model_dump(mode="json", exclude={"conclusions"})
    return json.dumps(about | conclusion.model_dump(mode="json")) + "\n"


def _field_columns(ledger: Ledger, wanted: Filter, position: int) -> list[str]:
    """Takes the columns from the extractors' definitions, so that the header can be sent first."""
    contents = Contents(ledger.parts)
    name = wanted.extractor and wanted.extractor.partition("@")[0]
    columns = []
    for version in fold_extractors(ledger.about(EXTRACTORS, through=position)).values():
        for spec in definition_of(version, contents).fields if name in (None, version.name) else ():
            columns += [spec.name, f"{spec.name}.currency"] if spec.type == "money" else [spec.name]
    return list(dict.fromkeys(columns))


def _csv_lines(
    pairs: Iterable[tuple[DocumentView, ConclusionView]], names: list[str]
) -> Iterator[str]:
    yield _csv_line([*FIXED_COLUMNS, *(f"fields.{n}" if n in FIXED_COLUMNS else n for n in names)])
    for document, conclusion in pairs:
        reasons = (f"{r.field}: {r.code}" if r.field else r.code for r in conclusion.reasons)
        values = {name: _json_value(field) for name, field in conclusion.fields.items()}
        values |= {f"{name}.currency": field.currency for name, field in conclusion.fields.items()}
        yield _csv_line(
            [
                *(getattr(document, column) for column in DOCUMENT_COLUMNS),
                *(getattr(conclusion, column) for column in CONCLUSION_COLUMNS),
                "; ".join(reasons),
                *map(values.get, names),
            ]
        )


def _json_value(field: Field) -> JsonValue:
    if not isinstance(field.value, list):
        return field.value
    return [
        _json_value(item)
        if isinstance(item, Field)
        else {k: _json_value(v) for k, v in item.items()}
        for item in field.value
    ]


def _csv_line(values: list[JsonValue]) -> str:
    line = io.StringIO()
    # Quoting every cell keeps it whole where a spreadsheet splits on semicolons or tabs.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(csv_cell, values))
    return line.getvalue()


def csv_cell(value: JsonValue) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"'{text}" if FORMULA.match(text) and not NEGATIVE_NUMBER.fullmatch(text) else text
