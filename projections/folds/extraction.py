"""The state of one extraction, folded from its stream."""

from dataclasses import dataclass, field
from typing import Literal

from ledger.format import events as e
from ledger.format.fields import Stage
from projections.folds.catalog import version_id
from projections.folds.fact import Fact

ExtractionStatus = Literal["pending", "concluded", "failed"]
REPORTED = "reported"
"""The attempt of an extraction whose answer the caller reported."""


@dataclass(slots=True)
class Extraction:
    requested: Fact[e.ExtractionRequested]
    calls: list[Fact[e.ModelAnswered]] = field(default_factory=list)
    parses: list[Fact[e.ExtractionConcluded | e.ExtractionReparsed]] = field(default_factory=list)
    failure: Fact[e.ExtractionFailed] | None = None
    attempt: str | None = None
    """The attempt that produced the outcome. Calls of other attempts are superseded."""
    num_interruptions: int = 0
    reported: Fact[e.AnswerReported] | None = None
    """Set in place of any calls."""

    @property
    def request(self) -> e.ExtractionRequested:
        return self.requested.event

    @property
    def id(self) -> str:
        return self.request.extraction_id

    @property
    def extractor_version(self) -> str:
        return version_id(self.request.extractor, self.request.extractor_version)

    @property
    def status(self) -> ExtractionStatus:
        return "concluded" if self.parses else "failed" if self.failure else "pending"

    @property
    def findings(self) -> e.FindingsRef | None:
        """The latest parse of the model's own output."""
        return self.parses[-1].event.findings if self.parses else None

    def calls_of(self, attempt: str | None) -> list[Fact[e.ModelAnswered]]:
        calls = [call for call in self.calls if call.event.attempt == attempt]
        return sorted(calls, key=lambda call: call.event.call)

    @property
    def deciding_calls(self) -> list[Fact[e.ModelAnswered]]:
        return self.calls_of(self.attempt)

    @property
    def is_parsable(self) -> bool:
        """Whether it ended with every call answered, even if the parse then failed.

        One that an e-invoice or the caller answered has no calls.
        """
        return bool(self.parses or self.reported) or _is_answered(self.deciding_calls)

    @property
    def engine_id(self) -> str | None:
        """The engine that generated, or where heads answered every field, theirs."""
        calls = self.deciding_calls or self.calls
        generated = [call for call in calls if stage_of(call.event) != "head"] or calls
        return generated[0].event.engine_id if calls else None

    @property
    def head_ids(self) -> list[str]:
        """The heads that its outcome rests on."""
        events = (call.event for call in self.deciding_calls or self.calls)
        return list(dict.fromkeys(x.head_id for x in events if isinstance(x, e.HeadAnswered)))

    @property
    def sources(self) -> set[str]:
        """The ids of every engine, head and reported model that its outcome rests on."""
        if self.reported:
            return {reported_source(self.reported.event.model)}
        engines = {call.event.engine_id for call in self.deciding_calls or self.calls}
        return {*engines, *self.head_ids}

    def answered_attempt(self) -> str | None:
        """The furthest of the attempts that have an answer to every call that they planned."""
        if self.reported:
            return REPORTED
        attempts = {call.event.attempt: self.calls_of(call.event.attempt) for call in self.calls}
        answered = (
            id_
            for id_, calls in attempts.items()
            if len(calls) == calls[-1].event.num_calls and _is_answered(calls)
        )
        return max(answered, key=lambda id_: len(attempts[id_]), default=None)


def reported_source(model: str) -> str:
    """Keeps a name that a caller gave apart from the engines that ran here."""
    return f"{REPORTED}:{model}"


def stage_of(call: e.ModelAnswered) -> Stage:
    if isinstance(call, e.HeadAnswered) or (isinstance(call, e.KindAnswered) and call.examples):
        return "head"
    return "second_model" if isinstance(call, e.SecondModelAnswered) else "generation"


def _is_answered(calls: list[Fact[e.ModelAnswered]]) -> bool:
    """An extraction can do without its second model, whose fields then stay in doubt."""
    events = [call.event for call in calls]
    return bool(events) and all(x.answer or isinstance(x, e.SecondModelAnswered) for x in events)
