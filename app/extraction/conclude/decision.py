"""Decides a field from the model's odds and the rules' points, and says which of them decided."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from app.extraction.conclude.answers import Branch, JsonNode
from app.extraction.conclude.quotes import AnsweredCall, absent_field, quoted_field
from app.extraction.evidence.locate import find_quote, rank_occurrences
from app.extraction.propose.candidates import quote_forms, shortlist
from app.extraction.propose.rank.ranking import RankedCandidate, rank_candidates
from app.extraction.spec.extractor import NUMERIC_TYPES, Extractor, FieldSpec
from app.extraction.text.spans import collapse_whitespace, fold
from app.extraction.values.typed_text import Candidate
from ledger.format.fields import Field, RuleEffect, ScoredCandidate

LEADING_CANDIDATES = 3
# A value that was not even the runner-up is taken to be this many logits behind it.
BEHIND_RUNNER_UP = 1.0
# The log-odds of a value that the model could not have written.
UNREACHABLE = -100.0
# Points for a place that another field has quoted.
TAKEN = -4.0
# The most confidence in a text that a guess from the field's name put ahead of the model's.
# A label does not say where its text ends, and the model's odds for that text are only a bound.
OVERRULED = 0.8
PRESUMPTIONS = ("required", "unlabelled")

Answered = tuple[AnsweredCall, JsonNode]
_Key = tuple[object, ...] | None
"""What the occurrences of one value have in common. None stands for "absent"."""
_Values = dict[_Key, list[RankedCandidate]]


class Answers(NamedTuple):
    free: Answered
    """From the call that was offered every candidate."""
    shortlisted: Answered | None
    """From the call that ordered those which the hints rank first."""


class _Odds(NamedTuple):
    """One answer's log-odds for each value, against the value that it wrote."""

    written: _Key
    listed: dict[_Key, float]
    unlisted: list[float]
    """Of runners-up that lead to no listed value, such as a longer quote."""


def decide_fields(extractor: Extractor, answers: Mapping[str, Answers]) -> dict[str, Field]:
    """Decides each scalar field. Of two that quote one place, the weaker is decided again."""
    specs = [spec for spec in extractor.fields if spec.name in answers]
    fields = {spec.name: _decide(extractor, spec, answers[spec.name], {}) for spec in specs}
    owners: dict[tuple[str, int], str] = {}
    for spec in sorted(specs, key=lambda s: (not s.required, -(fields[s.name].confidence or 0))):
        # One date often serves two ends, as that of an invoice and of its delivery.
        if not fields[spec.name].ranking or spec.type in ("date", "currency"):
            continue
        taken = {start: name for (kind, start), name in owners.items() if kind == spec.type}
        if fields[spec.name].ranking[0].start in taken:
            fields[spec.name] = _decide(extractor, spec, answers[spec.name], taken)
        if (start := fields[spec.name].ranking[0].start) is not None:
            owners.setdefault((spec.type, start), spec.name)
    return fields


def _decide(
    extractor: Extractor, spec: FieldSpec, answers: Answers, taken: Mapping[int, str]
) -> Field:
    free, shortlisted = answers
    call, node = free
    found = call.occurrences(spec, node)
    answer = call.field(spec, node, found)
    if spec.inferred or (node.value is not None and not found):
        return answer.model_copy(update={"decided_by": "model"})
    values = _rank_values(extractor, spec, answers, taken)
    if spec.typed and len(values) == 1:
        return _without_candidates(answer)
    odds = _read_odds(spec, free, values)
    if shortlisted and spec.has_hints and spec.name not in call.context.rules_lifted:
        odds = _reorder_shortlist(spec, odds, shortlisted, values)
    scores = {key: own[0].points + odds.listed[key] for key, own in values.items()}
    # Without margins there is nothing to weigh a rule against, so the answer stands.
    if answer.confidence is None:
        scores[_written(spec, shortlisted or free)] = math.inf
    order = sorted(scores, key=lambda key: (-scores[key], key != odds.written))
    shares = _shares(order[0], scores, odds, values) if answer.confidence is not None else {}
    is_models = order[0] == odds.written
    confidence = shares.get(order[0])
    if confidence and not (is_models or odds.written is None or spec.typed or spec.has_hints):
        confidence = min(confidence, OVERRULED)
    # A bare amount or date says nothing of which occurrence is meant, and the rules do.
    is_bare = spec.typed and node.value == answer.quote
    field = answer if is_models and not is_bare else _field_of(call, spec, values[order[0]])
    ranking = (
        score_candidate(call.document.text, values[key][0], shares.get(key), key == odds.written)
        for key in _leading(order, odds.written)
    )
    return field.model_copy(
        update={
            "decided_by": "model" if is_models else "rule",
            "confidence": confidence,
            "closest": answer.closest,
            "ranking": tuple(ranking),
        }
    )


def _rank_values(
    extractor: Extractor, spec: FieldSpec, answers: Answers, taken: Mapping[int, str]
) -> _Values:
    """Each value's occurrences, with the best ranked first."""
    call = answers.free[0]
    quoted = [one for each, node in filter(None, answers) for one in each.occurrences(spec, node)]
    ranked = rank_candidates(
        call.document,
        spec,
        call.spans,
        siblings=extractor.fields,
        examples=extractor.examples,
        quoted=quoted,
    )
    for index, one in enumerate(ranked):
        if spec.name in call.context.rules_lifted:
            ranked[index] = one._replace(rules=())
        elif one.candidate and (owner := taken.get(one.candidate.span.start)):
            effect = RuleEffect(rule="taken", points=TAKEN, detail=f"it is the value of {owner}")
            ranked[index] = one._replace(rules=(*one.rules, effect))
    places = [one.span for one in quoted]

    def order(one: RankedCandidate) -> tuple[float, bool]:
        return -one.points, not one.candidate or one.candidate.span not in places[:1]

    values: _Values = {}
    for one in sorted(ranked, key=order):
        values.setdefault(_key(spec, one.candidate), []).append(one)
    return values


