"""Turns Hebrew and Arabic from the order in which they are seen into the order of reading."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from app.reading.layout.runs import CELL_GAP, RIGHT_TO_LEFT, Row, Run, join_runs

_OPENING, _CLOSING = "([{", ")]}"
_TO_OPENING, _TO_CLOSING = str.maketrans(_CLOSING, _OPENING), str.maketrans(_OPENING, _CLOSING)
# In terms of `_kind`: a number or a Latin word, with the punctuation inside it, or any one glyph.
_UNIT = re.compile(r"L(?:\.*L)*%?|.")


def is_right_to_left(runs: Sequence[Run]) -> bool:
    text = "".join(run.text for run in runs)
    return 2 * len(RIGHT_TO_LEFT.findall(text)) > sum(map(str.isalpha, text))


def read_from_right(glyphs: Sequence[str]) -> str:
    """A right-to-left word, from its glyphs as they stand from left to right."""
    kinds = "".join(map(_kind, glyphs))
    units = ["".join(glyphs[unit.start() : unit.end()]) for unit in _UNIT.finditer(kinds)]
    # Files store the joined shapes of Arabic letters, which nobody would type in a search.
    word = re.sub(
        "[\ufb1d-\ufdff\ufe70-\ufefc]",
        lambda shape: unicodedata.normalize("NFKC", shape[0]).replace(" ", ""),
        "".join(reversed(units)),
    )
    # Brackets are stored mirrored by some programs and not by others, so their place decides.
    word = re.sub(r"^\W+", lambda edge: edge[0].translate(_TO_OPENING), word)
    return re.sub(r"\W+$", lambda edge: edge[0].translate(_TO_CLOSING), word)


def join_phrases(row: Row) -> Row:
    """Joins the right-to-left words of a row, which come one to a run, with their neighbours."""
    if not any(map(_has_right_to_left, row)):
        return row
    phrases = [[row[0]]]
    for run in row[1:]:
        before = phrases[-1][-1]
        if run.left - before.right < CELL_GAP * min(run.height, before.height):
            phrases[-1].append(run)
        else:
            phrases.append([run])
    return [join_runs(list(_in_reading_order(phrase))) for phrase in phrases]


def mirrored(row: Row) -> Row:
    """The row as a mirror shows it, so that a table's first column is on the left."""
    return [replace(run, left=-run.right, right=-run.left) for run in reversed(row)]


def _in_reading_order(phrase: Row) -> Iterator[Run]:
    if is_right_to_left(phrase):
        yield from reversed(phrase)
        return
    # A number between two right-to-left words goes with them.
    flags = [_has_right_to_left(run) for run in phrase]
    for index in range(1, len(phrase) - 1):
        is_word = any(map(str.isalpha, phrase[index].text))
        flags[index] |= flags[index - 1] and flags[index + 1] and not is_word
    for is_reversed, group in groupby(zip(flags, phrase, strict=True), key=lambda pair: pair[0]):
        runs = [run for _, run in group]
        yield from reversed(runs) if is_reversed else runs


def _has_right_to_left(run: Run) -> bool:
    return RIGHT_TO_LEFT.search(run.text) is not None


def _kind(glyph: str) -> str:
    if RIGHT_TO_LEFT.search(glyph):
        return "R"
    return "L" if glyph.isalnum() else "%" if glyph == "%" else "."
