"""Extracted fields against labelled ones."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from pydantic import JsonValue

from app.extraction.evidence import given as values
from app.extraction.evidence.locate import equal
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.text.spans import TextSpan, fold
from app.extraction.values.document import TypedText
from app.reading.result import Reading
from ledger.format.fields import Field
from ledger.format.value import Value
from onrecord.errors import RefusalError

Gold = Mapping[str, JsonValue]
Item = tuple[str, Gold, Mapping[str, Field]]
"""A document's id, its labels, and what was extracted: nothing, if the extraction failed."""


class Outcome(Value):
    """One field of one document."""

    id: str
    field: str
    right: bool
    gold: JsonValue
    got: JsonValue
    confidence: float | None
    review: bool
    held: bool
    """Whether it needs review at any threshold, as a missing or ambiguous field does."""
    labelled: int
    extracted: int
    matched: int
    """Counts of values. Each item of a list is one, and an absence is none."""


class Score(Value):
    count: int
    accuracy: float
    precision: float
    recall: float
    f1: float


class Acceptance(Value):
    """What accepting every field with at least this confidence would give."""

    threshold: float
    share_accepted: float
    error_rate: float


class Summary(Value):
    documents: int
    overall: Score
    fields: dict[str, Score]
    accepted: Acceptance
    """The fields that were not flagged for review."""
    curve: tuple[Acceptance, ...]
    wanted_error_rate: float
    recommended: Acceptance | None
    """The lowest threshold that meets the wanted error rate, if any does."""
    worst: tuple[Outcome, ...]
    """The most confident mistakes."""
    seen: Score | None
    unseen: Score | None
    """Documents by whether the label of their first field occurs among the precedents'."""


def summarise(
    extractor: Extractor,
    items: Sequence[Item],
    *,
    locale: str | None = None,
    precedents: Sequence[Gold] = (),
    wanted_error_rate: float = 0.05,
    worst: int = 10,
) -> Summary:
    by_document = [judge(extractor, item, locale) for item in items]
    outcomes = [outcome for document in by_document for outcome in document]
    first = extractor.fields[0].name
    known = {fold(str(gold[first])) for gold in precedents if gold.get(first)}
    split: dict[bool, list[Outcome]] = {True: [], False: []}
    for (_, gold, _), document in zip(items, by_document, strict=True):
        split[fold(str(gold.get(first))) in known] += document
    accepted = [one for one in outcomes if not one.review]
    points = curve(outcomes)
    mistakes = [one for one in outcomes if not one.right]
    return Summary(
        documents=len(items),
        overall=score(outcomes),
        fields={
            name: score(own)
            for name in extractor.field_names
            if (own := [one for one in outcomes if one.field == name])
        },
        accepted=Acceptance(
            threshold=extractor.review_below,
            share_accepted=_share(len(accepted), len(outcomes)),
            error_rate=_share(sum(not one.right for one in accepted), len(accepted)),
        ),
        curve=points,
        wanted_error_rate=wanted_error_rate,
        recommended=threshold_for(points, wanted_error_rate),
        worst=tuple(sorted(mistakes, key=lambda one: (one.review, -(one.confidence or 0)))[:worst]),
        seen=score(split[True]) if precedents and split[True] else None,
        unseen=score(split[False]) if precedents and split[False] else None,
    )


def judge(extractor: Extractor, item: Item, locale: str | None = None) -> list[Outcome]:
    """An outcome for each field that the labels name. A label of null says that it is absent."""
    id, gold, fields = item
    outcomes = []
    for spec in extractor.fields:
        if spec.name in gold:
            field = fields.get(spec.name)
            counts = _counts(spec, gold[spec.name], field, locale)
            outcome = Outcome(
                id=id,
                field=spec.name,
                right=field is not None and len(set(counts)) == 1,
                gold=gold[spec.name],
                got=_plain(field),
                confidence=field.confidence if field else None,
                review=field is None or field.review,
                held=field is None or _held(spec, field, extractor.review_below),
                **counts._asdict(),
            )
            outcomes.append(outcome)
    return outcomes


def matches(spec: FieldSpec, gold: JsonValue, field: Field, locale: str | None = None) -> bool:
    """Text matches without case, spaces and punctuation; other types by value or by quote."""
    if _absent(gold) or not _given(field):
        return _absent(gold) and not _given(field)
    label = f"{Decimal(repr(gold)):f}" if isinstance(gold, float) else str(gold).strip()
    if not spec.typed or spec.type == "identifier":
        return field.value is not None and fold(label) == fold(str(field.value))
    if field.quote and "".join(label.casefold().split()) == "".join(field.quote.casefold().split()):
        return True
    if not isinstance(field.value, str):
        return False
    if label == field.value:
        return True
    alone = TypedText(label, None if isinstance(gold, int | float) else locale)
    found = alone.candidates(spec.type, alone.whole)
    meanings = found[0].values if len(found) == 1 else ()
    meanings = (label,) if isinstance(gold, int | float) and label in meanings else meanings
    return len(meanings) == 1 and equal(spec, meanings[0], field.value)


