"""Puts a field's leading candidates, and the rules that moved them, into plain words."""

from app.extraction.conclude.checking.computed import COMPUTE_RULE
from ledger.format.fields import Field, RuleEffect, ScoredCandidate

ABSENT = "no value"


def name_candidate(candidate: ScoredCandidate) -> str:
    """A value with its label, as in `25.50, beside “Amount paid”`."""
    if candidate.value is None:
        return ABSENT
    if isinstance(value := candidate.value, bool):
        return "yes" if value else "no"
    return f"{value}, beside “{candidate.label}”" if candidate.label else value


def describe_contest(field: Field) -> str | None:
    """One sentence that names the winner and the runner-up."""
    if len(field.ranking) < 2:
        return None
    first, second = map(name_candidate, field.ranking[:2])
    return f"First came {first}; the runner-up was {second}."


def describe_computation(field: Field) -> str | None:
    """How a computed field came by its value, as a clause. None for any other field."""
    effects = (effect for candidate in field.ranking for effect in candidate.rules)
    return next((effect.detail for effect in effects if effect.rule == COMPUTE_RULE), None)


def describe_ranking(field: Field) -> tuple[str, ...]:
    """A line for each leading candidate."""
    return () if describe_computation(field) else tuple(map(_describe, field.ranking))


def _describe(candidate: ScoredCandidate) -> str:
    notes = [] if candidate.score is None else [f"score {candidate.score:g}"]
    notes += ["the model's choice"] if candidate.model_choice else []
    head = name_candidate(candidate) + (f" ({', '.join(notes)})" if notes else "")
    return " ".join([f"{head}.", *map(_describe_rule, candidate.rules)])


def _describe_rule(effect: RuleEffect) -> str:
    direction = "up" if effect.points > 0 else "down"
    return (
        f"The rule {effect.rule} moved it {direction} by {abs(effect.points):g}: {effect.detail}."
    )
