"""What a head chooses among when it reads rows, and what it answers. Both are stored."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic import Field

from app.extraction.rows.candidates import RowCandidate
from app.extraction.rows.read import RowReader
from app.extraction.rows.tables.columns import heading_key
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, line_around, lines
from app.extraction.values.typed_text import Candidate
from ledger.format.value import Value

# A longer list is left to the rules, which then follow the headings that the head has learned.
MAX_ROWS = 150
HEADING_ROWS = 20
# A text may start at one of so many words of its line, and end at one of so many.
NUM_STARTS, NUM_ENDS = 3, 5
MAX_OPTIONS = 40


class Option(NamedTuple):
    start: int
    end: int
    values: tuple[str, ...]
    sign: str | None
    is_rules: bool
    """Whether the rules took it."""
    heading: str
    """The `heading_key` of its column, in a table."""


class RowOptions(NamedTuple):
    start: int
    end: int
    standing: int
    """To the rules: 1 no item, 2 an item in another reading, 3 an item, 4 a proved one."""
    is_bare: bool
    """Whether it lacks the quantity or date that a row above has."""
    is_free: bool
    """Whether its amount is zero."""
    cells: tuple[tuple[Option, ...], ...]
    """For each column."""


class RowInputs(Value):
    rows: tuple[RowOptions, ...]
    is_read: bool
    """Whether these are all the candidates, and the model read each of them."""


class ScoredCell(NamedTuple):
    option: Option | None
    probability: float


class ScoredRow(NamedTuple):
    probability: float
    """That it is an item."""
    cells: tuple[ScoredCell, ...]


class RowScores(Value):
    rows: tuple[ScoredRow, ...] | None
    """None if the head leaves the list to the rules."""
    confidence: float = 0
    """That of the least certain choice, be it of a cell or of whether a line is an item."""
    headings: dict[str, str] = Field(default_factory=dict)
    """The column that reviewers took from under each heading."""


def list_options(reader: RowReader, spec: FieldSpec, passages: Sequence[TextSpan]) -> RowInputs:
    if reader.needs_generation(spec):
        return RowInputs(rows=(), is_read=False)
    readings, candidates = reader.readings(spec), reader.candidates(spec)
    is_read = 0 < len(candidates) <= MAX_ROWS and all(
        any(passage.contains(row.span) for passage in passages) for row in candidates
    )
    standings = {row: 2 for one in readings[1:] for row in one.rows}
    for one in readings[:1]:
        standings |= dict.fromkeys(one.rows, 3 + one.adds_up)
    rows, was_itemised = [], False
    for row in candidates[: None if is_read else HEADING_ROWS]:
        cells = tuple(_options(reader, column, row) for column in spec.fields)
        is_bare = was_itemised and not row.is_itemised
        rows.append(RowOptions(*row.span, standings.get(row, 1), is_bare, row.amount == 0, cells))
        was_itemised |= row.is_itemised
    return RowInputs(rows=tuple(rows), is_read=is_read)


def _options(reader: RowReader, column: FieldSpec, row: RowCandidate) -> tuple[Option, ...]:
    values, options = reader.values, dict[TextSpan, Option]()
    own = row.cells.get(column.name)
    found = [(values.in_cell(column.type, span), heading) for span, heading in row.grid]
    if not row.grid:
        in_lines = values.within(column.type, row.span) if column.typed else _runs(reader, row.span)
        found = [(one, "") for one in in_lines]
    for one, heading in [*([(own.found, own.heading)] if own else []), *found]:
        is_rules = own is not None and one is own.found
        if one and (one.values or is_rules) and len(options) < MAX_OPTIONS:
            option = Option(*one.span, one.values, one.sign, is_rules, heading_key(heading))
            options.setdefault(one.span, option)
    return tuple(options[span] for span in sorted(options))


def _runs(reader: RowReader, row: TextSpan) -> Iterator[Candidate]:
    """Runs of words that may be a name: on the row's lines, and on the line above them."""
    text = reader.values.text
    above = line_around(text, TextSpan(max(0, row.start - 1), max(0, row.start - 1)))
    for line in reversed(lines(text, TextSpan(above.start, row.end))):
        pieces = re.compile(r"\d+(?=[^\d\s.,])|[^\s\d]+(?=\d+\b)|\S+").finditer(text, *line)
        words = [TextSpan(*piece.span()) for piece in pieces]
        last = max(
            (n for n, w in enumerate(words) if re.search(r"[^\W\d]", w.of(text))), default=-1
        )
        for first in words[:NUM_STARTS]:
            for end in words[max(0, last + 2 - NUM_ENDS) : last + 2]:
                if re.search(r"[^\W\d]", (span := TextSpan(first.start, end.end)).of(text)):
                    yield reader.values.text_at(span)
