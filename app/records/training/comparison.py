"""Decides where a head is better than generation, from answers on the same reviewed documents."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from app.extraction.conclude.corrections import same_value
from app.extraction.evidence.fields import rows_of
from app.extraction.heads.calls import item_spec
from app.extraction.heads.candidates.words import key_of
from app.extraction.heads.fields import fields_of
from app.extraction.heads.fitting import FittedHead, HeldOutAnswer
from app.extraction.heads.scoring import HeadOutput
from app.extraction.heads.targets import reviewed_values
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.reading.result import Reading
from app.records.training.reviews import Review
from app.state.learning.heads import MIN_COMPARED, HeadFigures
from ledger.format.contents import unpack
from ledger.format.fields import Field

# However well the reviews speak of agreement, it lifts no answer from below even odds past 0.9.
MAX_AGREEMENT = 9.0


class _Pair(NamedTuple):
    head: HeldOutAnswer
    generated: Field
    is_generated_right: bool


def compare(spec: FieldSpec, fitted: FittedHead, reviews: Mapping[str, Review]) -> HeadFigures:
    """A head must be right more often, or as often with confidences that fit the facts better."""
    pairs = _pairs(spec, fitted, reviews)
    head = _merit((pair.head.right, pair.head.confidence) for pair in pairs)
    generation = _merit((pair.is_generated_right, pair.generated.confidence) for pair in pairs)
    return HeadFigures(
        field=spec.name,
        documents=len(fitted.document_ids),
        right=sum(answer.right for answer in fitted.answers),
        compared=len(pairs),
        head_right=head[0],
        generation_right=generation[0],
        used=len(pairs) >= MIN_COMPARED and head[0] > 0 and head > generation,
    )


def worth_of_agreement(
    extractor: Extractor, fitted: Mapping[str, FittedHead], reviews: Mapping[str, Review]
) -> float:
    """How much likelier generation is to agree with a doubted answer if that is right."""
    agreed: dict[bool, list[bool]] = {True: [], False: []}
    for spec in extractor.only(fitted).fields:
        # Rows that a head doubts go to a person, so nothing can agree with them.
        for answer, generated, _ in () if spec.fields else _pairs(spec, fitted[spec.name], reviews):
            if answer.confidence < extractor.review_below:
                review = reviews[answer.document_id]
                reading = unpack(review.reading, Reading)
                output = HeadOutput(fields={spec.name: answer.scores})
                own = fields_of(extractor, reading, review.locale, output)[spec.name]
                agreed[answer.right].append(same_value(own, generated))
    # Each share is taken at its least favourable after one more case, so few cases claim little.
    if_right = sum(agreed[True]) / (len(agreed[True]) + 1)
    if_wrong = (sum(agreed[False]) + 1) / (len(agreed[False]) + 1)
    return round(min(max(if_right / if_wrong, 1.0), MAX_AGREEMENT), 2)


def _pairs(spec: FieldSpec, fitted: FittedHead, reviews: Mapping[str, Review]) -> list[_Pair]:
    pairs = []
    for answer in fitted.answers:
        review = reviews[answer.document_id]
        if generated := review.generated.get(spec.name):
            is_right = _is_right(spec, generated, review.labels[spec.name])
            pairs.append(_Pair(answer, generated, is_right))
    return pairs


def _is_right(spec: FieldSpec, answer: Field, label: Field) -> bool:
    """Ignores what a head's judge does: a text's case and punctuation, and a list's order."""
    if spec.fields:
        given_rows, wanted_rows = rows_of(spec, answer), rows_of(spec, label)
        return len(given_rows) == len(wanted_rows) and all(
            _is_right(column, a[column.name], b[column.name])
            for a, b in zip(given_rows, wanted_rows, strict=True)
            for column in spec.fields
            if column.name in a and column.name in b
        )
    is_text = item_spec(spec).type == "text"

    def same(a: Field, b: Field) -> bool:
        if is_text and isinstance(a.value, str) and isinstance(b.value, str):
            return key_of(a.value) == key_of(b.value)
        return same_value(a, b)

    given, wanted = reviewed_values(answer), reviewed_values(label)
    return all(any(same(a, b) for b in wanted) for a in given) and all(
        any(same(a, b) for a in given) for b in wanted
    )


def _merit(answers: Iterable[tuple[bool, float | None]]) -> tuple[int, int]:
    """How many are right, and the negated Brier score in millionths, which sums in any order."""
    known = [(right, 0.5 if confidence is None else confidence) for right, confidence in answers]
    errors = (round(1e6 * (right - chance) * (right - chance)) for right, chance in known)
    return sum(right for right, _ in known), -sum(errors)
