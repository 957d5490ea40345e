"""What a token's state cannot tell of a span: its place, its repeats, and the rules' opinion."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.extraction.heads.calls import EncodedDocument, FieldInputs, Proposal
from app.extraction.heads.head import Outline
from app.extraction.heads.linear.arithmetic import Bytes, Floats, Integers

TRAITS = (
    "length",
    "lines",
    "cells",
    "opening",
    "closing",
    "offset",
    "position",
    "repeats",
    "earlier",
    "later",
    "keywords",
    "points",
    "rank",
    "magnitude",
    "is_sum",
    "is_difference",
    "is_term",
)
NUM_TRAITS, NUM_LEVELS = len(TRAITS), 12
LABEL_CHARACTERS = 50
# Sums are sought among this many numbers on either side.
NEIGHBOURS = 4


class Spans(NamedTuple):
    starts: Integers
    ends: Integers
    lengths: Integers
    """In words for text, and in characters for other types."""
    values: Integers
    """The same number for spans that spell the same value."""


def prior_terms() -> Floats:
    """[trait][level]: before any document is seen, a head leans the way that the rules do."""
    terms = np.zeros((NUM_TRAITS, NUM_LEVELS))
    terms[TRAITS.index("points"), :8] = [-2.0, -1.5, -0.5, 0.0, 0.3, 0.8, 1.5, 2.0]
    return terms


def describe(outline: Outline, document: EncodedDocument, spans: Spans) -> Bytes:
    """[span][trait]"""
    inputs = document.call.fields[outline.field]
    levels = {
        "length": _level(spans.lengths, [2, 3, 4, 5, 6, 8, 10, 13, 17, 23, 32]),
        **_layout(document, spans),
        **_repeats(spans),
        **_rules(inputs, spans),
        **(_arithmetic(inputs.proposals) if outline.kind == "number" else {}),
    }
    traits = np.zeros((len(spans.starts), NUM_TRAITS), np.int8)
    for name, level in levels.items():
        traits[:, TRAITS.index(name)] = level
    return traits


def _level(values: NDArray[Any], steps: Sequence[float]) -> Integers:
    return np.searchsorted(steps, values, "right")


def _layout(document: EncodedDocument, spans: Spans) -> dict[str, Integers]:
    text, starts, ends = document.text, spans.starts, spans.ends

    def count(mark: str) -> Integers:
        passages = document.call.passages
        marks = [at for one in passages for at in range(*one) if text[at] == mark]
        return np.searchsorted(marks, ends) - np.searchsorted(marks, starts)

    firsts, first_of = np.unique(starts, return_inverse=True)
    lasts, last_of = np.unique(ends, return_inverse=True)
    before = [_edge(text[max(0, at - 4) : at][::-1]) for at in firsts.tolist()]
    after = [_edge(text[at : at + 4]) for at in lasts.tolist()]
    return {
        "lines": np.minimum(count("\n"), 7),
        "cells": np.minimum(count("\t"), 2),
        "opening": np.array(before, np.int64)[first_of],
        "closing": np.array(after, np.int64)[last_of],
        "offset": _level(starts, [1, 25, 50, 100, 200, 400, 800, 1600, 3200, 6400]),
        "position": starts * 8 // max(1, len(text)),
    }


def _edge(beyond: str) -> int:
    """How strong a break the characters beside a span make, from within a word to a new line."""
    if beyond[:1].isalnum() or (beyond[1:2].isalnum() and not beyond[0].isspace()):
        return 0
    end = next((at for at, letter in enumerate(beyond) if letter.isalnum()), len(beyond))
    if "\n" in (gap := beyond[:end]) or end == len(beyond) < 4:
        return 4
    return 3 if "\t" in gap else 2 if gap.strip() else 1


def _repeats(spans: Spans) -> dict[str, Integers]:
    counts = np.bincount(spans.values)
    order = np.lexsort((spans.starts, spans.values))
    earlier = np.empty_like(order)
    earlier[order] = np.arange(len(order)) - (np.cumsum(counts) - counts)[spans.values[order]]
    return {
        "repeats": _level(counts[spans.values], [2, 3, 4, 6, 9]),
        "earlier": np.minimum(earlier, 2),
        "later": np.minimum(counts[spans.values] - earlier - 1, 2),
    }


def _rules(inputs: FieldInputs, spans: Spans) -> dict[str, Integers]:
    offsets, weights = np.array(inputs.keywords, np.int64).reshape(-1, 2).T
    running = np.concatenate([[0], np.cumsum(weights)])
    near, far = (running[np.searchsorted(offsets, spans.starts - n)] for n in (0, LABEL_CHARACTERS))
    points, ranks = np.zeros(len(spans.starts)), np.full(len(spans.starts), 4)
    best_first = sorted({one.points for one in inputs.proposals}, reverse=True)
    for one in inputs.proposals:
        # A run of words leaves out the punctuation at a proposal's ends.
        inside = np.flatnonzero((spans.starts >= one.start) & (spans.ends <= one.end))
        if len(inside):
            widest = inside[np.argmax(spans.ends[inside] - spans.starts[inside])]
            points[widest], ranks[widest] = one.points, min(3, best_first.index(one.points))
    return {
        "keywords": _level(near - far, [1, 2, 3, 4, 6]),
        "points": _level(points, [-8, -4, -0.1, 0.1, 2.5, 4.5, 7]),
        "rank": ranks,
    }


def _arithmetic(proposals: Sequence[Proposal]) -> dict[str, Integers]:
    """How large each number is among the others, and whether its neighbours add up with it."""
    numbers = [abs(Decimal(one.values[0])) if one.values else Decimal(0) for one in proposals]
    plain = {n for n, one in zip(numbers, proposals, strict=True) if one.points > -4}
    largest = sorted(plain, reverse=True)[:4]
    sums, differences, terms = np.zeros((3, len(numbers)), np.int64)
    for at, number in enumerate(numbers):
        before = [n for n in numbers[max(0, at - NEIGHBOURS) : at] if n]
        after = [n for n in numbers[at + 1 : at + 1 + NEIGHBOURS] if n]
        if number:
            sums[at] = any(number - n in before[i + 1 :] for i, n in enumerate(before))
            differences[at] = any(n - number in after[i + 1 :] for i, n in enumerate(after))
            terms[at] = any(n + number in after for n in before + after)
    return {
        "magnitude": np.array([largest.index(n) if n in largest else 4 for n in numbers], np.int64),
        "is_sum": sums,
        "is_difference": differences,
        "is_term": terms,
    }
