"""Lists the spans that a field may quote, and the forms in which an answer may write them."""

import re
from collections.abc import Sequence

from pydantic import JsonValue

from app.extraction.propose.hints import hint_effects
from app.extraction.propose.keywords import find_phrase
from app.extraction.propose.labels import LABEL_WORDS, label_of
from app.extraction.propose.letterheads import find_addresses, find_businesses, mask_place_names
from app.extraction.propose.names import find_names
from app.extraction.spec.extractor import MAX_LENGTH, FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, lines
from app.extraction.values.typed_text import Candidate, TypedText

LEAD_CHARACTERS = 14


def candidates_of(
    document: TypedText, spec: FieldSpec, spans: Sequence[TextSpan], *, cells: bool = False
) -> list[Candidate]:
    """The typed candidates that the field's hints rank first, in the document's order."""
    found = [one for span in spans for one in document.candidates(spec.type, span, cells=cells)]
    effects = hint_effects(document.tabbed, spec, found)
    kept = [
        (one, bool(own))
        for one, own in zip(found, effects, strict=True)
        if all(effect.points > 0 for effect in own)
    ]
    return [one for one, raised in kept if raised] or [one for one, _ in kept]


def shortlist(document: TypedText, spec: FieldSpec, spans: Sequence[TextSpan]) -> list[TextSpan]:
    """The spans that a scalar field's hints rank first. For a text, none may stand out."""
    if spec.typed:
        return [one.span for one in candidates_of(document, spec, spans)]
    return lookalikes(document.text, spec, spans)


def needs_ordering(document: TypedText, spec: FieldSpec, spans: Sequence[TextSpan]) -> bool:
    """Whether a field's hints put several values first, and so leave the model a second choice."""
    if not spec.has_hints or spec.type == "list":
        return spec.has_hints
    quotes = {span.of(document.text) for span in shortlist(document, spec, spans)}
    return len(quotes) > 1 or not (quotes or spec.typed)


def lookalikes(text: str, spec: FieldSpec, spans: Sequence[TextSpan]) -> list[TextSpan]:
    """The spans that match a text field's `looks_like`. If there are none, any quote will do."""
    if spec.looks_like is None:
        return []
    finders = {"address": find_addresses, "business": find_businesses, "name": find_names}
    found = finders[spec.looks_like](text, quotable_spans(text, spec, spans))
    return [
        one
        for one in found
        if 0 < len(collapse_whitespace(one.of(text))) <= (spec.max_length or MAX_LENGTH)
    ]


def lacks_identifiers(
    document: TypedText, samples: Sequence[JsonValue], spans: Sequence[TextSpan]
) -> bool:
    """Whether every sample of a text field is an identifier (PO-7781) and the spans have none.

    A small model would rather quote anything than write null.
    """

    def codes(within: TypedText, spans: Sequence[TextSpan]) -> list[TextSpan]:
        found = (one for span in spans for one in within.candidates("identifier", span))
        return [one.span for one in found if not one.weak]

    typed = [TypedText(sample, None) for sample in samples if isinstance(sample, str)]
    all_codes = all(codes(one, [one.whole]) == [one.whole] for one in typed)
    return bool(typed) and all_codes and not codes(document, spans)


def quotable_spans(text: str, spec: FieldSpec, spans: Sequence[TextSpan]) -> list[TextSpan]:
    """The spans, with each line cut off at its first excluded word."""
    if not spec.exclude:
        return list(spans)
    kept = []
    for span in spans:
        start = span.start
        for line in lines(text, span):
            content = line.of(text)
            content = mask_place_names(content) if spec.looks_like == "address" else content
            if (cut := find_phrase(spec.exclude, content)) is not None:
                # A word or two before it belong to it, as in "Head office tel".
                kept.append(TextSpan(start, line.start + (cut if cut > LEAD_CHARACTERS else 0)))
                start = line.end
        kept.append(TextSpan(start, span.end))
    return [span for span in kept if collapse_whitespace(span.of(text))]


def quote_forms(
    text: str, spec: FieldSpec, value: TextSpan, spans: Sequence[TextSpan]
) -> list[str]:
    """The forms in which an answer may quote a value: with its full label first, bare last."""
    if not spec.label:
        return [collapse_whitespace(value.of(text))]
    floor = next((span.start for span in spans if span.contains(value)), value.start)
    start = max(floor, label_of(text, value).start)
    starts = [word.start() for word in re.compile(r"\S+").finditer(text, start, value.start)]
    starts = [*starts[:1], *starts[-LABEL_WORDS:], value.start]
    return list(dict.fromkeys(collapse_whitespace(text[first : value.end]) for first in starts))
