"""Scores a list's candidate rows with a head."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from app.extraction.heads.calls import EncodedDocument
from app.extraction.heads.head import Head
from app.extraction.heads.linear.arithmetic import Bytes, Floats, Integers, exp, total
from app.extraction.rows.options import RowOptions, RowScores, ScoredCell, ScoredRow

# The blocks of weights. Each column then has two: for a span, and for "absent".
NO_ITEM, ITEM, FIRST_COLUMN = range(3)
NUM_ROLES, NUM_TRAITS = 4, 7
AHEAD_TOKENS = 6
HEADING_POINTS = 6.0
DIGITS = 4


class Question(NamedTuple):
    """Whether a row is an item, or which option is one of its cells. The last option is "no"."""

    blocks: Integers
    traits: Bytes
    """[option][trait]: three of a row, and then four of a cell."""
    spans: list[tuple[int, int]]


def item_question(row: RowOptions) -> Question:
    traits = np.zeros((2, NUM_TRAITS), np.int8)
    traits[0, :3] = row.standing, row.is_bare, row.is_free
    return Question(np.array([ITEM, NO_ITEM]), traits, [(row.start, row.end)] * 2)


def cell_question(text: str, row: RowOptions, column: int) -> Question:
    options, block = row.cells[column], FIRST_COLUMN + 2 * column
    traits = np.zeros((len(options) + 1, NUM_TRAITS), np.int8)
    traits[-1, 3] = not any(one.is_rules for one in options)
    for own, one in zip(traits, options, strict=False):
        own[3], words = one.is_rules, text[one.start : one.end].split()
        if len(words) > 1:
            own[4:] = words[0][0].isdigit(), len(words[0]) == 1, len(words[-1]) == 1
    return Question(
        np.array([block] * len(options) + [block + 1]),
        traits,
        [*((one.start, one.end) for one in options), (row.start, row.end)],
    )


def pooled_states(document: EncodedDocument, spans: Sequence[tuple[int, int]]) -> Bytes:
    """[span][role][dimension]: its first token, all of them, its last, and those that follow."""
    ends, pooled = np.array(document.call.token_ends), []
    for start, end in spans:
        first = min(int(np.searchsorted(ends, start, "right")), len(ends) - 1)
        after = min(max(int(np.searchsorted(ends, end)), first), len(ends) - 1) + 1
        ahead = min(after + AHEAD_TOKENS, len(ends) + 1)
        ranges = (first, first + 1), (first, after), (after - 1, after), (after, ahead)
        pooled.append([document.states[a:b].sum(0, np.int32) // (b - a) for a, b in ranges])
    return np.array(pooled, np.int8)


def score_rows(head: Head, document: EncodedDocument) -> RowScores:
    headings = dict(head.outline.headings)
    if not document.call.rows[head.outline.field].is_read:
        return RowScores(rows=None, headings=headings)
    return choose_rows(head, document)


def choose_rows(head: Head, document: EncodedDocument) -> RowScores:
    """Rows that the model did not read are scored by the rules and the headings alone."""
    inputs, headings = document.call.rows[head.outline.field], dict(head.outline.headings)
    rows, least = [], 1.0

    def chances(question: Question, more: Floats | float = 0.0) -> Floats:
        scores = np.zeros(len(question.blocks)) + more
        for terms, levels in zip(head.terms, question.traits.T, strict=True):
            scores += np.array(terms)[levels]
        if inputs.is_read:
            states = pooled_states(document, question.spans).astype(np.int64)
            sums = (states * head.matrix[question.blocks]).sum((1, 2))
            scores += sums * head.step + np.array(head.biases)[question.blocks]
        masses = exp(scores - scores.max())
        return masses / total(masses)

    for row in inputs.rows:
        is_item = float(chances(item_question(row))[0])
        if is_item < 0.5:
            least = min(least, 1 - is_item)
            continue
        cells = []
        for index, (name, options) in enumerate(zip(head.outline.classes, row.cells, strict=True)):
            more = [_by_heading(headings, one.heading, str(name)) for one in options]
            shares = chances(cell_question(document.text, row, index), np.array([*more, 0.0]))
            # Options with one value, such as a price and an amount that are equal, are no rivals.
            values = [*(one.values for one in options), None]
            masses = [total(shares[[one == value for one in values]]) for value in values]
            best = max(range(len(values)), key=lambda at: (masses[at], shares[at]))
            cells.append(ScoredCell((*options, None)[best], round(masses[best], DIGITS)))
            least = min(least, is_item * masses[best])
        rows.append(ScoredRow(round(is_item, DIGITS), tuple(cells)))
    return RowScores(rows=tuple(rows), confidence=round(least, DIGITS))


def _by_heading(headings: Mapping[str, str], heading: str, column: str) -> float:
    if heading not in headings:
        return 0.0
    return HEADING_POINTS if headings[heading] == column else -HEADING_POINTS
