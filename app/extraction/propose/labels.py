"""Finds the label beside a value, and the values beside labels."""

import re
from collections.abc import Iterator, Sequence

from app.extraction.text.spans import TextSpan, collapse_whitespace, line_around, lines
from app.extraction.text.tables import column_heading

LABEL_CHARACTERS = 60
LABEL_WORDS = 6

_WORD = r"[^\W\d_]{3}|[^\x00-\u2fff\uff00-\uffef]"
# A colon ends a label, unless it is that of a time or of an address on the web.
_COLON = r"(?<!\d)[:：](?!//)|[:：](?=\s)"
# Words that end in a kind of value name a field, as "Order Date" and "Invoice No. / Page" do.
_HEADING = r"(?i)\D{0,40}(?:\b(?:dates?|time|number|no|nr|id|code|ref)\.?|#)(?: ?/\D{0,20})?"


def label_of(text: str, value: TextSpan) -> TextSpan:
    """The words before a value on its line, or the line above if it stands alone."""
    start = line_around(text, value).start
    if start and not re.search(r"[^\W\d_]{3}|[^\x00-\u2fff]", text[start : value.start]):
        above = line_around(text, TextSpan(start - 1, start - 1))
        if not re.search(r"\d", above.of(text)) and value.start - above.start <= LABEL_CHARACTERS:
            start = above.start
    if value.start - start > LABEL_CHARACTERS:
        words = re.compile(r"(?<=\s)\S+").finditer(
            text, value.start - LABEL_CHARACTERS, value.start
        )
        start = min([word.start() for word in words][-LABEL_WORDS:], default=value.start)
    return TextSpan(start, value.start)


def own_label(text: str, value: TextSpan) -> str:
    """The label of a typed value alone: its column's heading, or its words on a shared line."""
    before = label_of(text, value).of(text)
    in_cell = text[line_around(text, value).start : value.start].rpartition("\t")[2]
    if not re.search(_WORD, in_cell) and (heading := column_heading(text, value)):
        return _trimmed(heading)
    # Of two labelled values on a line, each has its own label. So has each sentence.
    pieces = re.split(r"\t|(?<=\d)[ ,;)]+(?=[^\W\d_]{3})|(?<=[a-z]{4})\. (?=[A-Z])", before)
    worded = [piece for piece in pieces if re.search(_WORD, piece)]
    return _trimmed(worded[-1] if worded else _cell_above(text, value) if "\t" in before else "")


def text_label(text: str, value: TextSpan) -> str:
    """The label of a text: the words before its colon or its cell, or else the cell above it."""
    before = text[line_around(text, value).start : value.start]
    cells = [cell for cell in before.split("\t") if cell.strip()]
    if cells and re.search(rf"(?:{_COLON})\s*$", cells[-1]):
        return collapse_whitespace(cells[-1])[-LABEL_CHARACTERS:]
    if before.rpartition("\t")[2].strip():
        return ""
    above = _cell_above(text, value)
    return collapse_whitespace(above or (cells[-1] if cells else ""))[-LABEL_CHARACTERS:]


def labelled_texts(text: str, within: Sequence[TextSpan]) -> Iterator[tuple[str, TextSpan]]:
    """Each label and its text: after a colon, in the next cell, or in the cell below."""
    for span in within:
        rows = [_cells(text, line) for line in lines(text, span)]
        for row, below in zip(rows, [*rows[1:], []], strict=False):
            for column, cell in enumerate(row):
                label, *rest = re.split(_COLON, cell.of(text), maxsplit=1)
                if len(label.split()) > LABEL_WORDS or re.search(r"\d", label):
                    continue
                if rest and rest[0].strip():
                    yield _trimmed(label), TextSpan(cell.end - len(rest[0].lstrip()), cell.end)
                    continue
                beside = [one for one in row[column + 1 : column + 2] if not _is_label(text, one)]
                # In a row of two cells, the second is the first one's value and no heading.
                is_heading = len(below) == len(row) and not (beside and (rest or len(row) == 2))
                if beside and not rest and re.fullmatch(_HEADING, beside[0].of(text)):
                    beside, is_heading = [], len(below) >= len(row)
                under = [one for one in below[column : column + 1] if not _is_label(text, one)]
                for value in [*beside, *(under if is_heading else [])]:
                    yield _trimmed(label), value


def _is_label(text: str, cell: TextSpan) -> bool:
    return bool(re.search(_COLON, cell.of(text)))


def _cells(text: str, line: TextSpan) -> list[TextSpan]:
    return [TextSpan(*cell.span()) for cell in re.compile(r"\S(?:[^\t]*\S)?").finditer(text, *line)]


def _cell_above(text: str, value: TextSpan) -> str:
    line = line_around(text, value)
    if not line.start:
        return ""
    cells = line_around(text, TextSpan(line.start - 1, line.start - 1)).of(text).split("\t")
    is_aligned = len(cells) == line.of(text).count("\t") + 1
    return cells[text.count("\t", line.start, value.start)] if is_aligned else ""


def _trimmed(label: str) -> str:
    return collapse_whitespace(label)[-LABEL_CHARACTERS:].strip(" :：.-=($£€¥")