def _key(spec: FieldSpec, candidate: Candidate | None) -> _Key:
    if candidate is None:
        return None
    if spec.type in NUMERIC_TYPES and candidate.values:
        return tuple(map(Decimal, candidate.values))
    if spec.type == "text":
        return (fold(candidate.values[0]) or candidate.values[0],)
    return candidate.values or (candidate.span,)


def _written(spec: FieldSpec, answered: Answered) -> _Key:
    call, node = answered
    return _key(spec, next(iter(call.occurrences(spec, node)), None))


def _read_odds(spec: FieldSpec, answered: Answered, values: _Values) -> _Odds:
    call, node = answered
    written = _written(spec, answered)
    branches: dict[_Key, Branch] = {}
    for key in values.keys() - {written}:
        reached = (call.output.branch(node, form) for form in _forms(call, spec, values[key]))
        if branch := max(filter(None, reached), key=_log_odds, default=None):
            branches[key] = branch
    # The values that lie down one branch share its odds.
    sharing = Counter(branches.values())
    listed = dict.fromkeys(values, UNREACHABLE) | {written: 0.0}
    listed |= {key: _log_odds(one) - math.log(sharing[one]) for key, one in branches.items()}
    harmless = call.harmless(spec, node, call.occurrences(spec, node))
    unlisted = (one for one in call.output.value_branches(node, harmless) if one not in sharing)
    return _Odds(written, listed, [-one.margin for one in unlisted])


def _forms(call: AnsweredCall, spec: FieldSpec, places: Sequence[RankedCandidate]) -> list[bytes]:
    forms = [
        form
        for one in places
        if one.candidate
        for form in quote_forms(call.document.text, spec, one.candidate.span, call.spans)
    ]
    return [json.dumps(form, ensure_ascii=False).encode() for form in forms] or [b"null"]


def _log_odds(branch: Branch) -> float:
    return -branch.margin - (0 if branch.is_runner_up else BEHIND_RUNNER_UP)


def _reorder_shortlist(spec: FieldSpec, free: _Odds, answered: Answered, values: _Values) -> _Odds:
    """The free answer says how likely the shortlist is, and the second one which of it is best."""
    call, node = answered
    if node.value is not None and not call.occurrences(spec, node):
        return free
    second = _read_odds(spec, answered, values)
    offered = shortlist(call.document, spec, call.spans)
    members = {None, second.written} | {
        key
        for key, own in values.items()
        if any(one.candidate and one.candidate.span in offered for one in own)
    }
    if free.written is None:
        members.remove(None)
    if not members or free.written in members:
        return free
    best = max(free.listed[key] for key in members) - max(second.listed[key] for key in members)
    return free._replace(listed=free.listed | {key: best + second.listed[key] for key in members})


def _shares(
    winner: _Key, scores: dict[_Key, float], odds: _Odds, values: _Values
) -> dict[_Key, float]:
    """A softmax over the scores, in which no value gains from having no rival."""
    # The rules for and against "absent" are presumptions. They may decide, but add no confidence.
    presumed = sum(one.points for one in values[None][0].rules if one.rule in PRESUMPTIONS)
    if (presumed > 0) == (winner is None):
        scores = scores | {None: scores[None] - presumed}
    top = max(scores.values())
    weights = {key: math.exp(score - top) for key, score in scores.items()}
    points = values[odds.written][0].points if odds.written else 0
    others = (math.exp(min(0, points + log_odds - top)) for log_odds in odds.unlisted)
    total = math.fsum([*weights.values(), *others])
    return {key: round(weight / total, 4) for key, weight in weights.items()}


def _leading(order: Sequence[_Key], written: _Key) -> Iterable[_Key]:
    """The first few, and the model's own choice however far down the rules put it."""
    return dict.fromkeys([*order[:LEADING_CANDIDATES], written])


def _field_of(call: AnsweredCall, spec: FieldSpec, places: Sequence[RankedCandidate]) -> Field:
    if (best := places[0].candidate) is None:
        return absent_field(call.reading)
    others = find_quote(call.document, spec, best.span.of(call.document.text), call.spans)
    found = [best, *rank_occurrences(call.document.text, spec, others)]
    return quoted_field(call.reading, call.document, spec, found)


def _without_candidates(answer: Field) -> Field:
    """The text holds nothing of the field's type, so the model had no say and gave no odds."""
    update = {"decided_by": "rule", "confidence": None, "closest": None}
    return answer.model_copy(update=update)


def score_candidate(
    text: str, ranked: RankedCandidate, score: float | None, is_models: bool
) -> ScoredCandidate:
    scored = ScoredCandidate(value=None, score=score, model_choice=is_models, rules=ranked.rules)
    if (candidate := ranked.candidate) is None:
        return scored
    values, span = candidate.values, candidate.span
    value = values[0] if len(values) == 1 else collapse_whitespace(span.of(text))
    place = {"label": ranked.label or None, "start": span.start, "end": span.end}
    return scored.model_copy(update={"value": value, **place})
