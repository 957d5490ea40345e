"""Scores extracted fields against labels: accuracy, F1 and the review threshold curve."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import groupby
from typing import NamedTuple

from pydantic import JsonValue

from app.extraction.calibrate.acceptance import highest_threshold
from app.extraction.evidence.fields import make_field, quoting_maker, rows_of
from app.extraction.evidence.locate import values_equal
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.spec.paths import flatten_values
from app.extraction.text.spans import TextSpan, fold
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from ledger.format.fields import Field
from ledger.format.value import Value
from onrecord.errors import RefusalError

Gold = Mapping[str, JsonValue]
LabelledResult = tuple[str, Gold, Mapping[str, Field]]
"""A document's id, its labels, and what was extracted: nothing, if the extraction failed."""


class Outcome(Value):
    """The result for one field of one document."""

    id: str
    field: str
    right: bool
    gold: JsonValue
    got: JsonValue
    confidence: float | None
    review: bool
    held: bool
    """Whether it needs review at any threshold, as a missing or ambiguous field does."""
    highest_threshold: float
    """Otherwise, the highest `review_below` that accepts it."""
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
    """The result of accepting every field with at least this confidence."""

    threshold: float
    share_accepted: float
    error_rate: float


class Summary(Value):
    documents: int
    overall: Score
    fields: dict[str, Score]
    accepted: Acceptance
    """The fields that were not flagged for review."""
    max_error: float | None
    """The extractor's. It decided what was accepted, in place of that threshold."""
    field_thresholds: dict[str, float | None]
    """The fields that had another threshold. None where a field's own `max_error` decided."""
    curve: tuple[Acceptance, ...]
    wanted_error_rate: float
    recommended: Acceptance | None
    """The lowest threshold that meets the wanted error rate, if any does."""
    worst: tuple[Outcome, ...]
    """The most confident mistakes."""
    seen: Score | None
    unseen: Score | None
    """Scores split by whether a precedent has the same label for the first field."""


def summarise(
    extractor: Extractor,
    items: Sequence[LabelledResult],
    *,
    locale: str | None = None,
    precedents: Sequence[Gold] = (),
    wanted_error_rate: float = 0.05,
    worst: int = 10,
) -> Summary:
    by_document = [score_document(extractor, item, locale) for item in items]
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
            for name in (spec.name for spec in extractor.all_fields)
            if (own := [one for one in outcomes if one.field == name])
        },
        accepted=Acceptance(
            threshold=extractor.generation_threshold(),
            share_accepted=_share(len(accepted), len(outcomes)),
            error_rate=_share(sum(not one.right for one in accepted), len(accepted)),
        ),
        max_error=extractor.max_error,
        field_thresholds=_field_thresholds(extractor, items),
        curve=points,
        wanted_error_rate=wanted_error_rate,
        recommended=next((p for p in reversed(points) if p.error_rate <= wanted_error_rate), None),
        worst=tuple(sorted(mistakes, key=lambda one: (one.review, -(one.confidence or 0)))[:worst]),
        seen=score(split[True]) if precedents and split[True] else None,
        unseen=score(split[False]) if precedents and split[False] else None,
    )


def score_document(
    extractor: Extractor, item: LabelledResult, locale: str | None = None
) -> list[Outcome]:
    """An outcome for each field that the labels name. A label of null says that it is absent."""
    id, gold, fields = item
    outcomes = []
    for spec in extractor.all_fields:
        if spec.name in gold:
            field = fields.get(spec.name)
            counts = _counts(spec, gold[spec.name], field, locale)
            outcome = Outcome(
                id=id,
                field=spec.name,
                right=field is not None and len(set(counts)) == 1,
                gold=gold[spec.name],
                got=to_json(field),
                confidence=field.confidence if field else None,
                review=field is None or field.review,
                held=field is None or _always_reviewed(extractor, spec, field),
                highest_threshold=highest_threshold(field) if field else 0,
                **counts._asdict(),
            )
            outcomes.append(outcome)
    return outcomes


