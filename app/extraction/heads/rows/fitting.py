"""Fits a head to a list's reviewed rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from app.extraction.heads.calls import EncodedDocument, canonical
from app.extraction.heads.candidates.words import key_of
from app.extraction.heads.head import Head, Outline, Settings
from app.extraction.heads.linear.arithmetic import Floats, quantise
from app.extraction.heads.linear.regression import Options, Questions, Regression
from app.extraction.heads.rows.scoring import (
    FIRST_COLUMN,
    ITEM,
    NUM_ROLES,
    NUM_TRAITS,
    Question,
    cell_question,
    item_question,
    pooled_states,
)
from app.extraction.rows.options import Option, RowOptions, RowScores
from app.extraction.spec.extractor import FieldSpec
from ledger.format.fields import Field

# [trait][level]: before any document is seen, a head reads rows as the rules do.
PRIORS = np.zeros((NUM_TRAITS, 5))
PRIORS[0], PRIORS[3, 1] = (0, -4.0, -1.5, 2.0, 3.0), 3.0
PENALTY, TRAIT_GAIN = 0.2, 1.0
# More rows of one table teach little that the first did not, and all are held in memory.
MAX_CELL_ROWS, MAX_ITEM_ROWS = 8, 40

Row = dict[str, Field]
_Right = list[list[bool]]
"""[column][option]: whether it is the reviewed cell. A column's last option is "absent"."""


class RowLabel(NamedTuple):
    document: EncodedDocument
    rows: list[Row]


class RowFitter:
    def __init__(self, spec: FieldSpec, labels: Sequence[RowLabel], settings: Settings) -> None:
        self._spec, self._labels, self._settings = spec, labels, settings
        self._matches = [_match(spec, self._candidates(label), label.rows) for label in labels]
        asked = [(n, *one) for n in range(len(labels)) for one in self._questions_of(n)]
        width = labels[0].document.states.shape[1]
        states = [pooled_states(labels[n].document, question.spans) for n, question, _ in asked]
        self._options = Options(
            np.concatenate([np.zeros((0, NUM_ROLES, width), np.int8), *states]),
            np.array([block for _, question, _ in asked for block in question.blocks], np.int64),
            np.concatenate([np.zeros((0, len(PRIORS)), np.int8), *(q.traits for _, q, _ in asked)]),
        )
        sizes = [len(right) for _, _, right in asked]
        numbers = np.repeat(np.arange(len(asked)), sizes)
        right = np.array([is_right for _, _, right in asked for is_right in right], bool)
        self._questions = Questions(numbers, np.arange(len(numbers)), right)
        self._owners = np.array([owner for owner, _, _ in asked], np.int64)[numbers]
        gains = np.zeros((FIRST_COLUMN + 2 * len(spec.fields), NUM_ROLES))
        gains[ITEM] = gains[FIRST_COLUMN::2] = 1
        self._regression = Regression(self._options, gains, PRIORS, TRAIT_GAIN)

    def fit(self, kept: Sequence[int]) -> Head:
        """A head from the labels with these numbers."""
        questions = self._questions.only(np.isin(self._owners, kept))
        start, steps = self._regression.start, self._settings.steps
        x = self._regression.fit(self._options, questions, start, penalty=PENALTY, steps=steps)
        return self._head(x, self._headings(kept))

    def judge(self, index: int, scores: RowScores) -> tuple[bool, bool]:
        """Whether an answer is right, and whether it would need review at any threshold."""
        label, columns, rows = self._labels[index], self._spec.fields, scores.rows or ()
        is_read = label.document.call.rows[self._spec.name].is_read
        wanted = label.rows if is_read else label.rows[: len(rows) or None]
        is_right = len(rows) == len(wanted) and all(
            column.name not in reviewed or _spells(column, cell.option, reviewed[column.name])
            for row, reviewed in zip(rows, wanted, strict=True)
            for column, cell in zip(columns, row.cells, strict=True)
        )
        is_held = (self._spec.required and not rows) or any(
            len(cell.option.values) != 1 if cell.option else column.required
            for row in rows
            for column, cell in zip(columns, row.cells, strict=True)
        )
        return is_right, is_held or not is_read

    def _candidates(self, label: RowLabel) -> tuple[RowOptions, ...]:
        return label.document.call.rows[self._spec.name].rows

    def _questions_of(self, index: int) -> Iterator[tuple[Question, list[bool]]]:
        label, matches = self._labels[index], self._matches[index]
        if not label.document.call.rows[self._spec.name].is_read:
            return
        rows = self._candidates(label)
        # The rows that the rules got wrong come first.
        by_item = sorted(range(len(rows)), key=lambda n: (n in matches) == (rows[n].standing > 2))
        for number in by_item[:MAX_ITEM_ROWS]:
            yield item_question(rows[number]), [number in matches, number not in matches]
        by_cell = sorted(matches, key=lambda n: _agrees(rows[n], matches[n]))
        for number in by_cell[:MAX_CELL_ROWS]:
            for column, right in enumerate(matches[number]):
                if any(right) and len(right) > 1:
                    yield cell_question(label.document.text, rows[number], column), right

    def _headings(self, kept: Iterable[int]) -> tuple[tuple[str, str], ...]:
        """The headings from under which reviewers took one column and never another."""
        takers: dict[str, set[str]] = {}
        for index in kept:
            rows = self._candidates(self._labels[index])
            for number, rights in self._matches[index].items():
                cells = zip(self._spec.fields, rows[number].cells, rights, strict=True)
                for column, options, right in cells:
                    keys = {one.heading for one, ok in zip(options, right, strict=False) if ok}
                    if len(keys) == 1 and (key := keys.pop()):
                        takers.setdefault(key, set()).add(column.name)
        return tuple(sorted((key, min(names)) for key, names in takers.items() if len(names) == 1))

    def _head(self, x: Floats, headings: tuple[tuple[str, str], ...]) -> Head:
        linear = self._regression.linear(x)
        weights, step = quantise(linear.weights)
        names = tuple(column.name for column in self._spec.fields)
        return Head(
            layers=self._labels[0].document.call.layers,
            outline=Outline(field=self._spec.name, kind="rows", classes=names, headings=headings),
            settings=self._settings.model_copy(
                update={"penalty": PENALTY, "trait_gain": TRAIT_GAIN}
            ),
            step=step,
            biases=tuple(linear.biases.tolist()),
            terms=tuple(map(tuple, linear.terms.tolist())),
            width=weights.shape[2],
            weights=weights.astype("<i2").tobytes(),
        )


