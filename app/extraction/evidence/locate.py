"""Finds the occurrences of a quote or a value in a document, and cites them as evidence."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from app.extraction.propose.keywords import relevance
from app.extraction.propose.labels import label_of
from app.extraction.spec.extractor import NUMERIC_TYPES, FieldSpec
from app.extraction.text.spans import (
    TextSpan,
    collapse_whitespace,
    fold,
    line_around,
    occurrences,
    on_word_edges,
)
from app.extraction.values.typed_text import Candidate, TypedText
from app.reading.result import Reading
from ledger.format.fields import Evidence, Field

MAX_EVIDENCE = 8
# Bounds the cost of ranking a value that occurs on every line of a huge text.
MAX_RANKED = 500


def find_quote(
    document: TypedText,
    spec: FieldSpec,
    written: str,
    within: Sequence[TextSpan],
    *,
    cells: bool = False,
) -> list[Candidate]:
    """The occurrences of a quote, in document order. A typed quote may include its label."""
    text = document.text
    if not spec.typed:
        return [
            Candidate(at, (collapse_whitespace(written),))
            for at in occurrences(text, written, within)
        ]
    written = collapse_whitespace(written)
    found: dict[int, Candidate] = {}
    for span in within:
        for one in document.candidates(spec.type, span, cells=cells):
            quote = collapse_whitespace(one.span.of(text))
            if quote == written or (
                written.endswith(quote)
                and collapse_whitespace(text[span.start : one.span.end]).endswith(written)
            ):
                found.setdefault(one.span.end, one)
    exact = [one for one in found.values() if collapse_whitespace(one.span.of(text)) == written]
    return exact or list(found.values())


def find_value(
    document: TypedText, spec: FieldSpec, value: str, *, cells: bool = False
) -> list[Candidate]:
    """The occurrences of a normalised value, however the document formats it."""
    if not spec.typed:
        spans = occurrences(document.text, value, [document.whole])
        whole = [span for span in spans if on_word_edges(document.text, span)]
        return [Candidate(span, (value,)) for span in whole or _fuzzy_find(document.text, value)]
    found = document.candidates(spec.type, document.whole, cells=cells)
    return [one for one in found if any(values_equal(spec, value, other) for other in one.values)]


def values_equal(spec: FieldSpec, first: str, second: str) -> bool:
    if spec.type in NUMERIC_TYPES:
        return Decimal(first) == Decimal(second)
    if spec.type == "identifier":
        return "".join(first.split()) == "".join(second.split())
    return first == second


def rank_occurrences(text: str, spec: FieldSpec, found: Sequence[Candidate]) -> list[Candidate]:
    """Best first, by how well the preceding words match the field. Amounts tie to the last."""

    def rank(one: Candidate) -> tuple[bool, float, int]:
        label = label_of(text, one.span) if spec.typed else line_around(text, one.span, 80)
        position = -one.span.start if spec.type == "money" else one.span.start
        matches = relevance(spec, text[label.start : one.span.start])
        return one.weak, -matches, position

    if len(found) > MAX_RANKED:
        found = [*found[: MAX_RANKED // 2], *found[-MAX_RANKED // 2 :]]
    return sorted(found, key=rank)


def cite(reading: Reading, spans: Sequence[TextSpan]) -> Field:
    """A field that quotes the first span. Spans with the same text are further evidence."""
    quote = spans[0].of(reading.text)
    same = [span for span in dict.fromkeys(spans) if span.of(reading.text) == quote]
    evidence = tuple(
        Evidence(start=start, end=end, page=reading.page_at(start), boxes=reading.boxes(start, end))
        for start, end in same[:MAX_EVIDENCE]
    )
    return Field(status="found", quote=quote, evidence=evidence)


def currency_of(document: TypedText, spec: FieldSpec, candidate: Candidate) -> str | None:
    codes = document.currency(candidate.sign) if spec.type == "money" else ()
    return codes[0] if len(codes) == 1 else None


def _fuzzy_find(text: str, value: str) -> list[TextSpan]:
    """Occurrences that differ in case, spacing, punctuation or the composition of accents."""
    if not fold(value) or len(value) > 1000:
        return []
    for form in ("NFC", "NFD"):
        letters = [one for one in unicodedata.normalize(form, value) if fold(one)]
        pattern = r"[\W_]{0,6}".join(map(re.escape, letters))
        if value[-1] in ".)":
            pattern += re.escape(value[-1]) + "?"
        spans = [TextSpan(*match.span()) for match in re.finditer(pattern, text, re.IGNORECASE)]
        if spans := [span for span in spans if on_word_edges(text, span)]:
            return spans
    return []
