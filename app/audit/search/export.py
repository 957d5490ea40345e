"""Streams conclusions, or the rows of one of their lists, as JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from pydantic import JsonValue

from app.extraction.spec.extractor import FieldSpec
from app.state.catalog import definition_of
from app.state.changes import plain_value, plain_values
from app.state.search import Filter, search, view_matches
from app.state.views import ConclusionView, DocumentView
from ledger.format.contents import Contents
from ledger.format.events import EXTRACTORS
from ledger.format.fields import Field
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.catalog import fold_extractors

Format = Literal["jsonl", "csv"]
_Pairs = Iterable[tuple[DocumentView, ConclusionView]]

DOCUMENT_COLUMNS = ("document_id", "reference", "file_name", "received_at", "state", "duplicate_of")
CONCLUSION_COLUMNS = ("extractor", "extractor_version", "extraction_id", "revision", "status")
FIXED_COLUMNS = (*DOCUMENT_COLUMNS, *CONCLUSION_COLUMNS, "reasons")
ROW_DOCUMENT_COLUMNS = ("document_id", "reference", "file_name")
ROW_COLUMNS = (*ROW_DOCUMENT_COLUMNS, *CONCLUSION_COLUMNS, "row", "review")

# Spreadsheets run such a cell as a formula, even after blanks or with a full-width sign.
FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")
NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def export(
    ledger: Ledger, wanted: Filter, position: int, format_: Format, rows: str | None = None
) -> Iterator[str]:
    """A line for each conclusion, or with `rows`, for each item of the list of that name."""
    views = view_matches(ledger, search(ledger, wanted, position), wanted)
    pairs = ((view, conclusion) for view in views for conclusion in view.conclusions)
    if rows is not None:
        columns = _list_columns(_specs(ledger, wanted, position), rows)
        return _row_lines(pairs, rows, columns, format_)
    if format_ == "jsonl":
        return (_json_line(view, conclusion) for view, conclusion in pairs)
    return _csv_lines(pairs, _columns(_specs(ledger, wanted, position)))


def _json_line(document: DocumentView, conclusion: ConclusionView) -> str:
    about = document.model_dump(mode="json", exclude={"conclusions"})
    return json.dumps(about | conclusion.model_dump(mode="json")) + "\n"


def _specs(ledger: Ledger, wanted: Filter, position: int) -> list[FieldSpec]:
    """Columns come from the extractors' definitions, so that the header can be sent first."""
    contents = Contents(ledger.parts)
    name = wanted.extractor and wanted.extractor.partition("@")[0]
    versions = fold_extractors(ledger.about(EXTRACTORS, through=position)).values()
    own = (version for version in versions if name in (None, version.name))
    return [spec for version in own for spec in definition_of(version, contents).all_fields]


def _columns(specs: Iterable[FieldSpec]) -> list[str]:
    columns = []
    for spec in specs:
        columns += [spec.name, f"{spec.name}.currency"] if spec.type == "money" else [spec.name]
    return list(dict.fromkeys(columns))


def _list_columns(specs: Sequence[FieldSpec], name: str) -> list[str]:
    lists = [spec for spec in specs if spec.type == "list"]
    if not (named := [spec for spec in lists if spec.name == name]):
        known = ", ".join(dict.fromkeys(spec.name for spec in lists)) or "none"
        raise RefusalError(Code.UNKNOWN_FIELD, f"There is no list {name!r}. There are: {known}.")
    return _columns(column for spec in named for column in spec.columns)


def _items(pairs: _Pairs, name: str) -> Iterator[tuple[dict[str, JsonValue], Mapping[str, Field]]]:
    """Each item of a list, as the columns that say whose it is, and its cells."""
    for document, conclusion in pairs:
        field = conclusion.fields.get(name)
        about = {column: getattr(document, column) for column in ROW_DOCUMENT_COLUMNS}
        about |= {column: getattr(conclusion, column) for column in CONCLUSION_COLUMNS}
        items: Sequence[Field | dict[str, Field]] = (
            field.value if field and isinstance(field.value, list) else ()
        )
        for index, item in enumerate(items):
            cells = {name: item} if isinstance(item, Field) else item
            yield about | {"row": index, "review": any(one.review for one in cells.values())}, cells


def _row_lines(pairs: _Pairs, name: str, columns: list[str], format_: Format) -> Iterator[str]:
    if format_ == "csv":
        yield _csv_header(ROW_COLUMNS, columns)
    for about, cells in _items(pairs, name):
        if format_ == "csv":
            yield _csv_line([*about.values(), *_csv_values(cells, columns)])
        else:
            yield json.dumps(about | {"values": plain_values(cells)}) + "\n"


def _csv_header(fixed: Sequence[str], columns: Sequence[str]) -> str:
    return _csv_line([*fixed, *(f"fields.{name}" if name in fixed else name for name in columns)])


def _csv_values(fields: Mapping[str, Field], columns: Sequence[str]) -> list[JsonValue]:
    values: dict[str, JsonValue] = {
        f"{name}.currency": one.currency for name, one in fields.items()
    }
    values |= {name: plain_value(field) for name, field in fields.items()}
    return [values.get(column) for column in columns]


def _csv_lines(pairs: _Pairs, names: list[str]) -> Iterator[str]:
    yield _csv_header(FIXED_COLUMNS, names)
    for document, conclusion in pairs:
        reasons = (f"{r.field}: {r.code}" if r.field else r.code for r in conclusion.reasons)
        yield _csv_line(
            [
                *(getattr(document, column) for column in DOCUMENT_COLUMNS),
                *(getattr(conclusion, column) for column in CONCLUSION_COLUMNS),
                "; ".join(reasons),
                *_csv_values(conclusion.fields, names),
            ]
        )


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
