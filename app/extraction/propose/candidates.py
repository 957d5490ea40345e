"""What the grammar offers the model for a field: candidates with their labels, or text."""

import re
from collections.abc import Sequence
from decimal import Decimal

from pydantic import JsonValue

from app.extraction.propose.keywords import first_of, relevance, without
from app.extraction.propose.letterheads import find_addresses, find_businesses, without_places
from app.extraction.propose.names import find_names
from app.extraction.spec.extractor import MAX_LENGTH, FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, line_around, lines
from app.extraction.text.tables import heading_of
from app.extraction.values.document import Candidate, TypedText

LABEL_CHARACTERS = 60
LABEL_WORDS = 6
LEAD_CHARACTERS = 14
CASH_ROUNDING = Decimal("0.05")


def offered(
    document: TypedText, spec: FieldSpec, spans: Sequence[TextSpan], *, cells: bool = False
) -> list[Candidate]:
    """Doubtful candidates are offered when there are no others, or when their place suggests it."""
    found = [one for span in spans for one in document.candidates(spec.type, span, cells=cells)]
    text = document.tabbed
    if not all(one.doubtful for one in found):
        found = [one for one in found if not one.doubtful or _suggested(text, spec, one.span)]
    wanted = [not spec.exclude or not _excluded(text, spec, one.span) for one in found]
    kept = [one for one, ok in zip(found, wanted, strict=True) if ok]
    sums = _sums(found, wanted) if spec.final else []
    labelled = {one.span for one in found if spec.labels and _labelled(text, spec, one.span)}
    reduced = _reduced(found, labelled) if spec.final else set()
    passed = _passed_over(kept, sums, labelled) - reduced
    kept = [one for one in kept if one.span not in passed]
    labelled |= reduced
    # A rounded total often has no label of its own, and is known by what it rounds.
    labelled |= {after.span for before, _, after in sums if before.span in labelled}
    return [one for one in kept if one.span in labelled] or kept


def named(text: str, spec: FieldSpec, spans: Sequence[TextSpan]) -> list[TextSpan]:
    """The spans that look as a text field should. If there are none, any quote will do."""
    if spec.looks_like is None:
        return []
    finders = {"address": find_addresses, "business": find_businesses, "name": find_names}
    found = finders[spec.looks_like](text, quotable(text, spec, spans))
    return [
        one
        for one in found
        if 0 < len(collapse_whitespace(one.of(text))) <= (spec.max_length or MAX_LENGTH)
    ]


def lacks_codes(
    document: TypedText, samples: Sequence[JsonValue], spans: Sequence[TextSpan]
) -> bool:
    """Whether every sample of a text field is a code, such as PO-7781, and the spans hold none.

    A small model would rather quote anything than write null.
    """

    def codes(within: TypedText, spans: Sequence[TextSpan]) -> list[TextSpan]:
        found = (one for span in spans for one in within.candidates("identifier", span))
        return [one.span for one in found if not one.doubtful]

    alone = [TypedText(sample, None) for sample in samples if isinstance(sample, str)]
    all_codes = all(codes(one, [one.whole]) == [one.whole] for one in alone)
    return bool(alone) and all_codes and not codes(document, spans)


def quotable(text: str, spec: FieldSpec, spans: Sequence[TextSpan]) -> list[TextSpan]:
    """What a text field may quote: the spans, less each line from its first excluded word on."""
    if not spec.exclude:
        return list(spans)
    kept = []
    for span in spans:
        start = span.start
        for line in lines(text, span):
            said = without_places(line.of(text)) if spec.looks_like == "address" else line.of(text)
            if (cut := first_of(spec.exclude, said)) is not None:
                # A word or two before it belong to it, as in "Head office tel".
                kept.append(TextSpan(start, line.start + (cut if cut > LEAD_CHARACTERS else 0)))
                start = line.end
        kept.append(TextSpan(start, span.end))
    return [span for span in kept if collapse_whitespace(span.of(text))]


