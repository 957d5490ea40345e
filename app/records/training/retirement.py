"""Takes a head out of use, or deletes its weights."""

from sqlalchemy import select

from app.records.append import note, retrying
from app.records.documents.retention import scrub_erased
from app.state.learning.heads import HeadStatus, find_head, list_heads
from ledger.database.connections import is_sqlite, read_transaction
from ledger.format.events import HEADS, Event, HeadErased, HeadRetired
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import expected_version
from projections.folds.heads import fold_heads
from projections.runner import catch_up
from projections.tables import documents, other_sources


def retire_head(ledger: Ledger, head_id: str, reason: str, *, actor: str) -> HeadStatus:
    _end(ledger, head_id, reason, actor, erase=False)
    return list_heads(ledger, [head_id])[0]


def erase_heads(ledger: Ledger, ids: list[str], reason: str, *, actor: str) -> list[HeadStatus]:
    """Retires heads and deletes their weights for good. Their answers then no longer replay."""
    heads = fold_heads(ledger.about(HEADS))
    for head_id in ids:
        _require_no_hold(ledger, find_head(heads, head_id).id)
    for head_id in ids:
        _end(ledger, head_id, reason, actor, erase=True)
    if ids and is_sqlite(ledger.database):
        scrub_erased(ledger)
    return list_heads(ledger, ids)


@retrying
def _end(ledger: Ledger, head_id: str, reason: str, actor: str, *, erase: bool) -> None:
    history = ledger.about(HEADS)
    head, why = find_head(fold_heads(history), head_id), note(actor, reason)
    events: list[Event] = [] if head.retired else [HeadRetired(head_id=head_id, reason=why.ref)]
    unchanged = expected_version(HEADS, history)
    if erase and not ledger.about(head_id):
        events.append(HeadErased(head_id=head_id, reason=why.ref))
        unchanged |= expected_version(head_id, [])
    if events:
        ledger.append(events, actor=actor, parts=[why], unchanged=unchanged)


def _require_no_hold(ledger: Ledger, head_id: str) -> None:
    catch_up(ledger)
    answered = select(other_sources.c.document_id).where(other_sources.c.source_id == head_id)
    held = select(documents.c.document_id).where(
        documents.c.num_holds > 0, documents.c.document_id.in_(answered)
    )
    with read_transaction(ledger.database) as connection:
        if document_id := connection.scalar(held.limit(1)):
            raise RefusalError(
                Code.ON_HOLD,
                f"{head_id} answered {document_id}, which is under a legal hold and would no "
                "longer replay. Release the hold first, or only retire the head.",
            )
