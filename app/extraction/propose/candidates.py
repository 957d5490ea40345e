"""Selects a field's candidates, applying the hints `labels`, `exclude`, `looks_like`, `final`."""

import re
from collections.abc import Sequence
from decimal import Decimal

from pydantic import JsonValue

from app.extraction.propose.keywords import find_phrase, relevance, remove_phrases
from app.extraction.propose.letterheads import find_addresses, find_businesses, mask_place_names
from app.extraction.propose.names import find_names
from app.extraction.spec.extractor import MAX_LENGTH, FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, line_around, lines
from app.extraction.text.tables import column_heading
from app.extraction.values.typed_text import Candidate, TypedText

LABEL_CHARACTERS = 60
LABEL_WORDS = 6
LEAD_CHARACTERS = 14
CASH_ROUNDING = Decimal("0.05")


def candidates_of(
    document: TypedText, spec: FieldSpec, spans: Sequence[TextSpan], *, cells: bool = False
) -> list[Candidate]:
    """A typed field's candidates. Weak ones stay if all are weak, or if their context fits."""
    found = [one for span in spans for one in document.candidates(spec.type, span, cells=cells)]
    text = document.tabbed
    if not all(one.weak for one in found):
        found = [one for one in found if not one.weak or _fits_context(text, spec, one.span)]
    wanted = [not spec.exclude or not _is_excluded(text, spec, one.span) for one in found]
    kept = [one for one, ok in zip(found, wanted, strict=True) if ok]
    adjustments = _adjustments(found, wanted) if spec.final else []
    labelled = {one.span for one in found if spec.labels and _has_label(text, spec, one.span)}
    reduced = _after_deductions(found, labelled) if spec.final else set()
    dropped = _superseded(kept, adjustments, labelled) - reduced
    kept = [one for one in kept if one.span not in dropped]
    labelled |= reduced
    # A rounded total often has no label of its own, and is known by what it rounds.
    labelled |= {after.span for before, _, after in adjustments if before.span in labelled}
    return [one for one in kept if one.span in labelled] or kept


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


def label_of(text: str, value: TextSpan) -> TextSpan:
    """The words before a value on its line, or the line above if it stands alone."""
    start = line_around(text, value).start
    if start and not re.search(r"[^\W\d_]{3}|[^\x00-\u2fff]", text[start : value.start]):
        above = line_around(text, TextSpan(start - 1, start - 1))
        if not re.search(r"\d", above.of(text)) and value.start - above.start <= LABEL_CHARACTERS:
            start = above.start
    if value.start - start > LABEL_CHARACTERS:
        words = re.compile(r"(?<=\s)\S+").finditer(
            text, value.start - LABEL_CHARACTERS, value.start
        )
        start = min([word.start() for word in words][-LABEL_WORDS:], default=value.start)
    return TextSpan(start, value.start)


def _has_label(text: str, spec: FieldSpec, value: TextSpan) -> bool:
    label = column_heading(text, value) or label_of(text, value).of(text)
    return find_phrase(spec.labels, label) is not None


def _is_excluded(text: str, spec: FieldSpec, value: TextSpan) -> bool:
    # Of two labelled amounts on a line, each has its own label.
    around = re.split(r"\d[.,]\d\d +(?=[^\W\d]{4})", label_of(text, value).of(text))[-1]
    own = re.split(r"\d\s", around)[-1]
    around = column_heading(text, value) or (
        own if find_phrase(spec.labels, own) is not None else around
    )
    # A label such as "after discount" overrides an excluded word within it.
    overriding = (
        one for one in spec.labels if " " in one and find_phrase(spec.exclude, one) is not None
    )
    around = remove_phrases(tuple(overriding), around)
    if spec.type == "duration":  # What a duration is for comes after it: "30 days' notice".
        around += re.split(r"[.;,]", text[value.end : value.end + LABEL_CHARACTERS])[0]
    return find_phrase(spec.exclude, around) is not None


def _fits_context(text: str, spec: FieldSpec, value: TextSpan) -> bool:
    before = re.findall(r"[^\W\d_]+", label_of(text, value).of(text))
    rest = text[value.end : line_around(text, value).end]
    if before and relevance(spec, before[-1]):
        return not re.match(r"\s+\d+[.,]\d", rest)
    return (
        spec.type == "money"
        and not rest.strip()
        and bool(re.fullmatch(r"\s[1-9]\d{2,6}", text[value.start - 1 : value.end]))
    )


def _superseded(
    found: Sequence[Candidate], adjustments: Sequence[Sequence[Candidate]], labelled: set[TextSpan]
) -> set[TextSpan]:
    """The spans that cannot be final: each adjustment, and each amount that was adjusted."""
    dropped = {change.span for _, change, _ in adjustments}
    for triple in adjustments:
        # Three prices can add up by chance. That says nothing against a total equal to the first.
        spared = labelled if labelled.isdisjoint(one.span for one in triple) else set()
        dropped |= {one.span for one in found if one.values == triple[0].values} - spared
    return dropped


def _after_deductions(found: Sequence[Candidate], labelled: set[TextSpan]) -> set[TextSpan]:
    """The amounts left after deductions from a labelled amount. Any may be the total."""
    amounts = [one for one in found if len(one.values) == 1 and not one.weak]
    left = set()
    for triple in zip(amounts, amounts[1:], amounts[2:], strict=False):
        before, change, after = (Decimal(one.values[0]) for one in triple)
        deducted = change <= -CASH_ROUNDING and 0 < after == before + change
        if deducted and (triple[0].span in labelled or triple[0].span in left):
            left.add(triple[2].span)
    return left


def _adjustments(found: Sequence[Candidate], wanted: Sequence[bool]) -> list[Sequence[Candidate]]:
    """Triples of consecutive amounts (before, change, after), such as subtotal, tax, total."""
    allowed = {one.span for one, ok in zip(found, wanted, strict=True) if ok}
    amounts = [one for one in found if len(one.values) == 1 and not one.weak]
    adjustments: list[Sequence[Candidate]] = []
    for triple in zip(amounts, amounts[1:], amounts[2:], strict=False):
        before, change, after = (Decimal(one.values[0]) for one in triple)
        # Tills often print a rounding without its sign.
        rounded = 0 < abs(change) == abs(after - before) < CASH_ROUNDING
        # A deduction is left alone: a payment on account does not change a bill's total.
        adds_up = rounded or (0 < change < before and before + change == after)
        if adds_up and allowed >= {triple[1].span, triple[2].span}:
            adjustments.append(triple)
    return adjustments
