"""Records that a caller acted on a conclusion, so that later changes can be traced to it."""

from app.records.append import new_id, note, replace_surrogates, retrying
from app.records.idempotency import Idempotency, require_same
from app.state.changes import DecisionView, fields_of, view_decision
from app.state.controls import controls_of, sign_off_of
from app.state.record import (
    DocumentRecord,
    load_document,
    load_record,
    pick_conclusion,
    require_active,
)
from ledger.format.contents import Contents
from ledger.format.events import Controls, DecisionRecorded
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.conclusion import Conclusion


@retrying
def decide(
    ledger: Ledger,
    document_id: str,
    action: str,
    *,
    actor: str,
    extractor: str | None = None,
    revision: int | None = None,
    idempotency_key: str | None = None,
) -> DecisionView:
    """Records a decision. `revision` is the one that the caller saw, even if it is now stale."""
    idempotency = Idempotency(actor, "decide", idempotency_key)
    if earlier := idempotency.lookup(ledger):
        decision = _view(ledger, earlier.document_id, earlier.created_id)
        same = (decision.document_id, decision.action) == (document_id, replace_surrogates(action))
        require_same(same and revision in (None, decision.revision))
        return decision

    record = load_record(ledger, document_id)
    require_active(record.document)
    conclusion = pick_conclusion(record.document, extractor)
    position = conclusion.current.position if revision is None else revision
    if not any(each.position == position and each.findings for each in conclusion.history):
        raise RefusalError(
            Code.NOT_CONCLUDED, f"{document_id} has no concluded values at revision {position}."
        )
    _require_first_decision(record)
    _require_controlled_extractor(record, conclusion)
    _require_sign_off(record, conclusion, position)
    action_part = note(document_id, action, "action")
    event = DecisionRecorded(
        document_id=document_id,
        extractor=conclusion.extractor,
        decision_id=new_id("dec"),
        revision=position,
        action=action_part.ref,
    )
    ledger.append(
        [event],
        actor=actor,
        parts=[action_part],
        unchanged=record.expected_version,
        also=lambda connection: idempotency.store(connection, document_id, event.decision_id),
    )
    return _view(ledger, document_id, event.decision_id)


def _require_first_decision(record: DocumentRecord) -> None:
    """Counts decisions under any extractor, so that changing a document's kind allows no more."""
    document = record.document
    for conclusion in document.by_extractor.values():
        if (
            document.decisions
            and conclusion.history
            and controls_of(record, conclusion).decide_once
        ):
            first = document.decisions[0]
            raise RefusalError(
                Code.ALREADY_DECIDED,
                f"{document.id} was acted on at {first.time} ({first.event.decision_id}), and "
                f"{conclusion.extractor} allows one decision.",
            )


def _require_controlled_extractor(record: DocumentRecord, chosen: Conclusion) -> None:
    """Otherwise a writer could extract the document again, with a copy under another name."""
    conclusions = record.document.conclusions
    controlled = [x.extractor for x in conclusions if controls_of(record, x) != Controls()]
    if controlled and chosen.extractor not in controlled:
        raise RefusalError(
            Code.NOT_APPROVED,
            f"{record.document.id} is under the controls of {controlled[0]}, and "
            f"{chosen.extractor} has none. Decide on the conclusion by {controlled[0]}.",
        )


def _require_sign_off(record: DocumentRecord, conclusion: Conclusion, revision: int) -> None:
    id_, now = record.document.id, conclusion.current
    fields = fields_of(now.findings, record.contents)
    sign_off = sign_off_of(record, conclusion, fields)
    controls = sign_off.controls
    needs_acceptance = controls.decision_needs != "nothing"
    if not (needs_acceptance or controls.separate_approver or controls.second_approver):
        return
    if revision != now.position:
        raise RefusalError(
            Code.STALE_REVISION,
            f"The conclusion is at revision {now.position}, not {revision}, and the controls on "
            f"{conclusion.extractor} allow a decision only on the current one.",
        )
    if lack := sign_off.lack(fields):
        raise RefusalError(Code.NOT_APPROVED, f"{id_} cannot be acted on yet. {lack.detail}")
    if needs_acceptance and now.status != "accepted":
        raise RefusalError(Code.NOT_APPROVED, f"{id_} cannot be acted on yet. It needs review.")


def _view(ledger: Ledger, document_id: str, decision_id: str) -> DecisionView:
    document = load_document(ledger, document_id)
    decision = next(each for each in document.decisions if each.event.decision_id == decision_id)
    return view_decision(document, decision, Contents(ledger.parts))
