"""One extractor's conclusion about one document, with its revision history.

The rule, version 1: the current extraction is the concluded one that was requested or promoted
last, candidates aside. So answers may arrive in any order, and a re-extraction that is pending or
has failed leaves the conclusion as it was. A change to the rule must be a new version beside this
one, because past conclusions depend on it.
"""

from dataclasses import dataclass, field
from typing import Literal

from ledger.format import events as e
from onrecord.errors import LedgerTooNewError
from projections.folds.extraction import Extraction
from projections.folds.fact import Fact

RULE = 1

Status = Literal["pending", "accepted", "needs_review", "failed"]
Cause = Literal[
    "requested", "extracted", "failed", "reparsed", "promoted", "corrected", "approved", "revoked"
]


@dataclass(frozen=True, slots=True)
class Revision:
    """The state of a conclusion after one event."""

    fact: Fact[e.Event]
    cause: Cause
    extraction: Extraction
    findings: e.FindingsRef | None

    @property
    def position(self) -> int:
        return self.fact.position

    @property
    def status(self) -> Status:
        if self.findings is None:
            return "failed" if self.cause == "failed" else "pending"
        return "needs_review" if self.findings.flags else "accepted"


@dataclass(slots=True)
class Conclusion:
    extractor: str
    history: list[Revision] = field(default_factory=list)
    corrections: dict[str, Fact[e.FieldsCorrected]] = field(default_factory=dict)
    """The latest correction of each field."""
    approval: Fact[e.ConclusionApproved] | None = None
    approvals: list[Fact[e.ConclusionApproved]] = field(default_factory=list)
    """Those since the last correction or revocation."""
    is_revoked: bool = False
    """Whether an approval was revoked, and there has been none since."""
    last_review: Fact[e.ConclusionReviewed] | None = None
    """What precedents and heads learn from. A revocation clears it."""
    rank: int = -1
    """The position at which the current extraction was requested or promoted."""

    @property
    def current(self) -> Revision:
        return self.history[-1]

    @property
    def has_findings(self) -> bool:
        return bool(self.history) and self.current.findings is not None

    def requested(self, extraction: Extraction) -> None:
        if extraction.request.rule != RULE:
            raise LedgerTooNewError(f"{extraction.id} follows rule {extraction.request.rule}")
        if not extraction.request.candidate and not self.has_findings:
            self.history.append(Revision(extraction.requested, "requested", extraction, None))

    def concluded(self, extraction: Extraction, fact: Fact[e.ExtractionConcluded]) -> None:
        if self._supersedes_current(extraction):
            self.rank = extraction.requested.position
            findings = fact.event.merged or fact.event.findings
            self.history.append(Revision(fact, "extracted", extraction, findings))

    def failed(self, extraction: Extraction, fact: Fact[e.ExtractionFailed]) -> None:
        if self._is_current(extraction) and not self.has_findings:
            self.history.append(Revision(fact, "failed", extraction, None))

    def reparsed(self, extraction: Extraction, fact: Fact[e.ExtractionReparsed]) -> None:
        takes_over = len(extraction.parses) == 1 and self._supersedes_current(extraction)
        if takes_over:
            self.rank = extraction.requested.position
        if takes_over or (self._is_current(extraction) and fact.event.changed):
            findings = fact.event.merged or fact.event.findings
            self.history.append(Revision(fact, "reparsed", extraction, findings))

    def promoted(self, extraction: Extraction, fact: Fact[e.ExtractionPromoted]) -> None:
        self.rank = fact.position
        findings = fact.event.merged or extraction.findings
        self.history.append(Revision(fact, "promoted", extraction, findings))

    def corrected(self, fact: Fact[e.FieldsCorrected]) -> None:
        self.corrections.update(dict.fromkeys(fact.event.fields, fact))
        self.approvals = []
        self._reviewed(fact, "corrected")

    def approved(self, fact: Fact[e.ConclusionApproved]) -> None:
        self.approval, self.is_revoked = fact, False
        self.approvals.append(fact)
        self._reviewed(fact, "approved")

    def revoked(self, fact: Fact[e.ApprovalRevoked]) -> None:
        self.approval = self.last_review = None
        self.approvals, self.is_revoked = [], True
        self.history.append(Revision(fact, "revoked", self.current.extraction, fact.event.findings))

    def _reviewed(self, fact: Fact[e.ConclusionReviewed], cause: Cause) -> None:
        self.last_review = fact
        self.history.append(Revision(fact, cause, self.current.extraction, fact.event.findings))

    def _supersedes_current(self, extraction: Extraction) -> bool:
        return not extraction.request.candidate and extraction.requested.position > self.rank

    def _is_current(self, extraction: Extraction) -> bool:
        return bool(self.history) and self.current.extraction is extraction
