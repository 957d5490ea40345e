"""Builds few-shot examples: an excerpt of a document with known values, and its answer."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from app.extraction.choose.grammar import chunks
from app.extraction.evidence.fields import make_field, quoting_maker, rows_of
from app.extraction.evidence.locate import find_quote, find_value, rank_occurrences
from app.extraction.propose.candidates import quote_forms
from app.extraction.propose.labels import label_of
from app.extraction.propose.passages import PASSAGE_CHARACTERS, retrieve, split
from app.extraction.propose.rank.ranking import rank_candidates
from app.extraction.spec.extractor import MAX_ITEMS, MAX_LENGTH, Example, Extractor, FieldSpec
from app.extraction.text.spans import (
    TextSpan,
    collapse_whitespace,
    fold,
    join_spans,
    line_around,
    lines,
    merge,
)
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from ledger.format.fields import Field

# A precedent is prefilled on every call, so only the lines around its values are shown.
LINES_AROUND = 2
SHORT_CHARACTERS = 300
EXAMPLE_CHARACTERS = 600
MAX_CHARACTERS = 3000
# How similar a span must be to a corrected value to stand in for it.
MIN_SIMILARITY = 0.85
# A lead of fewer points is one that the model, having seen the precedent, easily outweighs.
CLEAR_LEAD = 2.0


class FewShotExample(NamedTuple):
    spans: list[TextSpan]
    shown: str
    answers: dict[str, object]


class _UnreachableValueError(Exception):
    """A value is one that the grammar could not have produced."""


def few_shot_examples(
    extractor: Extractor, specs: Sequence[FieldSpec], *, whole: bool
) -> list[FewShotExample]:
    return _few_shot_examples(extractor.model_dump_json(), tuple(specs), whole)


def example_fields(extractor: Extractor, example: Example) -> dict[str, Field]:
    reading = Reading(text=example.text, media_type="text/plain", reader="example")
    make = quoting_maker(reading, TypedText(example.text, extractor.locale))
    return {
        spec.name: make_field(spec, example.fields.get(spec.name), spec.name, make)
        for spec in extractor.fields
    }


def build_example(
    document: TypedText,
    specs: Sequence[FieldSpec],
    fields: Mapping[str, Field],
    excerpt: Sequence[TextSpan] | None = None,
) -> FewShotExample | None:
    """Shows `excerpt` and any value outside it, or by default the lines around each value."""
    text, quoted = document.text, list[TextSpan]()
    try:
        answer = {one.name: _answer(document, one, fields.get(one.name), quoted) for one in specs}
    except _UnreachableValueError:
        return None
    if excerpt is not None:
        shown = merge(text, excerpt)
        missed = [span for span in quoted if not any(one.contains(span) for one in shown)]
        spans = [*excerpt, *(line_around(text, span) for span in missed)]
    else:
        spans = [_surroundings(text, span) for span in quoted]
        # An inferred or absent value has no evidence, so show the most relevant passages.
        for spec in specs:
            if spec.inferred or answer[spec.name] in (None, []):
                spans += retrieve(document, split(text), spec, EXAMPLE_CHARACTERS)
        if len(text) <= SHORT_CHARACTERS:
            spans = [document.whole]
    spans = merge(text, spans)
    if excerpt is None and sum(end - start for start, end in spans) > MAX_CHARACTERS:
        return None
    return FewShotExample(spans, join_spans(text, spans), answer)


def unquotable_field(
    document: TypedText, specs: Sequence[FieldSpec], fields: Mapping[str, Field]
) -> str | None:
    """The first field whose value keeps a document from being an example."""
    for spec in specs:
        try:
            _answer(document, spec, fields.get(spec.name), [])
        except _UnreachableValueError:
            return spec.name
    return None


def rules_miss(document: TypedText, extractor: Extractor, spec: FieldSpec, field: Field) -> bool:
    """Whether the rules rank some other candidate clearly above a value that a person verified."""
    if spec.type == "list" or spec.inferred:
        return False
    text, quoted, near = document.text, [], TextSpan(0, 0)
    if field.status != "not_found":
        near = _quote_span(document, spec, field, cell=False)
        quoted = find_quote(document, spec, near.of(text), [near])
    around = TextSpan(
        max(0, near.start - MAX_CHARACTERS), min(len(text), near.end + MAX_CHARACTERS)
    )
    ranked = rank_candidates(document, spec, [around], siblings=extractor.fields, quoted=quoted)
    verified = fold(near.of(text))
    return not any(
        (fold(one.candidate.span.of(text)) if one.candidate else "") == verified
        for one in ranked
        if one.points > ranked[0].points - CLEAR_LEAD
    )


@lru_cache(maxsize=256)
def _few_shot_examples(
    definition: str, specs: tuple[FieldSpec, ...], whole: bool
) -> list[FewShotExample]:
    extractor = Extractor.model_validate_json(definition)
    known = [
        (TypedText(example.text, extractor.locale), example_fields(extractor, example))
        for example in extractor.examples
    ]
    examples = []
    for document, fields in known:
        spans = [document.whole]
        if not whole and len(document.text) > EXAMPLE_CHARACTERS:
            passages = split(document.text)
            spans = list(retrieve(document, passages, specs[0], PASSAGE_CHARACTERS))
        examples.append(build_example(document, specs, fields, spans))
    # A small model that has never seen a null never writes one.
    never_absent = [
        spec.name
        for spec in specs
        if not spec.required and known and all(fields[spec.name].evidence for _, fields in known)
    ]
    if never_absent:
        examples.append(_with_nulls(*known[0], specs, never_absent))
    return [one for one in examples if one]


def _with_nulls(
    document: TypedText, fields: Mapping[str, Field], specs: Sequence[FieldSpec], names: list[str]
) -> FewShotExample | None:
    """The same example with the named fields null and their lines removed."""
    text = document.text
    removed = [TextSpan(at.start, at.end) for name in names for at in fields[name].evidence]
    kept = [line for line in lines(text, document.whole) if not any(map(line.overlaps, removed))]
    found = build_example(
        document, specs, {**fields, **dict.fromkeys(names, Field(status="not_found"))}, kept
    )
    if found is None or any(span.overlaps(value) for span in found.spans for value in removed):
        return None
    return found._replace(shown="\n".join(join_spans(text, [span]) for span in found.spans))


def _answer(
    document: TypedText, spec: FieldSpec, field: Field | None, quoted: list[TextSpan]
) -> object:
    if field is None or spec.type != "list":
        return _value(document, spec, field, quoted, cell=False)
    if field.status not in ("found", "not_found") or not isinstance(field.value or [], list):
        raise _UnreachableValueError
    rows = rows_of(spec, field)
    items = [
        {
            one.name: _value(document, one, row.get(one.name), quoted, cell=True)
            for one in spec.columns
        }
        for row in rows[: spec.max_items or (None if spec.is_windowed_list else MAX_ITEMS)]
    ]
    return [item[spec.name] for item in items] if spec.of else items


def _value(
    document: TypedText, spec: FieldSpec, field: Field | None, quoted: list[TextSpan], *, cell: bool
) -> str | bool | None:
    if field is None or field.status == "unread" or isinstance(field.value, list):
        raise _UnreachableValueError
    if field.status == "not_found":
        return None
    if spec.inferred:
        allowed = (True, False) if spec.type == "boolean" else spec.choices
        if field.value in allowed:
            return field.value
        if not allowed and isinstance(field.value, str):
            return collapse_whitespace(field.value)[: spec.max_length or MAX_LENGTH]
        raise _UnreachableValueError
    span = _quote_span(document, spec, field, cell)
    if spec.label and not cell:
        quoted.append(TextSpan(label_of(document.text, span).start, span.end))
        return quote_forms(document.text, spec, span, [document.whole])[0]
    quoted.append(span)
    return collapse_whitespace(span.of(document.text))


def _quote_span(document: TypedText, spec: FieldSpec, field: Field, cell: bool) -> TextSpan:
    """The span that the grammar would have the model quote for a value."""
    text = document.text
    spans = [TextSpan(at.start, at.end) for at in field.evidence]
    if not spans and isinstance(field.value, str) and not spec.typed:
        found = rank_occurrences(text, spec, find_value(document, spec, field.value))
        spans = [one.span for one in found]
    for span in spans:
        line = line_around(text, span)
        if spec.typed:
            near = document.candidates(spec.type, line, cells=cell)
            if any(one.span == span for one in near):
                return span
        elif nearest := _nearest_run(text, spec, line, collapse_whitespace(span.of(text))):
            return nearest
    if spec.typed or not isinstance(field.value, str):
        raise _UnreachableValueError
    # A value that corrects an OCR error matches the text only approximately.
    sample = text[:20_000]
    match = SequenceMatcher(None, sample.lower(), field.value.lower()[:MAX_LENGTH], autojunk=False)
    start, offset, _ = match.find_longest_match()
    around = TextSpan(
        max(0, start - offset - 10), min(len(text), start - offset + len(field.value) + 10)
    )
    if nearest := _nearest_run(text, spec, line_around(text, around), field.value):
        return nearest
    raise _UnreachableValueError


def _nearest_run(text: str, spec: FieldSpec, within: TextSpan, value: str) -> TextSpan | None:
    """The run of grammar chunks most similar to a value, if any is similar enough."""
    parts = [piece for piece in chunks(text, within, spec.extent) if piece != " "]
    spans, position = [], within.start
    for piece in parts:
        start = text.find(piece.split(" ")[0], position)
        for word in piece.split(" "):
            position = text.find(word, position) + len(word)
        spans.append(TextSpan(start, position))
    wanted, folded = fold(value), [fold(piece) for piece in parts]
    ends = [0, *accumulate(map(len, folded))]
    whole = "".join(folded)
    runs = [
        (whole[ends[first] : ends[last + 1]], TextSpan(spans[first].start, spans[last].end))
        for first in range(len(parts))
        if parts[first][0] not in ",:;)]"
        for last in range(first, len(parts))
        if parts[last][-1] not in ",:;(["
        and abs(ends[last + 1] - ends[first] - len(wanted)) <= len(wanted) // 6
    ]
    same = [span for run, span in runs if run == wanted]
    if not same and runs:
        similarity, span = max(
            (SequenceMatcher(None, run, wanted).ratio(), span) for run, span in runs
        )
        same = [span] if similarity >= MIN_SIMILARITY else []
    quotes = {one: collapse_whitespace(one.of(text)) for one in same}
    return max(
        (one for one in same if len(quotes[one]) <= (spec.max_length or MAX_LENGTH)),
        key=lambda one: SequenceMatcher(None, quotes[one], value, autojunk=False).ratio(),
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
