"""Fits a head to each field of reviewed documents, and cross-validates it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.extraction.evidence.fields import rows_of
from app.extraction.heads.calls import EncodedDocument, can_have_head
from app.extraction.heads.candidates.listing import (
    ABSENT,
    FIRST_CLASS,
    NUM_ROLES,
    UNLISTED,
    Candidates,
    list_candidates,
)
from app.extraction.heads.candidates.traits import prior_terms
from app.extraction.heads.head import Head, Settings
from app.extraction.heads.linear import kernels
from app.extraction.heads.linear.arithmetic import Floats, Integers, quantise
from app.extraction.heads.linear.regression import Options, Questions, Regression
from app.extraction.heads.rows.fitting import RowFitter, RowLabel
from app.extraction.heads.rows.scoring import choose_rows
from app.extraction.heads.scoring import FieldScores, row_scores, score_candidates, summarise
from app.extraction.heads.targets import Label, find_targets, judge, outline_of, reviewed_values
from app.extraction.rows.read import is_row_list
from app.extraction.spec.extractor import Extractor, FieldSpec
from ledger.format.fields import Field

FOLDS = 5
# From this many documents, a head fitted to two thirds of them is nearly as good as the whole one.
MANY_DOCUMENTS, FEWER_FOLDS = 150, 3
MAX_OCCURRENCES = 24
NEVER_ABSENT_MARGIN = 3.0


class ReviewedDocument(NamedTuple):
    id: str
    encoded: EncodedDocument
    fields: Mapping[str, Field]
    """The values that a person approved or set. A field that is left out teaches nothing."""


class HeldOutAnswer(NamedTuple):
    """What a head that had not seen the document answered."""

    document_id: str
    scores: FieldScores
    right: bool
    held: bool
    """Whether it would need review at any threshold, as a missing or ambiguous field does."""

    @property
    def confidence(self) -> float:
        return self.scores.confidence


@dataclass(frozen=True)
class FittedHead:
    head: Head
    document_ids: tuple[str, ...]
    answers: tuple[HeldOutAnswer, ...]
    """One for each document; none without cross-validation, or if there was only one document."""

    @property
    def accuracy(self) -> float:
        return sum(one.right for one in self.answers) / max(1, len(self.answers))


def fit_heads(
    extractor: Extractor,
    documents: Sequence[ReviewedDocument],
    *,
    made_up: Sequence[ReviewedDocument] = (),
    fields: Collection[str] | None = None,
    cross_validate: bool = True,
    settings: Settings | None = None,
) -> dict[str, FittedHead]:
    """A head for each field that can have one and that a document labels.

    `made_up` documents are fitted to as well, and are never held out.
    The same documents in the same order give the same bytes on any machine.
    """
    fitted, settings = {}, (settings or Settings()).model_copy(update={"snippets": len(made_up)})
    for spec in extractor.fields:
        own, more = (_labelling(spec, some) for some in (documents, made_up))
        if not own or (fields is not None and spec.name not in fields):
            continue
        if is_row_list(spec):
            fitted[spec.name] = _fit_rows(spec, own, cross_validate, settings)
        elif can_have_head(spec):
            labels = [Label(d.encoded, reviewed_values(d.fields[spec.name])) for d in own + more]
            fitter = _Fitter(spec, labels, len(own), settings)
            head, ids = fitter.fit(), tuple(one.id for one in own)
            answers = fitter.cross_validate(ids) if cross_validate else ()
            fitted[spec.name] = FittedHead(head, ids, answers)
    return fitted


def _fit_rows(
    spec: FieldSpec, documents: Sequence[ReviewedDocument], cross_validate: bool, settings: Settings
) -> FittedHead:
    labels = [RowLabel(one.encoded, rows_of(spec, one.fields[spec.name])) for one in documents]
    fitter, answers = RowFitter(spec, labels, settings), {}
    folds = _folds([one.encoded.text for one in documents])
    for fold in np.unique(folds) if cross_validate and folds.any() else ():
        head = fitter.fit(np.flatnonzero(folds != fold).tolist())
        for index in np.flatnonzero(folds == fold).tolist():
            rows = choose_rows(head, documents[index].encoded)
            verdict = fitter.judge(index, rows)
            answers[index] = HeldOutAnswer(documents[index].id, row_scores(rows), *verdict)
    head, ids = fitter.fit(range(len(labels))), tuple(one.id for one in documents)
    return FittedHead(head, ids, tuple(answers[index] for index in sorted(answers)))


def _folds(texts: Sequence[str]) -> Integers:
    """Copies of a text share a fold, so none vouches for another."""
    distinct: dict[str, int] = {}
    numbers = np.array([distinct.setdefault(text, len(distinct)) for text in texts], np.int64)
    return numbers % (FOLDS if len(distinct) < MANY_DOCUMENTS else FEWER_FOLDS)


def _labelling(spec: FieldSpec, documents: Sequence[ReviewedDocument]) -> list[ReviewedDocument]:
    fields = ((one, one.fields.get(spec.name)) for one in documents)
    return [one for one, field in fields if field and field.status not in ("unread", "invalid")]


class _Example:
    """One document's right candidates, and the wrong ones that have been likely so far.

    A text has thousands of candidates, and all but a few add nothing to the loss.
    """

    def __init__(self, candidates: Candidates, targets: list[Integers], sample: int) -> None:
        self.targets = [one[:MAX_OCCURRENCES] for one in targets]
        self.right = np.concatenate([np.zeros(0, np.int64), *targets])
        count = candidates.num_spans
        self.absent, self.unlisted = map(candidates.index_of, (ABSENT, UNLISTED))
        spread = np.setdiff1d(np.arange(sample) * count // sample, self.right)[:count]
        others = np.arange(count, len(candidates.blocks))[: 2 * sample]
        self.chosen = np.unique(np.concatenate([spread, others, *self.targets]))

    def add_rivals(self, scores: Floats, count: int) -> bool:
        """Adds the best-scored wrong candidates. False if none was left."""
        left = np.ones(len(scores), bool)
        left[self.chosen] = left[self.right] = False
        rivals = np.flatnonzero(left)
        if len(rivals) > count:
            rivals = rivals[scores[rivals] >= np.partition(scores[rivals], -count)[-count]][:count]
        self.chosen = np.union1d(self.chosen, rivals)
        return bool(len(rivals))

    def questions(self, is_list: bool) -> list[tuple[Integers, Integers]]:
        """Each question's candidates, and the right ones among them."""
        found = [one for one in self.targets if len(one)]
        nothing = np.array([self.absent if len(found) == len(self.targets) else self.unlisted])
        if not is_list:
            return [(self.chosen, found[0] if found else nothing)]
        # Each item must beat the wrong candidates and "absent", and "absent" the wrong ones.
        wrong = np.setdiff1d(self.chosen, self.right)
        return [(np.union1d(wrong, one), one) for one in found] + [(wrong, nothing)]


