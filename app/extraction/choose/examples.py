"""Worked examples: a document with known values, cut down, and the answer that it should get."""

import json
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from app.extraction.choose.grammar import chunks
from app.extraction.evidence import given
from app.extraction.evidence.locate import find_value, likeliest_first
from app.extraction.propose.candidates import label_of, named, offered, quotable, spellings
from app.extraction.propose.passages import PASSAGE_CHARACTERS, retrieve, split
from app.extraction.spec.extractor import MAX_ITEMS, MAX_LENGTH, Example, Extractor, FieldSpec
from app.extraction.text.spans import (
    TextSpan,
    collapse_whitespace,
    fold,
    line_around,
    lines,
    merge,
    show,
)
from app.extraction.values.document import TypedText
from app.reading.result import Reading
from ledger.format.fields import Field

# A precedent is read anew on every call, so only the lines around its values are shown.
LINES_AROUND = 2
SHORT_CHARACTERS = 300
EXAMPLE_CHARACTERS = 600
MOST_CHARACTERS = 3000
# How alike a span and a corrected value must be for the span to stand in for it.
LEAST_LIKENESS = 0.85


class FewShotExample(NamedTuple):
    spans: list[TextSpan]
    shown: str
    answer: str


class _UnteachableError(Exception):
    """A value is one that the grammar could not have produced."""


def example_lessons(
    extractor: Extractor, specs: Sequence[FieldSpec], *, whole: bool
) -> list[FewShotExample]:
    return _example_lessons(extractor.model_dump_json(), tuple(specs), whole)


def example_fields(extractor: Extractor, example: Example) -> dict[str, Field]:
    reading = Reading(text=example.text, media_type="text/plain", reader="example")
    make = given.as_printed(reading, TypedText(example.text, extractor.locale))
    return {
        spec.name: given.given_field(spec, example.fields.get(spec.name), spec.name, make)
        for spec in extractor.fields
    }


def lesson(
    document: TypedText,
    specs: Sequence[FieldSpec],
    fields: Mapping[str, Field],
    also: Sequence[TextSpan] | None = None,
) -> FewShotExample | None:
    """Shows the lines around each value, or else `also` and whatever of the values it misses."""
    text, quoted = document.text, list[TextSpan]()
    try:
        answer = {one.name: _answer(document, one, fields.get(one.name), quoted) for one in specs}
    except _UnteachableError:
        return None
    if also is not None:
        spans = [
            *also,
            *(
                line_around(text, span)
                for span in quoted
                if not any(a.holds(span) for a in merge(text, also))
            ),
        ]
    else:
        spans = [_surroundings(text, span) for span in quoted]
        # A judgement rests on the whole text, and an absence on the place where the value is not.
        for spec in specs:
            if spec.inferred or answer[spec.name] in (None, []):
                spans += retrieve(document, split(text), spec, EXAMPLE_CHARACTERS)
        if len(text) <= SHORT_CHARACTERS:
            spans = [document.whole]
    spans = merge(text, spans)
    if also is None and sum(end - start for start, end in spans) > MOST_CHARACTERS:
        return None
    return FewShotExample(spans, show(text, spans), json.dumps(answer, ensure_ascii=False))


def ruled_out(document: TypedText, spec: FieldSpec, field: Field) -> bool:
    """Whether a field's hints would have kept the model from a value that a person verified."""
    if spec == spec.unnarrowed or spec.type == "list" or spec.inferred or field.status != "found":
        return False
    text, span = document.text, _quotable(document, spec, field, cell=False)
    near = [
        TextSpan(max(0, span.start - MOST_CHARACTERS), min(len(text), span.end + MOST_CHARACTERS))
    ]
    if spec.typed:
        return all(one.span != span for one in offered(document, spec, near))
    if options := named(text, spec, near):
        return all(fold(one.of(text)) != fold(span.of(text)) for one in options)
    return not any(one.holds(span) for one in quotable(text, spec, near))


@lru_cache(maxsize=256)
def _example_lessons(
    definition: str, specs: tuple[FieldSpec, ...], whole: bool
) -> list[FewShotExample]:
    extractor = Extractor.model_validate_json(definition)
    known = [
        (TypedText(example.text, extractor.locale), example_fields(extractor, example))
        for example in extractor.examples
    ]
    lessons = []
    for document, fields in known:
        spans = [document.whole]
        if not whole and len(document.text) > EXAMPLE_CHARACTERS:
            passages = split(document.text)
            spans = list(retrieve(document, passages, specs[0], PASSAGE_CHARACTERS))
        lessons.append(lesson(document, specs, fields, spans))
    # A small model that has never seen a null never writes one.
    always_there = [
        spec.name
        for spec in specs
        if not spec.required and known and all(fields[spec.name].evidence for _, fields in known)
    ]
    if always_there:
        lessons.append(_without(*known[0], specs, always_there))
    return [one for one in lessons if one]


def _without(
    document: TypedText, fields: Mapping[str, Field], specs: Sequence[FieldSpec], names: list[str]
) -> FewShotExample | None:
    """The same example, less the lines that hold some of its values."""
    text = document.text
    gone = [TextSpan(at.start, at.end) for name in names for at in fields[name].evidence]
    kept = [line for line in lines(text, document.whole) if not any(map(line.overlaps, gone))]
    found = lesson(
        document, specs, {**fields, **dict.fromkeys(names, Field(status="not_found"))}, kept
    )
    if found is None or any(span.overlaps(value) for span in found.spans for value in gone):
        return None
    return found._replace(shown="\n".join(show(text, [span]) for span in found.spans))


