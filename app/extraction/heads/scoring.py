"""Scores a document's candidates with heads. The result is a head call's raw output."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from app.extraction.heads.calls import SCHEME, EncodedDocument
from app.extraction.heads.candidates.listing import (
    ABSENT,
    FIRST_CLASS,
    SPAN,
    UNLISTED,
    Candidates,
    list_candidates,
)
from app.extraction.heads.head import Head, Outline
from app.extraction.heads.linear.arithmetic import Floats, exp, products, total, totals
from app.extraction.heads.rows.scoring import score_rows
from app.extraction.rows.options import RowScores
from app.extraction.text.spans import TextSpan
from ledger.format.value import Value
from onrecord.errors import Code, RefusalError

NUM_LEADING = 4
MAX_OCCURRENCES = 8
MAX_ITEMS = 200
DIGITS = 6

_PAIRS = ("()", "[]", "“”", "（）", "「」", "«»")


class Scored(Value):
    """A value, "absent" if it has neither spans nor a choice."""

    spans: tuple[TextSpan, ...] = ()
    """The occurrences that spell it, the likeliest first."""
    choice: str | bool | None = None
    probability: float


class FieldScores(Value):
    leading: tuple[Scored, ...]
    """The likeliest values and "absent", best first. For a list, those that are not items."""
    items: tuple[Scored, ...] = ()
    """A list's items, in the document's order."""
    confidence: float
    """The first value's probability. For a list, that of all its items and of no more."""
    rows: RowScores | None = Field(default=None, exclude_if=lambda rows: rows is None)
    """For a list of rows, in place of `leading` and `items`."""


class HeadOutput(Value):
    fields: dict[str, FieldScores]


def score_document(heads: Sequence[Head], document: EncodedDocument) -> HeadOutput:
    fields = {}
    for head in heads:
        _check_fit(head, document)
        if head.outline.kind == "rows":
            fields[head.outline.field] = row_scores(score_rows(head, document))
            continue
        candidates = list_candidates(head.outline, document)
        scores = score_candidates(head, document, candidates)
        fields[head.outline.field] = summarise(head.outline, document.text, candidates, scores)
    return HeadOutput(fields=fields)


def row_scores(rows: RowScores) -> FieldScores:
    return FieldScores(leading=(), confidence=rows.confidence, rows=rows)


def score_candidates(head: Head, document: EncodedDocument, candidates: Candidates) -> Floats:
    """Each candidate's score, as a log-probability plus a constant."""
    scores = np.array(head.biases)[candidates.blocks]
    if count := candidates.num_spans:
        starts, ends = candidates.ranges(np.arange(count))
        size = len(document.states) + 1
        depths = np.bincount(starts.ravel(), minlength=size) - np.bincount(ends.ravel(), None, size)
        seen = np.flatnonzero(np.cumsum(depths))
        sums = np.zeros((size, len(starts)), np.int64)
        sums[seen + 1] = products(document.states[seen], head.matrix[SPAN])
        for own, start, end in zip(np.cumsum(sums, 0).T, starts, ends, strict=True):
            scores[:count] += (own[end] - own[start]) / (end - start) * head.step
    for role, (start, end) in enumerate(candidates.document_ranges.T):
        if start < end:
            state = document.states[start:end].sum(0, np.int64)
            scores[count:] += head.matrix[ABSENT:, role] @ state / (end - start) * head.step
    for terms, levels in zip(head.terms, candidates.traits.T, strict=True):
        scores += np.array(terms)[levels]
    return scores


def summarise(outline: Outline, text: str, candidates: Candidates, scores: Floats) -> FieldScores:
    """A value's probability is the sum of those of the spans that spell it."""
    masses = exp(scores - scores.max())
    spans, own = candidates.spans, masses[: candidates.num_spans]
    absent, unlisted = (float(masses[candidates.index_of(block)]) for block in (ABSENT, UNLISTED))

    def scored(value: int, mass: float, whole: float) -> Scored:
        found = np.flatnonzero(spans.values == value)
        found = found[np.argsort(-own[found], kind="stable")[:MAX_OCCURRENCES]]
        quotes = map(TextSpan, spans.starts[found].tolist(), spans.ends[found].tolist())
        widened = tuple(_with_marks(outline, text, quote) for quote in quotes)
        return Scored(spans=widened, probability=_share(mass, whole))

    items: list[Scored] = []
    certainty = 1.0
    while outline.is_list and len(items) < MAX_ITEMS and len(own):
        by_value = totals(own, spans.values, 0)
        mass = float(by_value[best := int(by_value.argmax())])
        if mass <= (absent + unlisted if len(items) >= outline.min_items else 0):
            break
        # Other extents of the same words are its rivals, and cannot be items as well.
        overlaps = np.zeros(len(own), bool)
        for at in np.flatnonzero(spans.values == best):
            overlaps |= (spans.starts < spans.ends[at]) & (spans.ends > spans.starts[at])
        items.append(scored(best, mass, total(own[overlaps]) + absent + unlisted))
        own, certainty = own * ~overlaps, certainty * items[-1].probability

    others = masses[candidates.index_of(FIRST_CLASS) :]
    whole, by_value = total(own) + absent + unlisted + total(others), totals(own, spans.values, 0)
    leading = [
        scored(value, by_value[value], whole)
        for value in np.argsort(-by_value, kind="stable")[:NUM_LEADING]
        if by_value[value]
    ]
    for choice, mass in zip(outline.classes, others, strict=True):
        leading.append(Scored(choice=choice, probability=_share(mass, whole)))
    leading = sorted(leading, key=lambda one: -one.probability)[:NUM_LEADING]
    leading.append(nothing := Scored(probability=_share(absent, whole)))
    leading.sort(key=lambda one: -one.probability)
    return FieldScores(
        leading=tuple(leading),
        items=tuple(sorted(items, key=lambda one: one.spans[0])),
        confidence=_share(certainty * (nothing if outline.is_list else leading[0]).probability, 1),
    )


def _share(part: float, whole: float) -> float:
    return round(float(part / whole), DIGITS)


def _with_marks(outline: Outline, text: str, span: TextSpan) -> TextSpan:
    """Widens a run of words to the brackets that it needs, and the marks that reviewers keep."""
    if outline.kind != "text":
        return span

    def is_kept(at: int, marks: str, inner: int) -> bool:
        return text[at] in marks and text[at] != text[inner]

    def lacks(mark: str, side: int) -> bool:
        pairs = (pair for pair in _PAIRS if pair[side] == mark)
        return any(
            text.count(p[1 - side], start, end) > text.count(mark, start, end) for p in pairs
        )

    start, end = span
    while start and (is_kept(start - 1, outline.marks_before, start) or lacks(text[start - 1], 0)):
        start -= 1
    while end < len(text) and (is_kept(end, outline.marks_after, end - 1) or lacks(text[end], 1)):
        end += 1
    return TextSpan(start, end)


def _check_fit(head: Head, document: EncodedDocument) -> None:
    call, name = document.call, head.outline.field
    if (scheme := max(head.scheme, call.scheme)) > SCHEME:
        detail = f"the head of {name} follows scheme {scheme}, which this release lacks; upgrade"
        raise RefusalError(Code.BAD_REQUEST, detail)
    if (head.layers, head.width) != (call.layers, document.states.shape[1]):
        detail = f"the head of {name} was fitted to another model's states; train it again"
        raise RefusalError(Code.BAD_REQUEST, detail)
    if name not in call.fields and name not in call.rows:
        detail = f"the call was planned without the field {name}; train the extractor again"
        raise RefusalError(Code.BAD_REQUEST, detail)