def matches(spec: FieldSpec, gold: JsonValue, field: Field, locale: str | None = None) -> bool:
    """Text matches without case, spaces and punctuation; other types by value or by quote."""
    if _is_absent(gold) or not _has_answer(field):
        return _is_absent(gold) and not _has_answer(field)
    label = f"{Decimal(repr(gold)):f}" if isinstance(gold, float) else str(gold).strip()
    if not spec.typed or spec.type == "identifier":
        return field.value is not None and fold(label) == fold(str(field.value))
    if field.quote and "".join(label.casefold().split()) == "".join(field.quote.casefold().split()):
        return True
    if not isinstance(field.value, str):
        return False
    if label == field.value:
        return True
    typed = TypedText(label, None if isinstance(gold, int | float) else locale)
    found = typed.candidates(spec.type, typed.whole)
    values = found[0].values if len(found) == 1 else ()
    values = (label,) if isinstance(gold, int | float) and label in values else values
    return len(values) == 1 and values_equal(spec, values[0], field.value)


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
    """A point for each distinct confidence, from the highest threshold to the lowest."""

    def confidence(outcome: Outcome) -> float:
        return outcome.highest_threshold

    points, accepted, wrong = [], 0, 0
    eligible = sorted((one for one in outcomes if not one.held), key=confidence, reverse=True)
    for threshold, group in groupby(eligible, confidence):
        for outcome in group:
            accepted, wrong = accepted + 1, wrong + (not outcome.right)
        share, error = _share(accepted, len(outcomes)), _share(wrong, accepted)
        points.append(Acceptance(threshold=threshold, share_accepted=share, error_rate=error))
    return tuple(points)


def labelled_fields(
    extractor: Extractor, reading: Reading, locale: str | None, gold: Gold
) -> dict[str, Field]:
    """Converts labels to fields set by a person. A label of the wrong type is skipped."""
    make_quoted = quoting_maker(reading, TypedText(reading.text, locale))

    def make(spec: FieldSpec, given: JsonValue, path: str, near: TextSpan | None) -> Field:
        return make_quoted(spec, None if _is_absent(given) else given, path, near)

    fields = {}
    for spec in extractor.fields:
        if spec.name in gold:
            given = gold[spec.name]
            if spec.fields and isinstance(given, list):
                given = [_own_columns(spec, row) for row in given]
            try:
                fields[spec.name] = make_field(spec, given, spec.name, make)
            except RefusalError:
                continue
    return fields


class _Counts(NamedTuple):
    labelled: int
    extracted: int
    matched: int


def _counts(spec: FieldSpec, gold: JsonValue, field: Field | None, locale: str | None) -> _Counts:
    if spec.type != "list":
        given = field is not None and _has_answer(field)
        right = field is not None and given and matches(spec, gold, field, locale)
        return _Counts(int(not _is_absent(gold)), int(given), int(right))
    labels = gold if isinstance(gold, list) else [] if _is_absent(gold) else [gold]
    rows = rows_of(spec, field)
    left = list(rows)
    for label in labels:
        cells = _flat_row(spec, label) if isinstance(label, dict) else {spec.name: label}
        columns = [column for column in spec.columns if column.name in cells]
        for index, row in enumerate(left):
            if columns and all(matches(c, cells[c.name], row[c.name], locale) for c in columns):
                del left[index]
                break
    return _Counts(len(labels), len(rows), len(rows) - len(left))


def _threshold(extractor: Extractor, spec: FieldSpec, field: Field) -> float:
    if field.is_from_head:
        return extractor.threshold_of(spec)
    return extractor.generation_threshold(spec)


def _field_thresholds(
    extractor: Extractor, items: Sequence[LabelledResult]
) -> dict[str, float | None]:
    used = {
        spec.name: None if spec.max_error else _threshold(extractor, spec, fields[spec.name])
        for _, _, fields in items
        for spec in extractor.fields
        if spec.name in fields
    }
    return {name: at for name, at in used.items() if at != extractor.generation_threshold()}


def _always_reviewed(extractor: Extractor, spec: FieldSpec, field: Field) -> bool:
    if spec.compute:  # It has no confidence of its own for a threshold to test.
        return True
    # Under a `max_error`, the threshold may be anything, or there may be none yet.
    is_bounded = bool(spec.max_error or extractor.max_error)
    unsure = is_bounded or highest_threshold(field) < _threshold(extractor, spec, field)
    fine = field.status == "found" or (field.status == "not_found" and not spec.required)
    return not fine or (field.review and not unsure)


def _own_columns(spec: FieldSpec, row: JsonValue) -> JsonValue:
    if not isinstance(row, dict):
        return row
    cells = _flat_row(spec, row)
    return {one.name: cells.get(one.name) for one in spec.fields}


def _flat_row(spec: FieldSpec, row: Gold) -> Gold:
    return flatten_values([column.name for column in spec.fields], row)


def _is_absent(gold: JsonValue) -> bool:
    return gold is None or (isinstance(gold, str) and not gold.strip())


def _has_answer(field: Field) -> bool:
    return field.status not in ("not_found", "unread")


def to_json(field: Field | Mapping[str, Field] | None) -> JsonValue:
    if isinstance(field, Mapping):
        return {name: to_json(cell) for name, cell in field.items()}
    if field is None or field.value is None:
        return field.quote if field else None
    if isinstance(field.value, list):
        items: Iterable[Field | Mapping[str, Field]] = field.value
        return [to_json(item) for item in items]
    return field.value


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