def spellings(text: str, spec: FieldSpec, value: TextSpan, spans: Sequence[TextSpan]) -> list[str]:
    """The ways in which an answer may write a value, the fullest first."""
    if not spec.label:
        return [collapse_whitespace(value.of(text))]
    floor = next((span.start for span in spans if span.holds(value)), value.start)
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


def _labelled(text: str, spec: FieldSpec, value: TextSpan) -> bool:
    label = heading_of(text, value) or label_of(text, value).of(text)
    return first_of(spec.labels, label) is not None


def _excluded(text: str, spec: FieldSpec, value: TextSpan) -> bool:
    # Of two labelled amounts on a line, each has its own label.
    around = re.split(r"\d[.,]\d\d +(?=[^\W\d]{4})", label_of(text, value).of(text))[-1]
    own = re.split(r"\d\s", around)[-1]
    around = heading_of(text, value) or (own if first_of(spec.labels, own) is not None else around)
    # A label such as "after discount" outweighs the excluded word that it holds.
    outweighing = (
        one for one in spec.labels if " " in one and first_of(spec.exclude, one) is not None
    )
    around = without(tuple(outweighing), around)
    if spec.type == "duration":  # What a duration is for comes after it: "30 days' notice".
        around += re.split(r"[.;,]", text[value.end : value.end + LABEL_CHARACTERS])[0]
    return first_of(spec.exclude, around) is not None


def _suggested(text: str, spec: FieldSpec, value: TextSpan) -> bool:
    before = re.findall(r"[^\W\d_]+", label_of(text, value).of(text))
    rest = text[value.end : line_around(text, value).end]
    if before and relevance(spec, before[-1]):
        return not re.match(r"\s+\d+[.,]\d", rest)
    return (
        spec.type == "money"
        and not rest.strip()
        and bool(re.fullmatch(r"\s[1-9]\d{2,6}", text[value.start - 1 : value.end]))
    )


def _passed_over(
    found: Sequence[Candidate], sums: Sequence[Sequence[Candidate]], labelled: set[TextSpan]
) -> set[TextSpan]:
    """Each change, and each amount that equals one that was adjusted."""
    passed = {change.span for _, change, _ in sums}
    for three in sums:
        # Three prices can add up by chance. That says nothing against a total equal to the first.
        spared = labelled if labelled.isdisjoint(one.span for one in three) else set()
        passed |= {one.span for one in found if one.values == three[0].values} - spared
    return passed


def _reduced(found: Sequence[Candidate], labelled: set[TextSpan]) -> set[TextSpan]:
    """What a deduction leaves of a labelled amount. It may be the total, whatever its label."""
    amounts = [one for one in found if len(one.values) == 1 and not one.doubtful]
    left = set()
    for three in zip(amounts, amounts[1:], amounts[2:], strict=False):
        before, change, after = (Decimal(one.values[0]) for one in three)
        deducted = change <= -CASH_ROUNDING and 0 < after == before + change
        if deducted and (three[0].span in labelled or three[0].span in left):
            left.add(three[2].span)
    return left


def _sums(found: Sequence[Candidate], wanted: Sequence[bool]) -> list[Sequence[Candidate]]:
    """Any three amounts in a row that read as before, change and after."""
    allowed = {one.span for one, ok in zip(found, wanted, strict=True) if ok}
    amounts = [one for one in found if len(one.values) == 1 and not one.doubtful]
    sums: list[Sequence[Candidate]] = []
    for three in zip(amounts, amounts[1:], amounts[2:], strict=False):
        before, change, after = (Decimal(one.values[0]) for one in three)
        # Tills often print a rounding without its sign.
        rounded = 0 < abs(change) == abs(after - before) < CASH_ROUNDING
        # A deduction is left alone: a payment on account does not change a bill's total.
        adds_up = rounded or (0 < change < before and before + change == after)
        if adds_up and allowed >= {three[1].span, three[2].span}:
            sums.append(three)
    return sums
