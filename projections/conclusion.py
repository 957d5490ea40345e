"""What is concluded about one document by one extractor, and how that came to be.

The rule, version 1: the current extraction is the concluded one that was requested or promoted
last, candidates aside. So answers may arrive in any order, and a re-extraction that is pending or
has failed leaves the conclusion as it was. A change to the rule must be a new version beside this
one, because past answers rest on it.
"""

from dataclasses import dataclass, field
from typing import Literal

from ledger.format.events import (
    ConclusionApproved,
    ConclusionReviewed,
    Event,
    ExtractionConcluded,
    ExtractionFailed,
    ExtractionPromoted,
    ExtractionReparsed,
    FieldsCorrected,
    FindingsRef,
)
from onrecord.errors import Code, LedgerError
from projections.extraction import Extraction
from projections.fact import Fact

RULE = 1

Status = Literal["pending", "accepted", "needs_review", "failed"]
Cause = Literal["requested", "extracted", "failed", "reparsed", "promoted", "corrected", "approved"]


@dataclass(frozen=True, slots=True)
class Revision:
    """The conclusion as one event left it."""

    fact: Fact[Event]
    cause: Cause
    extraction: Extraction
    findings: FindingsRef | None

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
    corrections: dict[str, Fact[FieldsCorrected]] = field(default_factory=dict)
    """The latest correction of each field."""
    approval: Fact[ConclusionApproved] | None = None
    last_review: Fact[ConclusionReviewed] | None = None
    rank: int = -1
    """Where the extraction whose findings are current was requested or promoted."""

    @property
    def current(self) -> Revision:
        return self.history[-1]

    @property
    def has_findings(self) -> bool:
        return bool(self.history) and self.current.findings is not None

    def requested(self, extraction: Extraction) -> None:
        if extraction.request.rule != RULE:
            raise LedgerError(
                Code.LEDGER_TOO_NEW,
                f"{extraction.id} follows rule {extraction.request.rule}, which this version of "
                "onrecord does not know. Upgrade onrecord.",
            )
        if not extraction.request.candidate and not self.has_findings:
            self.history.append(Revision(extraction.requested, "requested", extraction, None))

    def concluded(self, extraction: Extraction, fact: Fact[ExtractionConcluded]) -> None:
        if self._is_next(extraction):
            self.rank = extraction.requested.position
            findings = fact.event.merged or fact.event.findings
            self.history.append(Revision(fact, "extracted", extraction, findings))

    def failed(self, extraction: Extraction, fact: Fact[ExtractionFailed]) -> None:
        if self._rests_on(extraction) and not self.has_findings:
            self.history.append(Revision(fact, "failed", extraction, None))

    def reparsed(self, extraction: Extraction, fact: Fact[ExtractionReparsed]) -> None:
        rescued = len(extraction.parses) == 1 and self._is_next(extraction)
        if rescued:
            self.rank = extraction.requested.position
        if rescued or (self._rests_on(extraction) and fact.event.changed):
            findings = fact.event.merged or fact.event.findings
            self.history.append(Revision(fact, "reparsed", extraction, findings))

    def promoted(self, extraction: Extraction, fact: Fact[ExtractionPromoted]) -> None:
        self.rank = fact.position
        findings = fact.event.merged or extraction.findings
        self.history.append(Revision(fact, "promoted", extraction, findings))

    def corrected(self, fact: Fact[FieldsCorrected]) -> None:
        self.corrections.update(dict.fromkeys(fact.event.fields, fact))
        self._reviewed(fact, "corrected")

    def approved(self, fact: Fact[ConclusionApproved]) -> None:
        self.approval = fact
        self._reviewed(fact, "approved")

    def _reviewed(self, fact: Fact[ConclusionReviewed], cause: Cause) -> None:
        self.last_review = fact
        self.history.append(Revision(fact, cause, self.current.extraction, fact.event.findings))

    def _is_next(self, extraction: Extraction) -> bool:
        return not extraction.request.candidate and extraction.requested.position > self.rank

    def _rests_on(self, extraction: Extraction) -> bool:
        return bool(self.history) and self.current.extraction is extraction
