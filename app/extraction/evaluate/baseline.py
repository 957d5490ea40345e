"""Concludes a document with no model, by taking each field's first candidate."""

import math
from collections.abc import Sequence

from app.extraction.conclude.checking.checks import run_checks
from app.extraction.conclude.checking.computed import compute_fields
from app.extraction.conclude.decision import LEADING_CANDIDATES, score_candidate
from app.extraction.conclude.quotes import absent_field, quoted_field
from app.extraction.conclude.review import flag_for_review
from app.extraction.evidence.fields import Row, list_field
from app.extraction.evidence.stated import stated_fields
from app.extraction.propose import passages
from app.extraction.propose.candidates import candidates_of, lookalikes, quotable_spans
from app.extraction.propose.rank.ranking import rank_candidates
from app.extraction.propose.rows import anchor_column, row_slots
from app.extraction.rows.fields import read_fields
from app.extraction.rows.read import RowReader, is_row_list
from app.extraction.spec.extractor import MAX_ITEMS, Extractor, FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, fold, lines, merge
from app.extraction.values.typed_text import Candidate, TypedText
from app.reading.result import Reading
from ledger.format.fields import Field, Findings

# There is no tokenizer to ask how much of a long document the model would have been shown.
CHARACTERS_PER_TOKEN = 4

_BY_RULE = {"decided_by": "rule"}


def conclude_without_model(extractor: Extractor, reading: Reading, locale: str | None) -> Findings:
    document = TypedText(reading.printed.text, locale)
    fields = stated_fields(extractor, reading)
    reader = RowReader(extractor, reading.printed, document)
    for spec in [one for one in extractor.fields if one.name not in fields]:
        asked, spans = _passages(extractor, document, spec)
        if is_row_list(spec) and not reader.needs_generation(spec):
            fields[spec.name] = read_fields(reader, spec)[0]
        elif spec.type == "list":
            rows = _rows(reading, document, asked, spans)
            fields[spec.name] = list_field(spec, rows, Field(status="found", decided_by="rule"))
        else:
            fields[spec.name] = _scalar(extractor, reading, document, spec, spans)
    fields, reasons = flag_for_review(extractor, reading, fields, [])
    fields, uncomputed = compute_fields(extractor, fields, None)
    checks, failures = run_checks(extractor, fields)
    return Findings(fields=fields, checks=checks, reasons=(*reasons, *uncomputed, *failures))


def _passages(
    extractor: Extractor, document: TypedText, spec: FieldSpec
) -> tuple[FieldSpec, list[TextSpan]]:
    """The field as the model would have been asked for it, and what it would have been shown."""
    text, limits = document.text, extractor.retrieval
    is_long = len(text) > limits.whole_tokens * CHARACTERS_PER_TOKEN
    if not is_long or passages.is_swept(spec, text, is_long):
        return spec, [document.whole]
    characters = limits.passage_tokens * CHARACTERS_PER_TOKEN
    return spec.as_retrieved, merge(text, passages.passages_for(document, spec, characters))


def _scalar(
    extractor: Extractor,
    reading: Reading,
    document: TypedText,
    spec: FieldSpec,
    spans: Sequence[TextSpan],
) -> Field:
    if spec.inferred:
        return _field(reading, document, spec, [])
    # A text that no rule proposes falls to the first line.
    quoted = [] if spec.typed or not spec.required else _leading(document, spec, spans)[:1]
    ranked = rank_candidates(
        document, spec, spans, siblings=extractor.fields, examples=extractor.examples, quoted=quoted
    )
    # With nothing to speak for a candidate, an optional field is absent.
    ranked.sort(key=lambda one: (-one.points, one.candidate is not None))
    weights = [math.exp(one.points - ranked[0].points) for one in ranked]
    ranking = tuple(
        score_candidate(document.text, one, round(weight / sum(weights), 4), False)
        for one, weight in zip(ranked[:LEADING_CANDIDATES], weights, strict=False)
    )
    field = _field(reading, document, spec, [first] if (first := ranked[0].candidate) else [])
    # A first line that no rule speaks for has beaten nothing but "absent".
    is_guess = first in quoted and not ranked[0].rules
    confidence = ranking[0].score if len(ranking) > 1 and not is_guess else None
    return field.model_copy(update={"ranking": ranking, "confidence": confidence})


def _rows(
    reading: Reading, document: TypedText, spec: FieldSpec, spans: Sequence[TextSpan]
) -> list[Row]:
    def row(anchor: TextSpan, block: TextSpan) -> Row:
        places = {one: anchor if one == anchor_column(spec) else block for one in spec.columns}
        return {
            column.name: _field(reading, document, column, _leading(document, column, [place])[:1])
            for column, place in places.items()
        }

    if spec.is_windowed_list:
        return [row(slot.anchor, slot.block) for slot in row_slots(document, spec, spans[0])]
    if not spec.of:
        return []
    (column,) = spec.columns
    distinct = {fold(one.span.of(document.text)): one for one in _leading(document, column, spans)}
    items = list(distinct.values())[: spec.max_items or MAX_ITEMS]
    return [{spec.name: _field(reading, document, column, [item])} for item in items]


def _leading(document: TypedText, spec: FieldSpec, spans: Sequence[TextSpan]) -> list[Candidate]:
    if spec.typed:
        return candidates_of(document, spec, spans)
    text = document.text
    whole_lines = (line for span in quotable_spans(text, spec, spans) for line in lines(text, span))
    found = lookalikes(text, spec, spans) or list(whole_lines)[:1]
    return [Candidate(span, (collapse_whitespace(span.of(text)),)) for span in found]


def _field(
    reading: Reading, document: TypedText, spec: FieldSpec, found: Sequence[Candidate]
) -> Field:
    if spec.type in ("boolean", "choice"):
        first = spec.choices[0] if spec.choices else True
        return Field(status="found", value=first, inferred=True, decided_by="rule")
    field = quoted_field(reading, document, spec, found) if found else absent_field(reading)
    return field.model_copy(update=_BY_RULE)