def _match(
    spec: FieldSpec, candidates: Sequence[RowOptions], rows: Sequence[Row]
) -> dict[int, _Right]:
    """Gives each reviewed row to the first free candidate that spells most of its cells."""
    matches: dict[int, _Right] = {}
    for row in rows[: len(candidates)]:
        best, most = None, 0.0
        for number, candidate in enumerate(candidates):
            if number in matches:
                continue
            right = [
                [c.name in row and _spells(c, one, row[c.name]) for one in (*options, None)]
                for c, options in zip(spec.fields, candidate.cells, strict=True)
            ]
            # A quantity of 1 is in many rows, so it counts for less.
            found = (c for c, own in zip(spec.fields, right, strict=True) if any(own[:-1]))
            merit = sum(0.4 if c.type in ("number", "integer") else 1 for c in found)
            if merit >= 1 and (merit := merit + 0.1 * (candidate.standing > 2)) > most:
                best, most = (number, right), merit
        if best:
            matches[best[0]] = best[1]
    return matches


def _spells(column: FieldSpec, option: Option | None, cell: Field) -> bool:
    if option is None or cell.status == "not_found":
        return option is None and cell.status == "not_found"
    if not isinstance(cell.value, str):
        return set(option.values) == set(cell.candidates)
    if column.type in ("text", "identifier"):
        return key_of(cell.value) in map(key_of, option.values)
    return canonical(column, cell.value) in (canonical(column, one) for one in option.values)


def _agrees(row: RowOptions, rights: _Right) -> bool:
    return all(
        right[next((at for at, one in enumerate(options) if one.is_rules), -1)]
        for options, right in zip(row.cells, rights, strict=True)
    )
