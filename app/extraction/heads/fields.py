"""Turns a head call's stored output into fields. It needs neither the model nor the heads."""

from app.extraction.evidence.locate import cite, currency_of
from app.extraction.heads.calls import item_spec
from app.extraction.heads.scoring import FieldScores, HeadOutput, Scored
from app.extraction.propose.labels import own_label, text_label
from app.extraction.rows.fields import head_field
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace
from app.extraction.values.typed_text import Candidate, TypedText
from app.reading.result import Reading
from ledger.format.fields import Field, ScoredCandidate

NUM_RANKED = 3


def fields_of(
    extractor: Extractor, reading: Reading, locale: str | None, output: HeadOutput
) -> dict[str, Field]:
    """The fields that the output has, not yet checked or flagged for review."""
    document = TypedText(reading.text, locale)
    fields = {}
    for spec in extractor.only(output.fields).fields:
        scores = output.fields[spec.name]
        if not scores.rows:
            read = _list_field if spec.of else _scalar_field
            fields[spec.name] = read(reading, document, spec, scores)
        elif scores.rows.rows is not None:
            fields[spec.name] = head_field(reading, document, spec, scores.rows)
    return fields


def _scalar_field(
    reading: Reading, document: TypedText, spec: FieldSpec, scores: FieldScores
) -> Field:
    ranking = [_ranked(document, spec, one) for one in scores.leading[:NUM_RANKED]]
    ranking[0] = ranking[0].model_copy(update={"model_choice": True})
    field = _value_field(reading, document, spec, scores.leading[0])
    return field.model_copy(update={"ranking": tuple(ranking)})


def _list_field(
    reading: Reading, document: TypedText, spec: FieldSpec, scores: FieldScores
) -> Field:
    items = [_value_field(reading, document, item_spec(spec), one) for one in scores.items]
    return Field(
        status="found" if items else "unread" if reading.unread_pages else "not_found",
        value=items,
        decided_by="model",
        confidence=scores.confidence,
    )


def _value_field(reading: Reading, document: TypedText, spec: FieldSpec, scored: Scored) -> Field:
    if scored.choice is not None:
        field = Field(status="found", value=scored.choice, inferred=True)
    elif not scored.spans:
        field = Field(status="unread" if reading.unread_pages else "not_found")
    else:
        found = _read(document, spec, scored.spans[0])
        meaning: dict[str, object] = {
            "status": "ambiguous" if found.values else "invalid",
            "candidates": found.values,
        }
        if len(found.values) == 1:
            meaning = {"value": found.values[0]}
        meaning["currency"] = currency_of(document, spec, found)
        field = cite(reading, scored.spans).model_copy(update=meaning)
    return field.model_copy(update={"decided_by": "model", "confidence": scored.probability})


def _ranked(document: TypedText, spec: FieldSpec, scored: Scored) -> ScoredCandidate:
    if not scored.spans:
        return ScoredCandidate(value=scored.choice, score=scored.probability)
    values = _read(document, spec, span := scored.spans[0]).values
    label = (own_label if spec.typed else text_label)(document.tabbed, span)
    return ScoredCandidate(
        value=values[0] if len(values) == 1 else collapse_whitespace(span.of(document.text)),
        label=label.rstrip(" :") or None,
        start=span.start,
        end=span.end,
        score=scored.probability,
    )


def _read(document: TypedText, spec: FieldSpec, span: TextSpan) -> Candidate:
    """What a span means to today's parser, which may be newer than the call."""
    if not spec.typed:
        return Candidate(span, (collapse_whitespace(span.of(document.text)),))
    same = (one for one in document.candidates(spec.type, span) if one.span == span)
    return next(same, Candidate(span, ()))
