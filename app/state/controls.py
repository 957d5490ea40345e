"""What an extractor's controls ask of a conclusion, and who has approved it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation

from app.state.changes import diff_fields, fields_of
from app.state.record import DocumentRecord
from ledger.format.contents import Contents
from ledger.format.events import EXTRACTORS, AmountLimit, Controls, ControlsSet
from ledger.format.fields import Field, Findings, Reason
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from projections.folds.conclusion import Conclusion

APPROVAL_NEEDED = "approval_needed"
APPROVAL_REVOKED = "approval_revoked"


class ControlsChange(Value):
    extractor: str
    controls: Controls
    position: int
    time: str
    actor_id: str
    reason: str | None


@dataclass(frozen=True)
class SignOff:
    """The people behind a set of values, and the controls that they are held to."""

    controls: Controls
    correctors: frozenset[str]
    authors: frozenset[str]
    """All who supplied a value: by a correction, or by reporting an answer."""
    approvers: frozenset[str]
    is_revoked: bool

    def corrected_by(self, actor: str) -> "SignOff":
        correctors, authors = self.correctors | {actor}, self.authors | {actor}
        return replace(self, correctors=correctors, authors=authors, approvers=frozenset())

    def approved_by(self, actor: str) -> "SignOff":
        return replace(self, approvers=self.approvers | {actor}, is_revoked=False)

    def revoked(self) -> "SignOff":
        return replace(self, approvers=frozenset(), is_revoked=True)

    def lack(self, fields: Mapping[str, Field]) -> Reason | None:
        """The approval that is still missing, if any."""
        controls, given = self.controls, len(self.approvers)
        if self.is_revoked:
            detail = "Its approval was revoked, so it must be approved again."
            return Reason(code=APPROVAL_REVOKED, detail=detail)
        if (limit := controls.second_approver) and given < 2 and _may_exceed(fields, limit):
            detail = (
                f"Two people must approve, since {limit.field} is above {limit.above} or unknown. "
                f"{'One' if given else 'Nobody'} has so far."
            )
        elif given:
            return None
        elif controls.separate_approver and self.correctors:
            detail = "It was corrected, so somebody else must approve it."
        elif controls.decision_needs == "approved":
            detail = "A person must approve it before anyone acts on it."
        else:
            return None
        return Reason(code=APPROVAL_NEEDED, detail=detail)

    def flag(self, findings: Findings) -> Findings:
        """Keeps findings in review for as long as an approval is missing."""
        reasons = [x for x in findings.reasons if x.code not in (APPROVAL_NEEDED, APPROVAL_REVOKED)]
        if lack := self.lack(findings.fields):
            reasons.append(lack)
        return findings.model_copy(update={"reasons": tuple(reasons)})


def controls_of(record: DocumentRecord, conclusion: Conclusion) -> Controls:
    extractions = record.document.extractions.values()
    own = next(each for each in extractions if each.request.extractor == conclusion.extractor)
    return record.extractor_of(own).controls


def sign_off_of(
    record: DocumentRecord, conclusion: Conclusion, fields: Mapping[str, Field]
) -> SignOff:
    """An approval counts for the very values that were approved, and for no others."""
    controls = controls_of(record, conclusion)
    # All who ever corrected it: a second correction of a list leaves the first one's cells.
    correctors = frozenset(x.fact.actor for x in conclusion.history if x.cause == "corrected")
    reports = (revision.extraction.reported for revision in conclusion.history)
    authors = correctors | {report.actor for report in reports if report}
    approvers = frozenset(
        approval.actor
        for approval in conclusion.approvals
        if not (controls.separate_approver and approval.actor in authors)
        and not diff_fields(fields_of(approval.event.findings, record.contents), fields)
    )
    return SignOff(controls, correctors, authors, approvers, conclusion.is_revoked)


def _may_exceed(fields: Mapping[str, Field], limit: AmountLimit) -> bool:
    """An amount that is absent, unreadable or dropped by a later version may be any amount."""
    value = fields[limit.field].value if limit.field in fields else None
    try:
        return not isinstance(value, str) or abs(Decimal(value)) > Decimal(limit.above)
    except InvalidOperation:
        return True


def list_controls(ledger: Ledger) -> list[ControlsChange]:
    """Every change, oldest first. An extractor's last one is in force."""
    contents = Contents(ledger.parts)
    return [
        ControlsChange(
            extractor=event.name,
            controls=event.controls,
            position=envelope.position,
            time=envelope.time,
            actor_id=envelope.actor,
            reason=contents.note(event.reason),
        )
        for envelope in ledger.about(EXTRACTORS)
        if isinstance(event := envelope.event, ControlsSet)
    ]
