"""Moves typed candidates up or down by their form, and by `labels`, `exclude` and `final`."""

import re
from collections.abc import Iterator, Sequence

from app.extraction.propose.amounts import after_deductions, find_adjustments
from app.extraction.propose.keywords import find_phrase, matched_phrase, relevance, remove_phrases
from app.extraction.propose.labels import LABEL_CHARACTERS, label_of
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, line_around
from app.extraction.text.tables import column_heading
from app.extraction.values.conversions import Currencies
from app.extraction.values.typed_text import Candidate
from ledger.format.fields import RuleEffect

# Points are log-odds. Each penalty outweighs a label, so that a plain candidate comes first.
HINTED, EXCLUDED, ADJUSTED, WEAK = 8.0, -12.0, -9.0, -9.0
CONVERTED = -6.0

_WEAKNESSES = {
    "money": "it has no decimals and no currency",
    "date": "it is not a whole date",
    "identifier": "it is very short, or part of a date",
}


def hint_effects(text: str, spec: FieldSpec, found: Sequence[Candidate]) -> list[list[RuleEffect]]:
    """What the rules do to each candidate, in the order given."""
    effects: dict[TextSpan, list[RuleEffect]] = {one.span: [] for one in found}
    labelled, excluded = set[TextSpan](), set[TextSpan]()
    any_strong = not all(one.weak for one in found)
    for one in found:
        if one.weak and any_strong and not _fits_context(text, spec, one.span):
            detail = _WEAKNESSES.get(spec.type, "its form is unusual")
            effects[one.span].append(RuleEffect(rule="form", points=WEAK, detail=detail))
            continue
        if spec.labels and (word := listed_label(text, spec, one.span)):
            labelled.add(one.span)
            detail = f"its label holds “{word}”"
            effects[one.span].append(RuleEffect(rule="labels", points=HINTED, detail=detail))
        if spec.exclude and (word := _excluded_word(text, spec, one.span)):
            excluded.add(one.span)
            detail = f"it stands beside “{word}”"
            effects[one.span].append(RuleEffect(rule="exclude", points=EXCLUDED, detail=detail))
    if (currencies := Currencies(text, spec)).main:
        for one in found:
            if sign := currencies.other(one.span):
                detail = f"it is in {sign}, and the document is in {currencies.main}"
                effects[one.span].append(
                    RuleEffect(rule="currency", points=CONVERTED, detail=detail)
                )
    if spec.final:
        for span, effect in _final_effects(text, found, labelled, excluded):
            if all((one.rule, one.points) != (effect.rule, effect.points) for one in effects[span]):
                effects[span].append(effect)
    return [effects[one.span] for one in found]


def _final_effects(
    text: str, found: Sequence[Candidate], labelled: set[TextSpan], excluded: set[TextSpan]
) -> Iterator[tuple[TextSpan, RuleEffect]]:
    def effect(points: float, detail: str) -> RuleEffect:
        return RuleEffect(rule="final", points=points, detail=detail)

    reduced = after_deductions(found, labelled)
    for span in reduced - labelled:
        yield span, effect(HINTED, "it is what a deduction leaves of a labelled amount")
    occurrences: dict[tuple[str, ...], set[TextSpan]] = {}
    for one in found:
        occurrences.setdefault(one.values, set()).add(one.span)
    for before, changes, after in find_adjustments(found, labelled, excluded):
        # Prices can add up by chance. That says nothing against a total equal to the first.
        by_chance = labelled.isdisjoint(one.span for one in (before, *changes, after))
        replaced = occurrences[before.values] - (labelled if by_chance else set())
        for span in (replaced | {one.span for one in changes}) - reduced:
            yield span, effect(ADJUSTED, f"it is part of the sum that gives {after.span.of(text)}")
        # A total after rounding often has no label of its own, and is known by what it rounds.
        if (before.span in labelled or before.span in reduced) and after.span not in labelled:
            yield (
                after.span,
                effect(HINTED, f"it is {before.span.of(text)} with what follows added"),
            )


def listed_label(text: str, spec: FieldSpec, value: TextSpan) -> str | None:
    label = column_heading(text, value) or label_of(text, value).of(text)
    return matched_phrase(spec.labels, label)


def _excluded_word(text: str, spec: FieldSpec, value: TextSpan) -> str | None:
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
    return matched_phrase(spec.exclude, around)


def _fits_context(text: str, spec: FieldSpec, value: TextSpan) -> bool:
    before = re.findall(r"[^\W\d_]+", label_of(text, value).of(text))
    rest = text[value.end : line_around(text, value).end]
    if before and relevance(spec, before[-1]):
        return not re.match(r"\s+\d+[.,]\d", rest)
    if re.fullmatch(r"\s0", text[value.start - 1 : value.end]) and not rest.strip():
        return spec.type == "money"
    return (
        spec.type == "money"
        and not rest.strip()
        and bool(re.fullmatch(r"\s[1-9]\d{2,6}", text[value.start - 1 : value.end]))
    )
