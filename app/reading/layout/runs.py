"""Text runs, from a PDF or from OCR, and their grouping into rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from app.reading.layout.boxes import Box

CELL_GAP = 0.7
"""A gap of this many line heights is wider than a space: it separates two cells."""

RIGHT_TO_LEFT = re.compile("[\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")


class Word(NamedTuple):
    text: str
    box: Box
    """As fractions of the page as displayed."""
    is_joined: bool = False
    """Whether it follows the word before with no space, as Chinese characters do."""


@dataclass(frozen=True)
class Run:
    """Consecutive words on a line. The edges are measured with the text upright."""

    words: tuple[Word, ...]
    left: float
    top: float
    right: float
    bottom: float
    draw_order: int | None = None
    """Its position in the PDF's drawing order. None for OCR and form values."""

    @cached_property
    def text(self) -> str:
        return "".join(w.text if w.is_joined else f" {w.text}" for w in self.words).lstrip()

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def word_edges(self) -> list[tuple[float, float]]:
        """Where each word starts and ends along the run, however the page is turned."""
        first, last = self.words[0].box, self.words[-1].box
        if first == last:
            return [(self.left, self.right)] * len(self.words)
        axis = max((0, 1), key=lambda i: abs(last[i] + last[i + 2] - first[i] - first[i + 2]))
        near, far = (axis, axis + 2) if last[axis] >= first[axis] else (axis + 2, axis)
        scale = (self.right - self.left) / (last[far] - first[near] or 1)
        return [
            (
                self.left + (box[near] - first[near]) * scale,
                self.left + (box[far] - first[near]) * scale,
            )
            for _, box, _ in self.words
        ]

    def split_between(self, left: float, right: float) -> "tuple[Run, Run] | None":
        """Cuts it at the widest space that lies between two positions, if there is one."""
        edges, slack = self.word_edges(), self.height / 8
        spaces = {
            index: after[0] - before[1]
            for index, (before, after) in enumerate(pairwise(edges), 1)
            if before[1] < after[0] and before[1] <= right + slack and after[0] >= left - slack
        }
        if not spaces:
            return None
        cut = max(spaces, key=lambda index: spaces[index])
        return (
            replace(self, words=self.words[:cut], right=edges[cut - 1][1]),
            replace(self, words=self.words[cut:], left=edges[cut][0]),
        )


Row = list[Run]


def group_rows(runs: Iterable[Run]) -> list[Row]:
    """Groups runs into rows, top to bottom, each sorted left to right."""
    rows: list[Row] = []
    for run in sorted(runs, key=lambda run: run.middle):
        if rows and _are_level(rows[-1][0], run):
            rows[-1].append(run)
        else:
            rows.append([run])
    return [sorted(row, key=lambda run: run.left) for row in rows]


def gap_between(above: Row, below: Row) -> float:
    """The white space between two rows, in line heights. Negative if they overlap."""
    space = min(run.top for run in below) - max(run.bottom for run in above)
    return space / (min(above[0].height, below[0].height) or 1)


def join_runs(runs: Sequence[Run]) -> Run:
    """One run with the words of several, in the order given."""
    words = [
        word if index else word._replace(is_joined=False)
        for run in runs
        for index, word in enumerate(run.words)
    ]
    left, right = min(run.left for run in runs), max(run.right for run in runs)
    widest = max(runs, key=lambda run: run.right - run.left)
    return Run(tuple(words), left, widest.top, right, widest.bottom, runs[0].draw_order)


def split_words(text: str, box: Box, turns: int = 0) -> tuple[Word, ...]:
    """Splits a line into words, and estimates each word's box from its character offsets.

    `turns` counts the quarter turns anticlockwise that set the displayed line upright.
    """
    left, top, right, bottom = box
    words = []
    for match in re.finditer(r"[\u2e80-\u9fff]|[^\s\u2e80-\u9fff]+", text):
        start, end = match.start() / len(text), match.end() / len(text)
        if turns >= 2:
            start, end = 1 - end, 1 - start
        if turns % 2:
            share = (left, top + start * (bottom - top), right, top + end * (bottom - top))
        else:
            share = (left + start * (right - left), top, left + end * (right - left), bottom)
        is_joined = match.start() > 0 and not text[match.start() - 1].isspace()
        words.append(Word(match[0], share, is_joined))
    return tuple(words)


def _are_level(first: Run, other: Run) -> bool:
    # Text of two sizes on one baseline has different vertical centres.
    slack = 0.5 * min(first.height, other.height) + 0.2 * abs(first.height - other.height)
    return other.middle - first.middle <= slack
