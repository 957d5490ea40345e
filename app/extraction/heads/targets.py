"""Matches reviewed values to a head's candidates."""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.extraction.heads.calls import EncodedDocument, Proposal, canonical, item_spec
from app.extraction.heads.candidates.listing import FIRST_CLASS, Candidates
from app.extraction.heads.candidates.words import find_words, key_of
from app.extraction.heads.head import Kind, Outline
from app.extraction.heads.linear.arithmetic import Integers
from app.extraction.heads.scoring import FieldScores, Scored
from app.extraction.spec.extractor import NUMERIC_TYPES, FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, fold
from ledger.format.fields import Field

MIN_WORDS, MAX_WORDS = 6, 80
# A text that is not in its document is sought among so many runs that share its words.
NUM_COMPARED, MIN_LIKENESS, LIKENESS_SLACK = 30, 0.7, 0.15


class Label(NamedTuple):
    """One field of one reviewed document."""

    document: EncodedDocument
    values: list[Field]
    """None if it is absent, and at most one unless it is a list."""


def reviewed_values(field: Field) -> list[Field]:
    if isinstance(field.value, list):
        return [item for item in field.value if isinstance(item, Field)]
    return [] if field.status == "not_found" else [field]


def outline_of(spec: FieldSpec, labels: Sequence[Label]) -> Outline:
    item = item_spec(spec)
    values = [one.value for label in labels for one in label.values]
    if item.inferred:
        classes = [one for one in item.choices or (False, True) if one in values]
        return Outline(field=spec.name, kind="class", classes=tuple(classes))
    min_items = min(len(label.values) for label in labels)
    if item.typed:
        kind: Kind = "number" if item.type in NUMERIC_TYPES else "typed"
        return Outline(field=spec.name, kind=kind, is_list=bool(spec.of), min_items=min_items)
    lengths = [len(find_words(text := str(one), TextSpan(0, len(text)))) for one in values]
    before, after = _kept_marks(labels)
    return Outline(
        field=spec.name,
        kind="text",
        is_list=bool(spec.of),
        min_items=min_items,
        max_words=min(MAX_WORDS, max(MIN_WORDS, max(lengths, default=0) * 5 // 4 + 2)),
        marks_before=before,
        marks_after=after,
    )


def find_targets(
    spec: FieldSpec, outline: Outline, label: Label, candidates: Candidates
) -> list[Integers]:
    """For each reviewed value, the candidates that spell it. There may be none."""
    targets = []
    for one in label.values:
        if outline.kind == "class":
            found = np.array([choice == one.value for choice in outline.classes], bool)
            targets.append(np.flatnonzero(found) + candidates.index_of(FIRST_CLASS))
        elif outline.kind == "text":
            same = candidates.keys == np.uint64(key_of(str(one.value)))
            if not same.any():
                same = _near_values(label.document.text, candidates, str(one.value))
            targets.append(np.flatnonzero(same[candidates.spans.values]))
        else:
            proposals = label.document.call.fields[outline.field].proposals
            spelt = [_may_mean(spec, label.document.text, proposal, one) for proposal in proposals]
            targets.append(np.flatnonzero(spelt))
    return targets


def judge(
    spec: FieldSpec, outline: Outline, label: Label, scores: FieldScores
) -> tuple[bool, bool]:
    """Whether an answer is right, and whether it would need review at any threshold."""
    best = [one for one in scores.leading[:1] if one.spans or one.choice is not None]
    answered = [_meanings(outline, label, one) for one in (scores.items if spec.of else best)]
    wanted = {_meaning(spec, outline, one) for one in label.values}
    is_held = any(len(one) != 1 for one in answered) or (spec.required and not answered)
    return set(answered) == wanted, is_held


def _near_values(text: str, candidates: Candidates, value: str) -> NDArray[np.bool_]:
    """Which values are nearly this one. A reviewer mends misreadings and spells names out.

    They are no right answer, but as wrong ones they would teach a head to avoid the right place.
    """
    spans, wanted = candidates.spans, fold(value)
    words = {fold(word.of(value)) for word in find_words(value, TextSpan(0, len(value)))}
    single = np.flatnonzero(spans.lengths == 1)
    starts, ends = spans.starts[single], spans.ends[single]
    is_shared = [fold(text[a:b]) in words for a, b in zip(starts, ends, strict=True)]
    first, after = np.searchsorted(starts, spans.starts), np.searchsorted(starts, spans.ends)
    shared, letters = (
        (running := np.append(0, np.cumsum(sizes)))[after] - running[first]
        for sizes in ((ends - starts) * is_shared, ends - starts)
    )
    likeliest = np.argsort(-shared / (letters + len(wanted)), kind="stable")[:NUM_COMPARED]
    matcher, ratios = SequenceMatcher(b=wanted, autojunk=False), np.zeros(len(candidates.keys))
    for at in likeliest:
        matcher.set_seq1(fold(text[spans.starts[at] : spans.ends[at]]))
        ratios[spans.values[at]] = matcher.ratio()
    return ratios >= max(MIN_LIKENESS, ratios.max(initial=0) - LIKENESS_SLACK)


def _may_mean(spec: FieldSpec, text: str, proposal: Proposal, value: Field) -> bool:
    item = item_spec(spec)
    if not isinstance(value.value, str):
        return collapse_whitespace(text[proposal.start : proposal.end]) == value.quote
    if item.type == "identifier":
        return key_of(value.value) in map(key_of, proposal.values)
    return canonical(item, value.value) in proposal.values


def _meanings(outline: Outline, label: Label, scored: Scored) -> tuple[object, ...]:
    if outline.kind == "class":
        return (scored.choice,)
    if outline.kind == "text":
        return (key_of(scored.spans[0].of(label.document.text)),)
    proposals = label.document.call.fields[outline.field].proposals
    return next(one.values for one in proposals if one[:2] == scored.spans[0])


def _meaning(spec: FieldSpec, outline: Outline, value: Field) -> tuple[object, ...]:
    if outline.kind == "class":
        return (value.value,)
    if outline.kind == "text":
        return (key_of(str(value.value)),)
    written = [value.value] if isinstance(value.value, str) else value.candidates
    return tuple(canonical(item_spec(spec), one) for one in written)


def _kept_marks(labels: Sequence[Label]) -> tuple[str, str]:
    """The marks that most reviewed texts include when they touch its first or its last word."""
    votes = Counter[str](), Counter[str]()
    for label in labels:
        text = label.document.text
        for one in label.values:
            quoted = (TextSpan(at.start, at.end) for at in one.evidence[:1])
            if words := [word for span in quoted for word in find_words(text, span)]:
                edges = text[: words[0].start][-1:], text[words[-1].end :][:1]
                ends = str(one.value)[0], str(one.value)[-1]
                for side, mark, own in zip(votes, edges, ends, strict=True):
                    side[mark] += 1 if own == mark else -1
    before, after = (
        "".join(sorted(m for m, n in side.items() if n > 0 and not m.isalnum() and m not in "()[]"))
        for side in votes
    )
    return before, after
