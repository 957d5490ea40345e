"""The schema of an explanation: a summary of each field, then every fact behind it."""

from typing import Literal

from pydantic import JsonValue

from app.audit.explain.fragility import Fragility
from app.extraction.choose.context import Context
from app.intake.boundaries import Boundary
from app.intake.unpack import LeftOut
from app.state.catalog import EngineView, ExtractorView
from app.state.changes import DecisionView, FieldChange
from app.state.learning.heads import HeadView
from app.state.views import ConclusionView, DocumentFacts
from inference.engine import Conditions, FinishReason, Parameters, Remote, Role, Step
from ledger.format.fields import ClosestChoice, Decider, Findings, Reason, Stage
from ledger.format.value import Value
from onrecord.proofs.timeline import Attestation, Misdated
from projections.folds.conclusion import Cause, Status
from projections.folds.extraction import ExtractionStatus


class Actor(Value):
    id: str
    name: str | None


class Happening(Value):
    position: int
    time: str
    actor: Actor
    reason: str | None
    """In the actor's own words."""


class Excerpt(Value):
    """A quote with the text around it."""

    before: str
    quote: str
    after: str
    line: int
    page: int


class FieldAccount(Value):
    """The explanation of one field's value."""

    extractor: str
    field: str
    """A name, or the path of an item or cell in a list: `items.0.amount`."""
    summary: str
    value: str | None
    """Formatted for display. The conclusion has the typed value."""
    decided_by: Decider | None
    """None where it was not recorded."""
    candidates: tuple[str, ...]
    """The leading candidates in words, with their labels, scores and rules."""
    excerpt: Excerpt | None
    closest: ClosestChoice | None
    correction: Happening | None
    reasons: tuple[Reason, ...]


class RevisionView(Happening):
    extractor: str
    extraction_id: str
    cause: Cause
    status: Status
    rule: int
    changes: tuple[FieldChange, ...]


class SegmentView(Value):
    owner: str
    """The extractor version or the document that this turn of the prompt came from."""
    role: Role | None
    """Set where a server applied the chat template."""
    text: str | None
    """None once that owner is erased, or where a bundle withholds it."""


class CallView(Value):
    """One model call. Content that is erased or withheld is None."""

    position: int
    time: str
    superseded: bool
    """True for a late answer, which the outcome did not use."""
    stage: Stage
    head_id: str | None
    engine_id: str
    model: str
    guarantee: str
    prompt: str | None
    prompt_token_ids: tuple[int, ...] | None
    segments: tuple[SegmentView, ...]
    context: Context | None
    grammar: str | None
    followed_grammar: bool | None
    """False where a server did not enforce it, and the quotes were only checked afterwards."""
    parameters: Parameters | None
    raw_output: str | None
    output_token_ids: tuple[int, ...] | None
    finish_reason: FinishReason | None
    logits_digest: str | None
    digest_scheme: str | None
    steps: tuple[Step, ...] | None
    conditions: Conditions | None
    request_body: str | None
    """The exact request that a remote server was sent."""
    remote: Remote | None
    error: str | None


class ReportView(Value):
    """What the caller says of a call that it made elsewhere. Erased content is None."""

    position: int
    summary: str
    model: str
    guarantee: Literal["none"] = "none"
    prompt: str | None
    parameters: dict[str, JsonValue] | None
    raw_output: str | None


class ParseView(Value):
    position: int
    time: str
    parser_version: int
    findings: Findings | None


class ExtractionView(Value):
    extraction_id: str
    requested: Happening
    status: ExtractionStatus
    current: bool
    candidate: bool
    locale: str | None
    engine: EngineView | None
    extractor: ExtractorView
    heads: tuple[HeadView, ...]
    calls: tuple[CallView, ...]
    parses: tuple[ParseView, ...]
    failure: Reason | None
    reported: ReportView | None = None
    """Set, in place of an engine and calls, if the caller reported the answer."""


class EventView(Happening):
    type: str
    stream: str


class Inclusion(Value):
    position: int
    leaf_hash: str
    path: tuple[str, ...]


class Proof(Value):
    """RFC 6962 proofs, in base64, for the events that the conclusions rest on.

    The tree is the one that ends at the explanation's position, so the proofs never change. A
    consistency proof ties its root to any later signed checkpoint.
    """

    tree_size: int
    root_hash: str
    inclusions: tuple[Inclusion, ...]


class Attested(Value):
    """When outside parties first saw the document's events. `verify` checks it."""

    summary: str
    received: Attestation
    """The first attestation of its first event."""
    latest: Attestation
    """That of the last of its events that has one."""
    misdated: tuple[Misdated, ...]
    warnings: tuple[str, ...]
    """`misdated`, in words."""


class ReadingView(Value):
    reader: str
    media_type: str
    notes: tuple[str, ...]
    unread_pages: tuple[int, ...]


class IntakeView(Value):
    """Where a document came from, where it splits, and what kind it is."""

    summary: tuple[str, ...]
    path: tuple[str, ...]
    """The names that lead to it in the file that arrived."""
    split_decided_by: Decider | None
    boundaries: tuple[Boundary, ...]
    left_out: tuple[LeftOut, ...]
    kind: str | None
    kind_decided_by: Decider | None
    classification_id: str | None
    """`replay` takes it, as it takes an extraction's id."""
    calls: tuple[CallView, ...]
    examples: tuple[str, ...]
    """The reviewed documents that a head compared it with."""


class Explanation(Value):
    document_id: str
    position: int
    answers: tuple[FieldAccount, ...]
    conclusions: tuple[ConclusionView, ...]
    fragility: tuple[Fragility, ...]
    """One for each conclusion that came from a model's answer, at the default noise."""
    history: tuple[RevisionView, ...]
    decisions: tuple[DecisionView, ...]
    document: DocumentFacts
    reading: ReadingView | None
    events: tuple[EventView, ...]
    extractions: tuple[ExtractionView, ...]
    proof: Proof
    attested: Attested | None = None
    """None until a witness or a timestamp authority has covered the document."""
    intake: IntakeView | None = None
    """None for a document that came by itself, with a named extractor."""
    waiting: tuple[Reason, ...] = ()
    """`no_worker` for each pending extraction that no worker can run now. It is not on record."""