class _Fitter:
    def __init__(
        self, spec: FieldSpec, labels: Sequence[Label], num_reviewed: int, settings: Settings
    ) -> None:
        """The labels after the first `num_reviewed` are made up."""
        self._spec, self._labels, self._settings = spec, labels, settings
        self._reviewed = labels[:num_reviewed]
        self._outline = outline = outline_of(spec, self._reviewed)
        self._candidates = [list_candidates(outline, label.document) for label in labels]
        self._examples = [
            _Example(one, find_targets(spec, outline, label, one), settings.rivals)
            for label, one in zip(labels, self._candidates, strict=True)
        ]
        self._gather()
        gains = np.ones((FIRST_CLASS + len(outline.classes), NUM_ROLES))
        gains[ABSENT:, 4:] = gains[UNLISTED] = 0
        gains[ABSENT] *= 1 if outline.classes else settings.document_gain
        self._regression = Regression(self._options, gains, prior_terms(), settings.trait_gain)

    def fit(self) -> Head:
        x = self._regression.start
        for _ in range(self._settings.rounds):
            if all(len(e.chosen) == len(c.blocks) for e, c in self._pairs()):
                break
            x = self._solve(self._questions, x, self._settings.steps // 3)
            head = self._head(x)
            for label, (example, candidates) in zip(self._labels, self._pairs(), strict=True):
                scores = score_candidates(head, label.document, candidates)
                example.add_rivals(scores, self._settings.rivals)
            self._gather()
        return self._head(self._solve(self._questions, x, self._settings.steps))

    def cross_validate(self, ids: Sequence[str]) -> tuple[HeldOutAnswer, ...]:
        """Call it after `fit`."""
        own = _folds([one.document.text for one in self._reviewed])
        if not own.any():
            return ()
        folds, answers = np.full(len(self._labels), -1), {}
        folds[: len(ids)] = own
        for fold in range(own.max() + 1):
            others = self._questions.only(folds[self._owners[self._questions.options]] != fold)
            head = self._head(self._solve(others, self._regression.start, self._settings.steps))
            for index in np.flatnonzero(folds == fold).tolist():
                label, candidates = self._labels[index], self._candidates[index]
                scores = score_candidates(head, label.document, candidates)
                summary = summarise(self._outline, label.document.text, candidates, scores)
                verdict = judge(self._spec, self._outline, label, summary)
                answers[index] = HeldOutAnswer(ids[index], summary, *verdict)
        return tuple(answers[index] for index in sorted(answers))

    def _pairs(self) -> list[tuple[_Example, Candidates]]:
        return list(zip(self._examples, self._candidates, strict=True))

    def _gather(self) -> None:
        """Pools the states of each document's chosen candidates, and puts the questions."""
        rows, first = [], 0
        entries: list[tuple[Integers, Integers, NDArray[np.bool_]]] = []
        for label, (example, candidates) in zip(self._labels, self._pairs(), strict=True):
            starts, ends = (one.T.flatten() for one in candidates.ranges(example.chosen))
            means = kernels.mean_states(label.document.states, starts, ends)
            rows.append(means.reshape(len(example.chosen), NUM_ROLES, -1))
            for asked, right in example.questions(self._outline.is_list):
                options = first + np.searchsorted(example.chosen, asked)
                entries.append((np.full(len(asked), len(entries)), options, np.isin(asked, right)))
            first += len(example.chosen)
        self._options = Options(
            np.concatenate(rows),
            np.concatenate([c.blocks[e.chosen] for e, c in self._pairs()], dtype=np.int64),
            np.concatenate([c.traits[e.chosen] for e, c in self._pairs()]),
        )
        self._questions = Questions(*map(np.concatenate, zip(*entries, strict=True)))
        self._owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))

    def _solve(self, questions: Questions, x: Floats, steps: int) -> Floats:
        penalty = self._settings.penalty
        return self._regression.fit(self._options, questions, x, penalty=penalty, steps=steps)

    def _head(self, x: Floats) -> Head:
        linear = self._regression.linear(x)
        weights, step = quantise(linear.weights)
        biases = linear.biases
        if self._outline.kind != "class":
            biases[[ABSENT, UNLISTED]] -= self._settings.absent_margin
        # A guess, with its low confidence, helps a reviewer more than "absent" does.
        if self._spec.required and self._outline.min_items:
            biases[ABSENT] -= NEVER_ABSENT_MARGIN
        shrink = len(self._reviewed) / (len(self._reviewed) + self._settings.caution)
        return Head(
            layers=self._labels[0].document.call.layers,
            outline=self._outline,
            settings=self._settings,
            step=step * shrink,
            biases=tuple((biases * shrink).tolist()),
            terms=tuple(map(tuple, (linear.terms * shrink).tolist())),
            width=weights.shape[2],
            weights=weights.astype("<i2").tobytes(),
        )