def score(outcomes: Sequence[Outcome]) -> Score:
    matched = sum(one.matched for one in outcomes)
    extracted = sum(one.extracted for one in outcomes)
    labelled = sum(one.labelled for one in outcomes)
    return Score(
        count=len(outcomes),
        accuracy=_share(sum(one.right for one in outcomes), len(outcomes)),
        precision=_share(matched, extracted),
        recall=_share(matched, labelled),
        f1=_share(2 * matched, extracted + labelled),
    )


def curve(outcomes: Sequence[Outcome]) -> tuple[Acceptance, ...]:
    """A point for each confidence that occurs, from the strictest threshold to the laxest."""

    def confidence(outcome: Outcome) -> float:
        return outcome.confidence or 0.0

    points, accepted, wrong = [], 0, 0
    open_to_it = sorted((one for one in outcomes if not one.held), key=confidence, reverse=True)
    for threshold, group in groupby(open_to_it, confidence):
        for outcome in group:
            accepted, wrong = accepted + 1, wrong + (not outcome.right)
        share, error = _share(accepted, len(outcomes)), _share(wrong, accepted)
        points.append(Acceptance(threshold=threshold, share_accepted=share, error_rate=error))
    return tuple(points)


def threshold_for(points: Sequence[Acceptance], error_rate: float) -> Acceptance | None:
    return next((point for point in reversed(points) if point.error_rate <= error_rate), None)


def labelled_fields(
    extractor: Extractor, reading: Reading, locale: str | None, gold: Gold
) -> dict[str, Field]:
    """Labels as a person's values. One that is not of its type is left out, not refused."""
    printed = values.as_printed(reading, TypedText(reading.text, locale))

    def make(spec: FieldSpec, given: JsonValue, path: str, near: TextSpan | None) -> Field:
        return printed(spec, None if _absent(given) else given, path, near)

    fields = {}
    for spec in extractor.fields:
        if spec.name in gold:
            given = gold[spec.name]
            if spec.fields and isinstance(given, list):
                given = [_own_columns(spec, row) for row in given]
            try:
                fields[spec.name] = values.given_field(spec, given, spec.name, make)
            except RefusalError:
                continue
    return fields


class _Counts(NamedTuple):
    labelled: int
    extracted: int
    matched: int


def _counts(spec: FieldSpec, gold: JsonValue, field: Field | None, locale: str | None) -> _Counts:
    if spec.type != "list":
        given = field is not None and _given(field)
        right = field is not None and given and matches(spec, gold, field, locale)
        return _Counts(int(not _absent(gold)), int(given), int(right))
    labels = gold if isinstance(gold, list) else [] if _absent(gold) else [gold]
    rows = values.rows_of(spec, field)
    left = list(rows)
    for label in labels:
        cells = label if isinstance(label, dict) else {spec.name: label}
        columns = [column for column in spec.columns if column.name in cells]
        for index, row in enumerate(left):
            if columns and all(matches(c, cells[c.name], row[c.name], locale) for c in columns):
                del left[index]
                break
    return _Counts(len(labels), len(rows), len(rows) - len(left))


def _held(spec: FieldSpec, field: Field, threshold: float) -> bool:
    unsure = (field.confidence or 0) < threshold
    fine = field.status == "found" or (field.status == "not_found" and not spec.required)
    return not fine or (field.review and not unsure)


def _own_columns(spec: FieldSpec, row: JsonValue) -> JsonValue:
    return {one.name: row.get(one.name) for one in spec.fields} if isinstance(row, dict) else row


def _absent(gold: JsonValue) -> bool:
    return gold is None or (isinstance(gold, str) and not gold.strip())


def _given(field: Field) -> bool:
    return field.status not in ("not_found", "unread")


def _plain(field: Field | Mapping[str, Field] | None) -> JsonValue:
    if isinstance(field, Mapping):
        return {name: _plain(cell) for name, cell in field.items()}
    if field is None or field.value is None:
        return field.quote if field else None
    if isinstance(field.value, list):
        items: Iterable[Field | Mapping[str, Field]] = field.value
        return [_plain(item) for item in items]
    return field.value


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
