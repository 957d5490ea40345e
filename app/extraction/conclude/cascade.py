"""Settles a field that more than one stage of the cascade has answered."""

from collections.abc import Sequence

from app.extraction.conclude.corrections import same_value
from app.extraction.spec.extractor import FieldSpec
from ledger.format.fields import Field, Stage, StageAnswer

STAGE_NAMES: dict[Stage, str] = {
    "head": "the head",
    "generation": "the model",
    "second_model": "the second model",
}
_VALUE_KEYS = (
    *("status", "value", "quote", "decided_by"),
    *("confidence", "evidence", "candidates", "currency"),
)


def settle(spec: FieldSpec, answers: Sequence[tuple[Stage, Field]], agreement: float) -> Field:
    """Picks the answer that stands, and keeps every stage's beside it.

    `agreement` multiplies the odds of a head's answer if generation gave the same.
    """
    if [stage for stage, _ in answers] == ["generation"]:
        return answers[0][1]

    def preference(answer: tuple[Stage, Field]) -> tuple[bool, bool, float]:
        stage, field = answer
        is_usable = field.status != "invalid" and not (
            spec.required and field.status == "not_found"
        )
        # A head answers only where it has proved better than generation.
        return is_usable, stage == "head", field.confidence or 0

    chosen_stage, chosen = max(answers, key=preference)
    stages = tuple(
        StageAnswer(
            stage=stage,
            answer=Field(**{key: getattr(field, key) for key in _VALUE_KEYS}),
            chosen=stage == chosen_stage,
            agrees=same_value(field, chosen),
        )
        for stage, field in answers
    )
    confidence = chosen.confidence
    if not all(each.agrees for each in stages):
        known = (field.confidence for _, field in answers if field.confidence is not None)
        confidence = min(known, default=None)
    elif chosen_stage == "head" and len(stages) > 1 and confidence and agreement > 1:
        confidence = round(agreement * confidence / (agreement * confidence + 1 - confidence), 4)
    return chosen.model_copy(update={"confidence": confidence, "stages": stages})


def disagreement(name: str, field: Field) -> str | None:
    """Says how the stages disagree on a field, if they do."""
    if all(each.agrees for each in field.stages):
        return None
    read = (f"{_describe(each.answer)} by {STAGE_NAMES[each.stage]}" for each in field.stages)
    return f"{name} was read as {', and as '.join(read)}"


def _describe(field: Field) -> str:
    if isinstance(field.value, list):
        return f"a list of {len(field.value)}"
    if field.value is not None:
        return repr(field.value)
    return repr(field.quote) if field.quote else field.status.replace("_", " ")
