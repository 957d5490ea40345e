"""How a document was found, which documents were found in it, and what kind it is."""

from dataclasses import dataclass, field
from typing import Literal

from ledger.format import events as e
from ledger.format.envelope import Envelope
from projections.folds.fact import Fact, to_fact

INTAKE_EVENTS = (
    e.MembersFound,
    e.PagesSplit,
    e.DocumentFound,
    e.KindRequested,
    e.KindAnswered,
    e.KindDecided,
)
KindStatus = Literal["pending", "needs_review"]
NO_EXTRACTOR = "?"
"""Stands for the extractor in the tables, while a document has none. No name has this form."""


@dataclass(slots=True)
class Classification:
    requested: Fact[e.KindRequested]
    calls: list[Fact[e.KindAnswered]] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.requested.event.classification_id


@dataclass(slots=True)
class Intake:
    found: Fact[e.DocumentFound] | None = None
    members: list[Fact[e.MembersFound]] = field(default_factory=list)
    splits: list[Fact[e.PagesSplit]] = field(default_factory=list)
    classification: Classification | None = None
    kinds: list[Fact[e.KindDecided]] = field(default_factory=list)
    former_kinds: set[str] = field(default_factory=set)
    """The extractors that a later decision has set aside."""

    @property
    def parent_id(self) -> str | None:
        return self.found.event.parent_id if self.found else None

    @property
    def runs(self) -> tuple[e.PageRun, ...]:
        return self.splits[-1].event.runs if self.splits else ()

    @property
    def is_parent(self) -> bool:
        return bool(self.members or self.runs)

    @property
    def children(self) -> list[str]:
        members = [child for batch in self.members for child in batch.event.children]
        return members + [run.document_id for run in self.runs]

    @property
    def former_runs(self) -> list[e.PageRun]:
        """The parts of earlier splits that the current one has not kept."""
        every = dict.fromkeys(run for split in self.splits for run in split.event.runs)
        return [run for run in every if run not in self.runs]

    @property
    def kind(self) -> str | None:
        return self.kinds[-1].event.extractor if self.kinds else None

    @property
    def status(self) -> KindStatus | None:
        """Set while the document has no kind: the model has yet to answer, or a person."""
        if self.classification is None or self.is_parent or self.kind:
            return None
        if not self.kinds:
            return "pending"
        return None if self.kinds[-1].event.decided_by == "person" else "needs_review"

    def apply(self, envelope: Envelope, extractors: list[str]) -> None:
        """`extractors` are those that the document has been through so far."""
        match event := envelope.event:
            case e.DocumentFound():
                self.found = to_fact(event, envelope)
            case e.MembersFound():
                self.members.append(to_fact(event, envelope))
            case e.PagesSplit():
                self.splits.append(to_fact(event, envelope))
            case e.KindRequested():
                self.classification = Classification(to_fact(event, envelope))
            case e.KindAnswered() if self.classification:
                self.classification.calls.append(to_fact(event, envelope))
            case e.KindDecided():
                self.kinds.append(to_fact(event, envelope))
                self.former_kinds = {name for name in extractors if name != event.extractor}
