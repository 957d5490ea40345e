"""Every kind of fact.

An event holds only ids, statuses, names from an extractor's schema and references to parts: all
that a fold branches on, and nothing that an erasure would have to reach.
"""

from typing import ClassVar, Literal

from ledger.format.parts import PartRef
from ledger.format.value import Value

# The subjects of events that concern no single document.
EXTRACTORS = "extractors"
ENGINES = "engines"
PRINCIPALS = "principals"
SIGNERS = "signers"


class Event(Value):
    type_version: ClassVar[int] = 1

    @property
    def subject(self) -> str:
        """What the event is about. One subject's events fold into its state with no others."""
        raise NotImplementedError

    @property
    def stream(self) -> str:
        return self.subject


class Flag(Value):
    """A reason for review without its wording, which may quote the document."""

    code: str
    field: str | None = None


class FindingsRef(Value):
    """Findings, with the little of them that decides a conclusion's status."""

    part: PartRef
    flags: tuple[Flag, ...]


# Documents


class DocumentEvent(Event):
    document_id: str

    @property
    def subject(self) -> str:
        return self.document_id


class DocumentReceived(DocumentEvent):
    file: PartRef
    label: PartRef
    retention_days: int = 0
    """The minimum retention in force on arrival. A later setting can only lengthen it."""


class DocumentRead(DocumentEvent):
    reader: str
    reading: PartRef


class DocumentWithdrawn(DocumentEvent):
    reason: PartRef


class DocumentReinstated(DocumentEvent):
    reason: PartRef


class HoldPlaced(DocumentEvent):
    hold_id: str
    reason: PartRef


class HoldReleased(DocumentEvent):
    hold_id: str
    reason: PartRef


class DocumentErased(DocumentEvent):
    """Appending this deletes every part that the document owns."""

    reason: PartRef
    """Owned by the actor, so that it outlives the document."""


# Extractions


class ExtractionEvent(DocumentEvent):
    extraction_id: str

    @property
    def stream(self) -> str:
        return self.extraction_id


class ExtractionRequested(ExtractionEvent):
    extractor: str
    extractor_version: int
    locale: str | None
    model: str | None
    """The model that was asked for; None leaves it to whichever engine takes the work."""
    candidate: bool
    bulk: bool = False
    """One of many that a filter selected. Other work goes first."""
    rule: int
    """The version of the rule that picks the current conclusion."""


class ExtractionInterrupted(ExtractionEvent):
    """An attempt was lost: its worker died, fell silent, or could not store what it had.

    An attempt that gets as far as an answer is on record by that, and needs no event of its own.
    """


class ModelAnswered(ExtractionEvent):
    attempt: str
    """Shared by the calls of one worker's run. An outcome names the attempt that it rests on."""
    call: int
    num_calls: int
    engine_id: str
    guarantee: str
    prompt: tuple[PartRef, ...]
    recipe: PartRef
    answer: PartRef | None
    error: PartRef | None
    """Set in place of `answer` when the engine failed."""


class ExtractionConcluded(ExtractionEvent):
    attempt: str
    parser_version: int
    findings: FindingsRef
    merged: FindingsRef | None
    """The findings set against what people had corrected or approved, if they had."""


class ExtractionFailed(ExtractionEvent):
    attempt: str | None
    code: str
    detail: PartRef | None


class ExtractionReparsed(ExtractionEvent):
    parser_version: int
    changed: bool
    """Whether the findings differ from the parse before."""
    findings: FindingsRef
    merged: FindingsRef | None


class ExtractionPromoted(ExtractionEvent):
    reason: PartRef
    merged: FindingsRef | None


# Review


class ConclusionEvent(DocumentEvent):
    extractor: str


class ConclusionReviewed(ConclusionEvent):
    findings: FindingsRef
    """The whole conclusion as the person left it."""
    reason: PartRef
    terms: PartRef
    """The words by which the document is found as a precedent."""


class FieldsCorrected(ConclusionReviewed):
    fields: tuple[str, ...]


class ConclusionApproved(ConclusionReviewed):
    pass


class DecisionRecorded(ConclusionEvent):
    decision_id: str
    revision: int
    """The position of the last change to the conclusion that was acted on."""
    action: PartRef


# Extractors


class ExtractorEvent(Event):
    name: str
    version: int

    @property
    def subject(self) -> str:
        return EXTRACTORS


class ExtractorRegistered(ExtractorEvent):
    built_in: bool
    candidate: bool = False
    """A candidate is used only by its number, and is not what its bare name means."""
    definition: PartRef


class ExtractorRetired(ExtractorEvent):
    reason: PartRef


# Engines


class EngineEvent(Event):
    @property
    def subject(self) -> str:
        return ENGINES


class EngineRegistered(EngineEvent):
    engine_id: str
    fingerprint: str
    model: str
    weights: str
    """Their SHA-256, or for a model on a server, `unknown:` and its name."""
    info: PartRef


class EngineProbed(EngineEvent):
    engine_id: str
    passed: bool
    report: PartRef


class ModelRetired(EngineEvent):
    """A model is known by its weights, under whatever name they are loaded."""

    weights: str
    reason: PartRef


# Principals

Role = Literal["writer", "reviewer", "auditor", "admin"]


class PrincipalEvent(Event):
    principal_id: str

    @property
    def subject(self) -> str:
        return PRINCIPALS


class PrincipalAdded(PrincipalEvent):
    """An API key was granted a role, or an operating system user first wrote from a shell."""

    credential: Literal["key", "shell"]
    role: Role
    name: PartRef


class PrincipalRevoked(PrincipalEvent):
    pass


# Signers


class SigningKeyRotated(Event):
    old_key: str
    new_key: str
    handover: str
    """A note signed by the old key that names the new one."""

    @property
    def subject(self) -> str:
        return SIGNERS


def _leaves(kind: type[Event]) -> list[type[Event]]:
    return [leaf for child in kind.__subclasses__() for leaf in _leaves(child)] or [kind]


EVENT_TYPES = {kind.__name__: kind for kind in _leaves(Event)}
