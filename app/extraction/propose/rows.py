"""Where the items of a list can stand. The grammar and the parser share this view of a table."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from app.extraction.propose.candidates import offered
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, lines
from app.extraction.values.document import TypedText


class Place(NamedTuple):
    line: TextSpan
    """The line on which an item's anchor starts."""
    anchor: TextSpan
    """What the anchor is quoted from."""
    block: TextSpan
    """What the other cells are quoted from."""
    most: int
    """How many items can start on the line."""


def anchor_of(spec: FieldSpec) -> FieldSpec:
    """The column that says where an item stands. It is never absent."""
    quoted = [column for column in spec.columns if not column.inferred]
    return next((column for column in quoted if column.required), quoted[0])


def places(document: TypedText, spec: FieldSpec, window: TextSpan) -> list[Place]:
    text, anchor = document.text, anchor_of(spec)
    needed = [column for column in spec.columns if column.typed and column.required]
    every = lines(text, window)
    shapes = [shape(line.of(text)) for line in every]
    found = []
    for index, line in enumerate(every):
        # A row runs on over further lines, but not into a line that is laid out like its first.
        first = last = index
        numbered = "9" in shapes[index]
        while last + 1 < min(len(every), index + max(2, len(spec.columns) + 1)):
            if numbered and shapes[last + 1] == shapes[index]:
                break
            last += 1
        if anchor.typed and index and shapes[index - 1] != shapes[index]:
            first -= 1
        block = TextSpan(every[first].start, every[last].end)
        wraps = not anchor.typed and last > index and "9.9" not in shapes[index]
        source = TextSpan(line.start, every[index + 1].end) if wraps else line
        if (anchor.typed or any(letter.isalnum() for letter in line.of(text))) and all(
            offered(document, column, [line if column == anchor else block], cells=True)
            for column in ([anchor, *needed] if anchor.typed else needed)
        ):
            found.append(Place(line, source, block, _most(document, spec.columns, line)))
    return found


def shape(line: str) -> str:
    """A line's layout: whether it starts with a number, and how many amounts or numbers follow."""
    amounts = len(re.findall(r"\d[.,]\d{2,4}(?![.,]?\d)", line))
    start = "9 " if re.match(r"\W*\d", line) else ""
    word = "a" if re.search(r"[^\W\d_]", line) else ""
    return start + word + (" 9.9" * amounts or " 9" * len(re.findall(r"\d+", line)))


def _most(document: TypedText, columns: Sequence[FieldSpec], line: TextSpan) -> int:
    typed = [column for column in columns if column.typed and column.required]
    if not typed:
        return 1 + len(re.findall(r"[,;&、，|\t]| and |\. ", line.of(document.text)))
    wanted = Counter(column.type for column in typed)
    return max(1, min(len(offered(document, one, [line])) // wanted[one.type] for one in typed))
