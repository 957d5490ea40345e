"""Settles where a row's name starts and ends, by the form that the other rows have."""

import re
from collections.abc import Mapping, Sequence

from app.extraction.rows.candidates import RowCandidate
from app.extraction.rows.values import ValueIndex
from app.extraction.rows.vocabulary import Role
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, line_around

# A scan reads a 1 as one of these letters, or loses the space after a quantity.
_MISREAD_FIRST = re.compile(r"(?:[Iil|!](?: ?x ?| )|[1-9]x?(?=[A-Z\[][A-Za-z]{2}))(?=\S{2})")
_GLUED_ONE = re.compile(r"1x?(?=[A-Z\[][A-Z]{2})")
_MISREAD_LAST = re.compile(r" [^\W\d]\Z")
_BARCODE = re.compile(r" \d{8,14}(?: [A-Z])?\Z")


def trim_names(
    rows: Sequence[RowCandidate], roles: Mapping[Role, FieldSpec], values: ValueIndex
) -> None:
    """Leaves out a barcode, and a misread figure where the other rows have their quantities."""
    if "name" not in roles or any(row.has_date for row in rows):
        return
    column, text = roles["name"].name, values.text
    names = {row: row.cells[column].found.span for row in rows}
    are_before = [
        row.quantity < name
        for row, name in names.items()
        if row.quantity and line_around(text, name).contains(row.quantity)
    ]
    num_before, num_after = are_before.count(True), are_before.count(False)
    opening = _MISREAD_FIRST if num_before > num_after else _GLUED_ONE
    for row, (start, end) in names.items():
        last = _BARCODE.search(text, start, end)
        if not row.quantity and num_after > num_before + 1:
            last = last or _MISREAD_LAST.search(text, start, end)
        elif not row.quantity and (first := opening.match(text, start, end)):
            start = first.end()
        name = values.text_at(TextSpan(start, last.start() if last else end))
        row.cells[column] = row.cells[column]._replace(found=name)
