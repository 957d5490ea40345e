"""Finds the lowest confidence threshold that keeps an error rate, by Learn then Test.

Each threshold of a fixed list is a hypothesis to be tested (Angelopoulos et al., arXiv 2110.01052).
The chance that any threshold passes while its error is too high is at most 1 - `CONFIDENCE`.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from app.extraction.calibrate.bounds import CONFIDENCE, Sample, Tally, documents_to_bound, p_value
from app.extraction.spec.extractor import Extractor
from ledger.format.value import Value

# Increment on any change that could give another threshold for the same answers.
METHOD = 1
# The confidence of an answer that needs review at any threshold, as an ambiguous one does.
HELD = -1.0

THRESHOLDS = (
    *(0.9999, 0.9995, 0.999, 0.998, 0.995),
    *(percent / 100 for percent in (*range(99, 90, -1), *range(90, 70, -2), *range(70, -1, -5))),
)
# Testing starts afresh at each of these, with this share of the allowed chance of a mistake, and
# a threshold that passes hands its share down. A single start would fail whenever it accepted too
# few values to prove anything, and confidences spread differently for each model and head.
STARTS = {0.9999: 0.05, 0.99: 0.2, 0.9: 0.5, 0.7: 0.25}


class Answer(NamedTuple):
    """A field's answer, made without the help of its own document's review."""

    confidence: float
    right: bool


class ReviewedAnswers(NamedTuple):
    """The answers on one reviewed document, by field."""

    answers: Mapping[str, Answer]
    weight: float = 1.0


class Bound(Value):
    """The threshold for fields that share a `max_error`."""

    fields: tuple[str, ...]
    max_error: float
    threshold: float | None
    """None if the reviews support no threshold. Every value then needs review."""
    documents: int
    values: int
    accepted: int
    wrong: int
    """The reviewed values, those that the threshold accepts, and the wrong ones among those."""
    reviews_needed: int | None
    """About how many more documents must be reviewed. None if too many values are wrong."""
    unanswered: int = 0
    """The reviewed documents that do not count, since this version and model never read them."""


class Calibration(Value):
    method: int = METHOD
    confidence: float = CONFIDENCE
    bounds: tuple[Bound, ...]


def find_thresholds(
    extractor: Extractor, documents: Sequence[ReviewedAnswers], unanswered: int = 0
) -> Calibration:
    counted = [each for each in documents if each.weight > 0]
    groups = _groups(extractor, counted)
    return Calibration(
        bounds=tuple(_bound(extractor, *group, counted, unanswered) for group in groups)
    )


def _groups(
    extractor: Extractor, documents: Sequence[ReviewedAnswers]
) -> Iterator[tuple[tuple[str, ...], float]]:
    """A field with its own `max_error` stands alone, and the rest share the extractor's."""
    if extractor.max_error is not None:
        shared = [spec.name for spec in extractor.fields if spec.max_error is None]
        reviews = Counter(name for each in documents for name in each.answers)
        # A field that reviews mostly leave out must not be accepted on the others' evidence.
        seldom = tuple(name for name in shared if 2 * reviews[name] < len(documents))
        usual = tuple(name for name in shared if name not in seldom)
        yield from ((names, extractor.max_error) for names in (usual, seldom) if names)
    for spec in extractor.fields:
        if spec.max_error is not None:
            yield (spec.name,), spec.max_error


def _bound(
    extractor: Extractor,
    names: tuple[str, ...],
    max_error: float,
    documents: Sequence[ReviewedAnswers],
    unanswered: int,
) -> Bound:
    documents = [each for each in documents if each.answers.keys() & names]
    samples = _samples(documents, {n: extractor.field(n).review_below or 0.0 for n in names})
    threshold = _lowest_passing(samples, len(names), max_error)
    tallies = [] if threshold is None else list(samples[threshold].elements())
    return Bound(
        fields=names,
        max_error=max_error,
        threshold=threshold,
        documents=len(documents),
        values=sum(len(each.answers.keys() & names) for each in documents),
        accepted=sum(tally.accepted for tally in tallies),
        wrong=sum(tally.wrong for tally in tallies),
        reviews_needed=_reviews_needed(samples, len(names), max_error) if threshold is None else 0,
        unanswered=unanswered,
    )


def _samples(
    documents: Sequence[ReviewedAnswers], floors: Mapping[str, float]
) -> dict[float, Counter[Tally]]:
    """What each threshold would have accepted. A field's floor holds at any threshold."""
    samples = {threshold: Counter[Tally]() for threshold in THRESHOLDS}
    for answers, weight in documents:
        eligible = [x for n, x in answers.items() if n in floors and x.confidence >= floors[n]]
        every = sorted(each.confidence for each in eligible)
        wrong = sorted(each.confidence for each in eligible if not each.right)
        for threshold, sample in samples.items():
            num_accepted = len(every) - bisect_left(every, threshold)
            sample[Tally(num_accepted, len(wrong) - bisect_left(wrong, threshold), weight)] += 1
    return samples


def _lowest_passing(samples: Mapping[float, Sample], size: int, max_error: float) -> float | None:
    lowest, level = None, 0.0
    for threshold in THRESHOLDS:
        level += STARTS.get(threshold, 0) * (1 - CONFIDENCE)
        if level and p_value(samples[threshold], size, max_error) <= level:
            lowest = threshold
        else:
            level = 0.0
    return lowest


def _reviews_needed(samples: Mapping[float, Sample], size: int, max_error: float) -> int | None:
    levels = {start: share * (1 - CONFIDENCE) for start, share in STARTS.items()}
    needs = (documents_to_bound(samples[at], size, max_error, levels[at]) for at in levels)
    if possible := [need for need in needs if need is not None]:
        return min(possible)
    # A few bad documents do not yet show that the bound is out of reach.
    seen = int(sum(samples[0].values()))
    fewest = documents_to_bound({}, size, max_error, max(levels.values()))
    return fewest - seen if fewest and fewest > seen else None


def describe(bound: Bound) -> str:
    """One sentence on what the threshold is, or on what it still needs."""
    goal = f"max_error {bound.max_error:g}"
    if bound.threshold is not None:
        return (
            f"{goal} holds from confidence {bound.threshold:g}, which accepts {bound.accepted:,} "
            f"of {bound.values:,} reviewed values, {bound.wrong:,} of them wrong"
        )
    if bound.unanswered:
        return (
            f"{goal} is not shown by the {bound.documents:,} reviewed documents that count so far; "
            f"{bound.unanswered:,} more will count once this version and model have answered them, "
            "which the command `onrecord train` sees to"
        )
    if bound.reviews_needed is None:
        return (
            f"{goal} is out of reach: on {bound.documents:,} reviewed documents, too many values "
            "are wrong at every threshold; improve the extractor or raise max_error"
        )
    return (
        f"{goal} needs about {bound.reviews_needed:,} more approved "
        f"document{'' if bound.reviews_needed == 1 else 's'}, after the {bound.documents:,} "
        "that count so far"
    )
