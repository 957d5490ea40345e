"""Events of an extraction, from its request to its outcome."""

from typing import Literal

from ledger.format.events.base import event_type
from ledger.format.events.documents import DocumentEvent
from ledger.format.parts import PartRef
from ledger.format.value import Value

RequestPriority = Literal["low", "normal", "high"]


class Flag(Value):
    """A reason for review, without its message, which may quote the document."""

    code: str
    field: str | None = None


class FindingsRef(Value):
    """A reference to findings, with the flags that decide a conclusion's status."""

    part: PartRef
    flags: tuple[Flag, ...]


class ExtractionEvent(DocumentEvent):
    extraction_id: str

    @property
    def stream(self) -> str:
        return self.extraction_id


@event_type
class ExtractionRequested(ExtractionEvent):
    extractor: str
    extractor_version: int
    locale: str | None
    model: str | None
    """The requested model. None accepts the model of whichever worker takes the job."""
    cascade_model: str | None = None
    """The extractor's second model, which the worker must have as well."""
    candidate: bool
    bulk: bool = False
    """Part of a bulk re-extraction, which is queued behind other work."""
    priority: RequestPriority = "normal"
    """As the sender stated it."""
    rule: int
    """The version of the rule that picks the current conclusion."""


@event_type
class ExtractionInterrupted(ExtractionEvent):
    """An attempt was lost: its worker died, timed out, or could not store its result.

    An attempt that reaches an answer is recorded by `ModelAnswered` instead.
    """


@event_type
class ModelAnswered(ExtractionEvent):
    attempt: str
    """The id shared by all calls of one run. The outcome names the attempt that it used."""
    call: int
    num_calls: int
    engine_id: str
    guarantee: str
    prompt: tuple[PartRef, ...]
    recipe: PartRef
    answer: PartRef | None
    error: PartRef | None
    """Set in place of `answer` when the engine failed."""


@event_type
class AnswerReported(ExtractionEvent):
    """The caller says that a model gave this answer. It is no `ModelAnswered`: nobody saw it."""

    model: str
    report: PartRef


@event_type
class ExtractionConcluded(ExtractionEvent):
    attempt: str
    parser_version: int
    findings: FindingsRef
    merged: FindingsRef | None
    """The findings merged with earlier corrections and approvals, if there are any."""


@event_type
class ExtractionFailed(ExtractionEvent):
    attempt: str | None
    code: str
    detail: PartRef | None


@event_type
class ExtractionReparsed(ExtractionEvent):
    parser_version: int
    changed: bool
    """Whether the findings differ from the parse before."""
    findings: FindingsRef
    merged: FindingsRef | None


@event_type
class ExtractionPromoted(ExtractionEvent):
    reason: PartRef
    merged: FindingsRef | None
