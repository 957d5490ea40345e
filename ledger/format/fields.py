"""Concluded fields, as the ledger stores them and the API returns them."""

from typing import Any, Literal

from pydantic import model_validator

from ledger.format.value import Value

FieldStatus = Literal["found", "not_found", "ambiguous", "invalid", "unread"]
Stage = Literal["head", "generation", "second_model"]
Decider = Literal["model", "rule", "document", "person", "reported"]


class Evidence(Value):
    """Code point offsets into the stored text. Slicing it gives the field's quote exactly."""

    start: int
    end: int
    page: int = 1
    boxes: tuple[tuple[float, float, float, float], ...] = ()
    """(left, top, right, bottom) of each line, as fractions of the page."""


class ClosestChoice(Value):
    """The decoding step at which the model came closest to writing another value."""

    call: int
    step: int
    chosen: str
    runner_up: str
    margin: float
    harmless: bool = False
    """True if no runner-up led to another value. The step is then the one of least margin."""


class RuleEffect(Value):
    """What one rule did to a candidate's rank."""

    rule: str
    """A hint's key, such as `exclude`, or the name of a rule that needs no hint."""
    points: float
    """Positive moves the candidate up, and negative moves it down."""
    detail: str
    """Why the rule applied, as a clause: `its label holds “change”`."""


class ScoredCandidate(Value):
    """A value that a field might have had."""

    value: str | bool | None
    """None stands for "absent". A quote with no single value is given as it is printed."""
    label: str | None = None
    """The document's words beside it."""
    start: int | None = None
    end: int | None = None
    """Code point offsets into the stored text, if it is a quote."""
    score: float | None = None
    """Its share of the whole score, from 0 to 1. None if the engine gave nothing to score by."""
    model_choice: bool = False
    """True for the one that the model preferred, which is not the first if a rule overruled it."""
    rules: tuple[RuleEffect, ...] = ()


class StageAnswer(Value):
    """What one stage of the cascade gave for a field."""

    stage: Stage
    answer: "Field"
    chosen: bool
    """True for the answer that the field took."""
    agrees: bool
    """Whether its value is the chosen one's."""


class Field(Value):
    status: FieldStatus
    value: "str | bool | list[Field] | list[dict[str, Field]] | None" = None
    quote: str | None = None
    source: Literal["model", "person"] = "model"
    decided_by: Decider | None = None
    """Who settled the value, or `reported` if the caller says a model did. None if not recorded."""
    inferred: bool = False
    """True when the value is a judgement and not a quote."""
    confidence: float | None = None
    review: bool = False
    evidence: tuple[Evidence, ...] = ()
    """The quote's occurrences in the text, the likeliest first."""
    candidates: tuple[str, ...] = ()
    """The possible values of an ambiguous quote."""
    currency: str | None = None
    closest: ClosestChoice | None = None
    ranking: tuple[ScoredCandidate, ...] = ()
    """The leading candidates, the concluded one first."""
    stages: tuple[StageAnswer, ...] = ()
    """Each stage's answer, in the order asked. Empty where generation alone answered."""

    @property
    def needed_no_model(self) -> bool:
        """Whether the document's data states it, or its text holds nothing of the field's type."""
        is_ruled_out = (self.status, self.decided_by, self.ranking) == ("not_found", "rule", ())
        return is_ruled_out or self.decided_by == "document"

    @property
    def is_from_head(self) -> bool:
        return any(each.stage == "head" and each.chosen for each in self.stages)

    @model_validator(mode="before")
    @classmethod
    def _credit_the_person(cls, given: Any) -> Any:
        # Findings that lack `decided_by` still say which values a person set.
        if isinstance(given, dict) and given.get("source") == "person":
            return {**given, "decided_by": "person"}
        return given


class Reason(Value):
    """Why a conclusion needs review, or why there is none."""

    code: str
    field: str | None = None
    """The top-level field concerned. Correcting that field clears the reason."""
    detail: str


class CheckResult(Value):
    check: str
    outcome: Literal["passed", "failed", "skipped"]
    detail: str = ""


class Findings(Value):
    """The fields, checks and review reasons parsed from an extraction's raw output."""

    fields: dict[str, Field]
    checks: tuple[CheckResult, ...] = ()
    reasons: tuple[Reason, ...] = ()
    """A failed check gives one reason with the code `check_failed` and no field."""
