"""Writes the sentences that say which stages of the cascade answered a field."""

from collections.abc import Iterator

from app.extraction.conclude.cascade import STAGE_NAMES
from app.state.changes import display_field
from ledger.format.fields import Field, StageAnswer


def describe_stages(field: Field) -> Iterator[str]:
    if not field.stages:
        return
    first, *later = field.stages
    if first.stage == "head":
        yield f"A head on the model's hidden states gave {_describe(first)}."
    else:
        yield f"The first model gave {_describe(first)}."
    for each in later:
        asked = f"{STAGE_NAMES[each.stage]} was asked"
        yield f"That was in doubt, so {asked}, and gave {_describe(each)}."
    if later and not all(each.agrees for each in field.stages):
        yield "Answers that disagree go to a person."


def _describe(stage: StageAnswer) -> str:
    field = stage.answer
    how_sure = "" if field.confidence is None else f", with confidence {field.confidence:.4g}"
    ruled = ", as the rules decided" if field.decided_by == "rule" else ""
    return ("no value" if field.status == "not_found" else display_field(field)) + ruled + how_sure
