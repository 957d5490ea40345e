"""Writes a table as CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence

from pydantic import JsonValue

from app.audit.export.table import Column, Record

# Spreadsheets run such a cell as a formula, even after blanks or with a full-width sign.
FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\ufeff]*[=+\-@＝＋－＠]")
NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def write_csv(
    columns: Sequence[Column], records: Iterable[Record], *, for_excel: bool
) -> Iterator[bytes]:
    # Without a byte order mark, Excel reads a file in the system's legacy encoding.
    yield _line(each.name for each in columns).encode("utf-8-sig" if for_excel else "utf-8")
    for record in records:
        yield _line(record.cells(columns)).encode()


def _line(values: Iterable[JsonValue]) -> str:
    line = io.StringIO()
    # Quoting every cell keeps it whole where a spreadsheet splits on semicolons or tabs.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(map(csv_cell, values))
    return line.getvalue()


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def csv_cell(value: JsonValue) -> str:
    text = "" if value is None else as_text(value)
    return f"'{text}" if FORMULA.match(text) and not NEGATIVE_NUMBER.fullmatch(text) else text
