"""Concluded fields, as the ledger stores them and the API returns them."""

from typing import Literal

from ledger.format.value import Value

FieldStatus = Literal["found", "not_found", "ambiguous", "invalid", "unread"]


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


class Field(Value):
    status: FieldStatus
    value: "str | bool | list[Field] | list[dict[str, Field]] | None" = None
    quote: str | None = None
    source: Literal["model", "person"] = "model"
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
