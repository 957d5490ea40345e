"""Finds the lines on which a list's items can start. The grammar and the parser both use them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from app.extraction.propose.candidates import candidates_of
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, lines
from app.extraction.values.typed_text import TypedText


class RowSlot(NamedTuple):
    line: TextSpan
    """The line on which an item's anchor starts."""
    anchor: TextSpan
    """The span that the anchor cell may quote."""
    block: TextSpan
    """The span that the other cells may quote."""
    max_items: int
    """How many items can start on the line."""


def anchor_column(spec: FieldSpec) -> FieldSpec:
    """The column that locates an item in the document. It is never null."""
    quoted = [column for column in spec.columns if not column.inferred]
    return next((column for column in quoted if column.required), quoted[0])


def row_slots(document: TypedText, spec: FieldSpec, window: TextSpan) -> list[RowSlot]:
    text, anchor = document.text, anchor_column(spec)
    needed = [column for column in spec.columns if column.typed and column.required]
    rows = lines(text, window)
    shapes = [line_shape(line.of(text)) for line in rows]
    found = []
    for index, line in enumerate(rows):
        # A row may continue on later lines, up to one with the same layout as its first.
        first = last = index
        numbered = "9" in shapes[index]
        while last + 1 < min(len(rows), index + max(2, len(spec.columns) + 1)):
            if numbered and shapes[last + 1] == shapes[index]:
                break
            last += 1
        if anchor.typed and index and shapes[index - 1] != shapes[index]:
            first -= 1
        block = TextSpan(rows[first].start, rows[last].end)
        wraps = not anchor.typed and last > index and "9.9" not in shapes[index]
        source = TextSpan(line.start, rows[index + 1].end) if wraps else line
        if (anchor.typed or any(letter.isalnum() for letter in line.of(text))) and all(
            candidates_of(document, column, [line if column == anchor else block], cells=True)
            for column in ([anchor, *needed] if anchor.typed else needed)
        ):
            found.append(RowSlot(line, source, block, _max_items(document, spec.columns, line)))
    return found


def line_shape(line: str) -> str:
    """A line's layout: whether it starts with a number, and how many amounts or numbers follow."""
    amounts = len(re.findall(r"\d[.,]\d{2,4}(?![.,]?\d)", line))
    start = "9 " if re.match(r"\W*\d", line) else ""
    word = "a" if re.search(r"[^\W\d_]", line) else ""
    return start + word + (" 9.9" * amounts or " 9" * len(re.findall(r"\d+", line)))


def _max_items(document: TypedText, columns: Sequence[FieldSpec], line: TextSpan) -> int:
    typed = [column for column in columns if column.typed and column.required]
    if not typed:
        return 1 + len(re.findall(r"[,;&、，|\t]| and |\. ", line.of(document.text)))
    wanted = Counter(column.type for column in typed)
    fits = (len(candidates_of(document, one, [line])) // wanted[one.type] for one in typed)
    return max(1, min(fits))
