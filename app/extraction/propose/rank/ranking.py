"""Ranks a field's candidates by rules alone. No rule removes one, and "absent" is always one."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from app.extraction.propose.amounts import find_adjustments, in_rows_of_figures, paid_amounts
from app.extraction.propose.candidates import lacks_identifiers, lookalikes, quotable_spans
from app.extraction.propose.hints import EXCLUDED, HINTED, hint_effects, listed_label
from app.extraction.propose.keywords import content_words, matched_phrase
from app.extraction.propose.labels import LABEL_WORDS, labelled_texts, own_label, text_label
from app.extraction.propose.letterheads import find_addresses
from app.extraction.propose.rank.likeness import likeness
from app.extraction.propose.rank.patterns import constraint_effects, pattern_matches
from app.extraction.propose.rank.ranges import bound_sought, find_bounds
from app.extraction.spec.extractor import MAX_LENGTH, Example, FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace, fold, line_around
from app.extraction.values.typed_text import Candidate, TypedText
from ledger.format.fields import RuleEffect

# Points are log-odds, like those of the hints. This many go to a label that is the field's name.
NAMED = 8.0
REQUIRED, UNLABELLED, BOUND, NOT_A_QUANTITY = -3.0, 2.5, 3.0, -4.0
ARITHMETIC, WHOLE_ADDRESS, CHECK_DIGITS = 3.0, 4.0, 3.0
# In running text the words before a value are seldom its label, and count for this much.
PROSE_WEIGHT = 0.3
PROSE_CHARACTERS = 120
# From this likeness a label is taken to name a field.
NAMING = 0.5

_FORMS = {"address": "an address", "business": "a business's name", "name": "a full name"}


class RankedCandidate(NamedTuple):
    candidate: Candidate | None
    """None stands for "absent"."""
    label: str
    rules: tuple[RuleEffect, ...]

    @property
    def points(self) -> float:
        return sum(effect.points for effect in self.rules)


def rank_candidates(
    document: TypedText,
    spec: FieldSpec,
    spans: Sequence[TextSpan],
    *,
    siblings: Sequence[FieldSpec] = (),
    examples: Sequence[Example] = (),
    quoted: Sequence[Candidate] = (),
) -> list[RankedCandidate]:
    """A scalar field's candidates and "absent", best first. Ties keep the document's order.

    `siblings` are the extractor's fields, whose labels are not this one's. Any run of words can be
    a text, so only those that a rule proposes are listed, with those in `quoted`.
    """
    rivals = [one for one in siblings if one.type == spec.type and one.name != spec.name]
    if spec.typed:
        ranked = list(_rank_typed(document, spec, spans, rivals))
        if spec.type == "money":
            ranked = list(_weigh_arithmetic(document.tabbed, spec, ranked))
    elif spec.type == "text" and spec.quote:
        ranked = list(_rank_texts(document.tabbed, spec, spans, rivals, quoted))
    else:
        return [RankedCandidate(None, "", ())]
    absence = _absence_effects(spec, ranked)
    samples = [*spec.examples, *(example.fields.get(spec.name) for example in examples)]
    if not spec.typed and lacks_identifiers(document, samples, spans):
        detail = "every example of the field is a code, and the text holds none"
        absence = (RuleEffect(rule="examples", points=-EXCLUDED, detail=detail),)
    ranked.append(RankedCandidate(None, "", absence))
    return sorted(ranked, key=lambda one: -one.points)


def _rank_typed(
    document: TypedText, spec: FieldSpec, spans: Sequence[TextSpan], rivals: Sequence[FieldSpec]
) -> Iterator[RankedCandidate]:
    text = document.tabbed
    found = [one for span in spans for one in document.candidates(spec.type, span)]
    sought = bound_sought(spec)
    bounds = find_bounds(text, [one.span for one in found]) if sought else {}
    claimed = _claimed_by_rivals(text, spec, found, rivals)
    for one, effects in zip(found, hint_effects(text, spec, found), strict=True):
        label = own_label(text, one.span)
        # The extractor's own list of labels takes the place of the guess from the field's name.
        if not spec.labels:
            weight = PROSE_WEIGHT if _is_in_prose(text, one.span) else 1
            effects += _label_effects(spec, label, rivals, weight)
        elif one.span in claimed:
            effects.append(claimed[one.span])
        if spec.type in ("iban", "vat_number") and one.values and not rivals:
            effects += [
                RuleEffect(rule="form", points=CHECK_DIGITS, detail="its check digits hold")
            ]
        if bound := bounds.get(one.span):
            points = BOUND if bound == sought else -BOUND
            effects += [RuleEffect(rule="range", points=points, detail=f"it {bound}s a range")]
        if spec.type in ("integer", "number") and (detail := _oddity(text, spec, one.span)):
            effects += [RuleEffect(rule="form", points=NOT_A_QUANTITY, detail=detail)]
        yield RankedCandidate(one, label, (*effects, *constraint_effects(spec, one)))


def _weigh_arithmetic(
    text: str, spec: FieldSpec, ranked: Sequence[RankedCandidate]
) -> Iterator[RankedCandidate]:
    """Parts amounts whose labels are about as good as each other."""
    found = [one.candidate for one in ranked if one.candidate]
    labelled = {one.candidate.span for one in ranked if one.candidate and _is_labelled(one)}
    sums = () if spec.final else find_adjustments(found, labelled, ())
    parts = {one.before.span for one in sums if one.after.span in labelled}
    paid = paid_amounts(found) if spec.final else set()
    rows = in_rows_of_figures(text, found)
    findings = [
        (parts, -ARITHMETIC, "later amounts add to it, under a label that is as good"),
        (rows & labelled, -ARITHMETIC, "it is one of a row of figures under one label"),
        (paid, ARITHMETIC, "a later payment, less its change, comes to it"),
    ]
    for one in ranked:
        effects = (
            RuleEffect(rule="amounts", points=points, detail=detail)
            for spans, points, detail in findings
            if one.candidate and one.candidate.span in spans
        )
        yield one._replace(rules=(*one.rules, *effects))


def _is_labelled(candidate: RankedCandidate) -> bool:
    return candidate.points >= NAMED * NAMING


def _is_in_prose(text: str, value: TextSpan) -> bool:
    line = line_around(text, value, PROSE_CHARACTERS)
    before, after = text[line.start : value.start], text[value.end : line.end]
    if re.search(r"[:\t]\W*$", before):
        return False
    return _is_prose(before.rpartition("\t")[2] + after.partition("\t")[0])


def _is_prose(text: str) -> bool:
    return len(re.findall(r"\b[a-z]{2,}\b", text)) > LABEL_WORDS


def _oddity(text: str, spec: FieldSpec, value: TextSpan) -> str:
    if re.fullmatch("[A-Za-z]{3}", text[max(0, value.start - 3) : value.start]):
        return "it is part of a code"
    if spec.type == "integer" and text.startswith("%", value.end):
        return (
            ""
            if re.search("(?i)%|percent|rate", spec.name + spec.description)
            else "it is a percentage"
        )
    return ""


def _rank_texts(
    text: str,
    spec: FieldSpec,
    spans: Sequence[TextSpan],
    rivals: Sequence[FieldSpec],
    quoted: Sequence[Candidate],
) -> Iterator[RankedCandidate]:
    shaped = set(lookalikes(text, spec, spans))
    shaped |= set(lookalikes(text, spec.model_copy(update={"exclude": ()}), spans))
    labels = {
        value: label
        for label, value in labelled_texts(text, spans)
        if likeness(spec, label) >= NAMING
        # Under a clause's heading comes a sentence, of which the value is at most a part.
        and not _is_prose(value.of(text))
        and value.end - value.start <= (spec.max_length or MAX_LENGTH)
    }
    addresses = set(find_addresses(text, spans)) if _is_postal_address(spec) else set()
    allowed = quotable_spans(text, spec, spans)
    written = {one.span: one for one in quoted}
    for span in sorted(
        {*shaped, *addresses, *labels, *written, *pattern_matches(text, spec, spans)}
    ):
        effects = []
        if spec.looks_like and span in shaped:
            detail = f"it has the form of {_FORMS[spec.looks_like]}"
            effects.append(RuleEffect(rule="looks_like", points=HINTED, detail=detail))
        if span in addresses:
            detail = f"it has the form of {_FORMS['address']}"
            effects.append(RuleEffect(rule="form", points=WHOLE_ADDRESS, detail=detail))
        # A quote that starts in a labelled text may be the better extent of it.
        label = next((labels[at] for at in labels if at.start <= span.start < at.end), "")
        effects += _label_effects(spec, labels.get(span, label), rivals)
        if spec.exclude and (detail := _exclusion(text, spec, span, allowed)):
            effects.append(RuleEffect(rule="exclude", points=EXCLUDED, detail=detail))
        candidate = written.get(span) or Candidate(span, (collapse_whitespace(span.of(text)),))
        if not label and (before := text_label(text, span)).endswith(":"):
            label = before.rstrip(" :")
        effects += constraint_effects(spec, candidate)
        yield RankedCandidate(candidate, labels.get(span, label), tuple(effects))


def _is_postal_address(spec: FieldSpec) -> bool:
    """Whether a field with no `looks_like` is named as one. A small model stops short in those."""
    words = {*content_words(spec.name)}
    is_other = {"email", "mail", "web", "ip", "mac", "wallet"} & {
        *words,
        *content_words(spec.description),
    }
    return "address" in words and not spec.looks_like and not is_other


def _exclusion(text: str, spec: FieldSpec, span: TextSpan, allowed: Sequence[TextSpan]) -> str:
    label = text_label(text, span)
    word = matched_phrase(spec.exclude, label)
    # Without its colon, a line is a label only if it is a listed phrase: "Bill to", not "Invoice".
    if word and (label.endswith(":") or (" " in word and fold(word) == fold(label))):
        return f"its label holds “{word}”"
    if not any(one.contains(span) for one in allowed):
        return "its line holds an excluded word"
    return ""


def _label_effects(
    spec: FieldSpec, label: str, rivals: Sequence[FieldSpec], weight: float = 1
) -> list[RuleEffect]:
    own = likeness(spec, label)
    best, name = max(((likeness(one, label), one.name) for one in rivals), default=(0.0, ""))
    if best > own and best >= NAMING:
        rule, points = "other_field", -NAMED * best / 2
        detail = f"its label is more like the field {name}"
    else:
        rule, points = "likeness", NAMED * own
        detail = "its label is like the field's name or description"
    points = round(weight * points, 1)
    return [RuleEffect(rule=rule, points=points, detail=detail)] if points else []


def _claimed_by_rivals(
    text: str, spec: FieldSpec, found: Sequence[Candidate], rivals: Sequence[FieldSpec]
) -> dict[TextSpan, RuleEffect]:
    """Keeps an optional field from borrowing a value, where other fields list every value's label.

    While any value is unclaimed, the field may well be there under a label that it does not list.
    """
    if spec.required or not spec.labels:
        return {}
    claimed = {}
    for one in found:
        owner = next((x for x in rivals if x.labels and listed_label(text, x, one.span)), None)
        if owner is None or listed_label(text, spec, one.span):
            return {}
        detail = f"its label is listed for the field {owner.name}"
        claimed[one.span] = RuleEffect(rule="other_field", points=-NAMED / 2, detail=detail)
    return claimed


def _absence_effects(spec: FieldSpec, ranked: Sequence[RankedCandidate]) -> tuple[RuleEffect, ...]:
    if spec.required and spec.typed and len(ranked) == 1:
        detail = "the field is required, and the text has just one value of its type"
        return (RuleEffect(rule="required", points=2 * REQUIRED, detail=detail),)
    if spec.required:
        return (RuleEffect(rule="required", points=REQUIRED, detail="the field is required"),)
    # Running text may say a field's name before one value, and still give the next without it.
    effects = (effect for one in ranked for effect in one.rules if effect.rule == "other_field")
    names_others = any(effect.points <= -NAMED * NAMING / 2 for effect in effects)
    if names_others and not any(map(_is_labelled, ranked)):
        detail = "the document labels other fields by name, and not this one"
        return (RuleEffect(rule="unlabelled", points=UNLABELLED, detail=detail),)
    return ()
