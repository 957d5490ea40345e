"""Finding where a value stands in a document."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from app.extraction.propose.candidates import label_of
from app.extraction.propose.keywords import relevance
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import (
    TextSpan,
    collapse_whitespace,
    fold,
    line_around,
    occurrences,
    on_word_edges,
)
from app.extraction.values.document import Candidate, TypedText
from app.reading.result import Reading
from ledger.format.fields import Evidence, Field

MAX_EVIDENCE = 8
# Enough to choose among, and it keeps a value that stands on every line of a huge text quick.
MAX_RANKED = 500


def find_quote(
    document: TypedText,
    spec: FieldSpec,
    written: str,
    within: Sequence[TextSpan],
    *,
    cells: bool = False,
) -> list[Candidate]:
    """What a quote refers to, in the document's order. A typed one may follow its label."""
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
    """Where a value stands, however the document spells it."""
    if not spec.typed:
        spans = occurrences(document.text, value, [document.whole])
        whole = [span for span in spans if on_word_edges(document.text, span)]
        return [Candidate(span, (value,)) for span in whole or _loosely(document.text, value)]
    every = document.candidates(spec.type, document.whole, cells=cells)
    return [one for one in every if any(equal(spec, value, other) for other in one.values)]


def equal(spec: FieldSpec, first: str, second: str) -> bool:
    if spec.type in ("money", "number", "integer"):
        return Decimal(first) == Decimal(second)
    return first == second


def likeliest_first(text: str, spec: FieldSpec, found: Sequence[Candidate]) -> list[Candidate]:
    """By how well the words before each match the field. Of equal amounts, the last is final."""

    def rank(one: Candidate) -> tuple[bool, float, int]:
        label = label_of(text, one.span) if spec.typed else line_around(text, one.span, 80)
        position = -one.span.start if spec.type == "money" else one.span.start
        matches = relevance(spec, text[label.start : one.span.start])
        return one.doubtful, -matches, position

    if len(found) > MAX_RANKED:
        found = [*found[: MAX_RANKED // 2], *found[-MAX_RANKED // 2 :]]
    return sorted(found, key=rank)


def cite(reading: Reading, spans: Sequence[TextSpan]) -> Field:
    """A found field that quotes the first span. Spans that are spelled otherwise are dropped."""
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


def _loosely(text: str, value: str) -> list[TextSpan]:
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
