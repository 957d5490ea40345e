"""Streams conclusions, or the rows of one of their lists, as JSON Lines, CSV or Parquet."""

import json
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import chain
from typing import Any, Literal

from app.audit.export import table
from app.audit.export.delimited import write_csv
from app.audit.export.feed import changed_lines
from app.audit.export.lines import Deletion, lines_of
from app.extraction.spec.extractor import FieldSpec
from app.state.catalog import definition_of
from app.state.changes import plain_values
from app.state.search import Filter, search
from ledger.format.contents import Contents
from ledger.format.events import EXTRACTORS
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import fold_extractors

Format = Literal["jsonl", "csv", "excel", "parquet"]


def export(
    ledger: Ledger,
    wanted: Filter,
    position: int,
    format_: Format,
    rows: str | None = None,
    after: int | None = None,
) -> Iterator[bytes]:
    """A line for each conclusion, or with `rows`, for each item of the list of that name.

    With `after`, only the documents that have changed since that position, deletions included.
    """
    lines: Iterator[table.Line]
    if after is None:
        lines = chain.from_iterable(lines_of(ledger, search(ledger, wanted, position), wanted))
    else:
        lines = changed_lines(ledger, wanted, after, position)
    with_deletions = after is not None
    if rows is None and format_ == "jsonl":
        return (_json_line(_conclusion_json(line), with_deletions) for line in lines)

    specs = _specs(ledger, wanted, position)
    if rows is None:
        columns = table.make_columns(table.LEADING, specs, with_deletions=with_deletions)
        records = table.conclusion_records(lines)
    else:
        cells = table.cell_specs(specs, rows)
        columns = table.make_columns(table.ROW_LEADING, cells, with_deletions=with_deletions)
        records = table.row_records(lines, rows, with_deletions=with_deletions)
    if format_ == "jsonl":
        return (_json_line(_row_json(record), with_deletions) for record in records)
    if format_ != "parquet":
        return write_csv(columns, records, for_excel=format_ == "excel")
    if not find_spec("pyarrow"):
        detail = "Parquet needs an extra where onrecord runs: pip install 'onrecord[parquet]'."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    from app.audit.export.parquet import write_parquet

    return write_parquet(columns, records, position)


def _specs(ledger: Ledger, wanted: Filter, position: int) -> list[FieldSpec]:
    """Columns come from the extractors' definitions, so that the header can be sent first."""
    contents = Contents(ledger.parts)
    name = wanted.extractor and wanted.extractor.partition("@")[0]
    versions = fold_extractors(ledger.about(EXTRACTORS, through=position)).values()
    own = (version for version in versions if name in (None, version.name))
    return [spec for version in own for spec in definition_of(version, contents).all_fields]


def _conclusion_json(line: table.Line) -> dict[str, Any]:
    return line.model_dump(mode="json") | {"deleted": isinstance(line, Deletion)}


def _row_json(record: table.Record) -> dict[str, Any]:
    deciders = {name: cell.decided_by for name, cell in record.fields.items()}
    cells = {"values": plain_values(record.fields), "decided_by": deciders} if deciders else {}
    return {**record.about, **cells}


def _json_line(line: dict[str, Any], with_deletions: bool) -> bytes:
    if not with_deletions:
        del line["deleted"]
    return f"{json.dumps(line)}\n".encode()