def _answer(
    document: TypedText, spec: FieldSpec, field: Field | None, quoted: list[TextSpan]
) -> object:
    if field is None or spec.type != "list":
        return _value(document, spec, field, quoted, cell=False)
    if field.status not in ("found", "not_found") or not isinstance(field.value or [], list):
        raise _UnteachableError
    rows = given.rows_of(spec, field)
    items = [
        {
            one.name: _value(document, one, row.get(one.name), quoted, cell=True)
            for one in spec.columns
        }
        for row in rows[: spec.max_items or (None if spec.swept else MAX_ITEMS)]
    ]
    return [item[spec.name] for item in items] if spec.of else items


def _value(
    document: TypedText, spec: FieldSpec, field: Field | None, quoted: list[TextSpan], *, cell: bool
) -> str | bool | None:
    if field is None or field.status == "unread" or isinstance(field.value, list):
        raise _UnteachableError
    if field.status == "not_found":
        return None
    if spec.inferred:
        allowed = (True, False) if spec.type == "boolean" else spec.choices
        if field.value in allowed:
            return field.value
        if not allowed and isinstance(field.value, str):
            return collapse_whitespace(field.value)[: spec.max_length or MAX_LENGTH]
        raise _UnteachableError
    span = _quotable(document, spec, field, cell)
    if spec.label and not cell:
        quoted.append(TextSpan(label_of(document.text, span).start, span.end))
        return spellings(document.text, spec, span, [document.whole])[0]
    quoted.append(span)
    return collapse_whitespace(span.of(document.text))


def _quotable(document: TypedText, spec: FieldSpec, field: Field, cell: bool) -> TextSpan:
    """The span that the grammar would have the model quote for a value."""
    text = document.text
    spans = [TextSpan(at.start, at.end) for at in field.evidence]
    if not spans and isinstance(field.value, str) and not spec.typed:
        found = likeliest_first(text, spec, find_value(document, spec, field.value))
        spans = [one.span for one in found]
    for span in spans:
        if spec.typed:
            line = [line_around(text, span)]
            if any(
                one.span == span for one in offered(document, spec.unnarrowed, line, cells=cell)
            ):
                return span
        elif nearest := _nearest_run(
            text, spec, line_around(text, span), collapse_whitespace(span.of(text))
        ):
            return nearest
    if spec.typed or not isinstance(field.value, str):
        raise _UnteachableError
    # A person who mends a scanner's misreading gives a value that the text holds only nearly.
    sample = text[:20_000]
    match = SequenceMatcher(None, sample.lower(), field.value.lower()[:MAX_LENGTH], autojunk=False)
    start, offset, _ = match.find_longest_match()
    around = TextSpan(
        max(0, start - offset - 10), min(len(text), start - offset + len(field.value) + 10)
    )
    if nearest := _nearest_run(text, spec, line_around(text, around), field.value):
        return nearest
    raise _UnteachableError


def _nearest_run(text: str, spec: FieldSpec, within: TextSpan, value: str) -> TextSpan | None:
    """The run of the grammar's pieces that is most like a value, if any is like enough."""
    pieces = [piece for piece in chunks(text, within, spec.extent) if piece != " "]
    spans, position = [], within.start
    for piece in pieces:
        start = text.find(piece.split(" ")[0], position)
        for word in piece.split(" "):
            position = text.find(word, position) + len(word)
        spans.append(TextSpan(start, position))
    wanted, folded = fold(value), [fold(piece) for piece in pieces]
    ends = [0, *accumulate(map(len, folded))]
    whole = "".join(folded)
    runs = [
        (whole[ends[first] : ends[last + 1]], TextSpan(spans[first].start, spans[last].end))
        for first in range(len(pieces))
        if pieces[first][0] not in ",:;)]"
        for last in range(first, len(pieces))
        if pieces[last][-1] not in ",:;(["
        and abs(ends[last + 1] - ends[first] - len(wanted)) <= len(wanted) // 6
    ]
    same = [span for run, span in runs if run == wanted]
    if not same and runs:
        likeness, span = max(
            (SequenceMatcher(None, run, wanted).ratio(), span) for run, span in runs
        )
        same = [span] if likeness >= LEAST_LIKENESS else []
    fitting = [
        one
        for one in same
        if len(collapse_whitespace(one.of(text))) <= (spec.max_length or MAX_LENGTH)
    ]
    return min(
        fitting,
        key=lambda one: (
            -SequenceMatcher(None, collapse_whitespace(one.of(text)), value, autojunk=False).ratio()
        ),
        default=None,
    )


def _surroundings(text: str, span: TextSpan) -> TextSpan:
    around = line_around(text, span, 150)
    for _ in range(LINES_AROUND):
        wider = TextSpan(max(0, around.start - 1), min(len(text), around.end + 1))
        if (wider := line_around(text, wider, 80)).end - wider.start > span.end - span.start + 300:
            break
        around = wider
    return around
