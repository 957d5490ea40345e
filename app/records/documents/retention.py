"""Withdrawal, legal holds and erasure of a document."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from app.queue.backends import queue_of
from app.records import idempotency
from app.records.append import new_id, note, retrying
from app.records.documents.conclude import flag_copies
from app.state.intake import erased_with
from app.state.learning.heads import learned_from
from app.state.record import load_document, load_record, require_active, require_content
from app.state.views import find_copies
from ledger.database.connections import is_sqlite
from ledger.format import events as e
from ledger.format.contents import Contents
from ledger.format.value import Value
from ledger.maintenance.scrub import scrub
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.document import Document, State
from projections.folds.retention import Schedules, fold_schedules
from projections.runner import catch_up


class StateChange(Value):
    document_id: str
    state: State


class Hold(Value):
    document_id: str
    hold_id: str


class Erasure(Value):
    document_id: str
    position: int
    scrubbed: bool
    """False on PostgreSQL, where the deleted bytes stay in the files until `onrecord scrub`."""
    other_copies: tuple[str, ...]
    """Documents with the same bytes. Each is a record of its own, and has not been erased."""
    heads: tuple[str, ...]
    """Heads that learned from it. They are out of use, but their weights are still stored."""
    relatives: tuple[str, ...] = ()
    """Erased with it: the files that held it, and the documents that came out of it."""


@retrying
def withdraw(ledger: Ledger, document_id: str, reason: str, *, actor: str) -> StateChange:
    document = load_document(ledger, document_id)
    require_active(document)
    reason_part = note(document_id, reason)
    event = e.DocumentWithdrawn(document_id=document_id, reason=reason_part.ref)
    ledger.append([event], actor=actor, parts=[reason_part], unchanged=document.expected_version)
    return StateChange(document_id=document_id, state="withdrawn")


@retrying
def reinstate(ledger: Ledger, document_id: str, reason: str, *, actor: str) -> StateChange:
    document = load_document(ledger, document_id)
    require_content(document)
    if document.state != "withdrawn":
        raise RefusalError(Code.NOT_WITHDRAWN, f"{document_id} has not been withdrawn.")
    reason_part = note(document_id, reason)
    event = e.DocumentReinstated(document_id=document_id, reason=reason_part.ref)
    ledger.append([event], actor=actor, parts=[reason_part], unchanged=document.expected_version)
    record = load_record(ledger, document_id)
    for conclusion in record.document.conclusions:
        flag_copies(ledger, document_id, record.definition_of(conclusion.current.extraction))
    return StateChange(document_id=document_id, state="active")


@retrying
def place_hold(ledger: Ledger, document_id: str, reason: str, *, actor: str) -> Hold:
    """Adds a legal hold. A document can have several, and each is released on its own."""
    document = load_document(ledger, document_id)
    require_content(document)
    reason_part = note(document_id, reason)
    event = e.HoldPlaced(document_id=document_id, hold_id=new_id("hold"), reason=reason_part.ref)
    ledger.append([event], actor=actor, parts=[reason_part], unchanged=document.expected_version)
    return Hold(document_id=document_id, hold_id=event.hold_id)


@retrying
def release_hold(
    ledger: Ledger, document_id: str, hold_id: str | None, reason: str, *, actor: str
) -> Hold:
    """Releases a legal hold. `hold_id` may be None if there is only one."""
    document = load_document(ledger, document_id)
    matching = [each for each in document.holds if hold_id in (None, each)]
    if len(matching) != 1:
        in_force = ", ".join(document.holds) or "none"
        detail = f"Name a hold on {document_id}. In force: {in_force}."
        raise RefusalError(Code.UNKNOWN_HOLD, detail)
    reason_part = note(document_id, reason)
    event = e.HoldReleased(document_id=document_id, hold_id=matching[0], reason=reason_part.ref)
    ledger.append([event], actor=actor, parts=[reason_part], unchanged=document.expected_version)
    return Hold(document_id=document_id, hold_id=event.hold_id)


@retrying
def erase(
    ledger: Ledger, document_id: str, reason: str, *, actor: str, min_retention_days: int
) -> Erasure:
    """Deletes a document's content for good. Calling it again finishes an interrupted erasure."""
    document = load_document(ledger, document_id)
    relatives = erased_with(ledger, document)
    gone = [each for each in (document, *relatives) if each.state != "erased"]
    contents = Contents(ledger.intact_parts)
    copies = dict.fromkeys(id_ for each in gone for id_ in find_copies(ledger, each, contents))
    ids = dict.fromkeys(each.id for each in (document, *relatives))
    schedules = load_schedules(ledger)
    for each in gone:
        _require_erasable(ledger, schedules, each, min_retention_days, document_id)
    if gone:
        append_erasures(ledger, gone, schedules, reason, actor)
    finish_erasures(ledger)
    erased = next(x for x in ledger.about(document_id) if isinstance(x.event, e.DocumentErased))
    return Erasure(
        document_id=document_id,
        position=erased.position,
        scrubbed=is_sqlite(ledger.database),
        other_copies=tuple(id_ for id_ in copies if id_ not in ids),
        heads=tuple(dict.fromkeys(head for id_ in ids for head in learned_from(ledger, id_))),
        relatives=tuple(each.id for each in relatives),
    )


def append_erasures(
    ledger: Ledger, documents: list[Document], schedules: Schedules, reason: str, actor: str
) -> None:
    """Conflicts if a document or a schedule has changed since the caller found them erasable."""
    reason_part, queue = note(actor, reason), queue_of(ledger)
    events, unchanged = list[e.Event](), dict(schedules.expected_version)
    for document in documents:
        events += _fail_pending(document)
        events.append(e.DocumentErased(document_id=document.id, reason=reason_part.ref))
        unchanged |= document.expected_version

    def delete_rows(connection: Connection) -> None:
        for document in documents:
            idempotency.forget(connection, document.id)
            for extraction_id in document.extractions:
                queue.remove(connection, extraction_id)

    ledger.append(events, actor=actor, parts=[reason_part], unchanged=unchanged, also=delete_rows)


def finish_erasures(ledger: Ledger) -> None:
    # PostgreSQL's scrub locks every table while it rewrites it, so the operator picks the moment.
    if is_sqlite(ledger.database):
        scrub_erased(ledger)
    else:
        catch_up(ledger)


def scrub_erased(ledger: Ledger) -> None:
    """Removes erased documents from the projections, and then from the database's files."""
    catch_up(ledger)
    scrub(ledger.database)


def load_schedules(ledger: Ledger) -> Schedules:
    return fold_schedules(ledger.about(e.SCHEDULES))


def arrival_time(ledger: Ledger, document: Document) -> datetime:
    """A clock that was behind may have stamped it far too early, so the next sound time counts."""
    first = document.envelopes[0]
    time, position = ledger.true_time(first.position), first.position
    if not first.clock or time < datetime.fromisoformat(first.time):
        return time
    while batch := ledger.read(position):
        if sound := next((each for each in batch if not each.clock), None):
            return ledger.true_time(sound.position)
        position = batch[-1].position
    return max(time, ledger.clocks().now)


def kept_until(
    ledger: Ledger, schedules: Schedules, document: Document, min_retention_days: int
) -> datetime | None:
    days = max(min_retention_days, schedules.keep_days(document))
    return arrival_time(ledger, document) + timedelta(days) if days else None


def _require_erasable(
    ledger: Ledger, schedules: Schedules, document: Document, min_retention_days: int, asked: str
) -> None:
    who = asked if document.id == asked else f"Erasing {asked} would erase {document.id}, which"
    if document.holds:
        raise RefusalError(
            Code.ON_HOLD,
            f"{who} is under a legal hold ({', '.join(document.holds)}). Release it first.",
        )
    until = kept_until(ledger, schedules, document, min_retention_days)
    if until and ledger.clocks().now < until:
        raise RefusalError(
            Code.IN_RETENTION,
            f"{who} must be kept until {until:%Y-%m-%d %H:%M} UTC "
            "by the minimum retention. It can be withdrawn meanwhile.",
        )


def _fail_pending(document: Document) -> list[e.ExtractionFailed]:
    """Fails the pending extractions, so that the ledger keeps no part of an answer in flight."""
    return [
        e.ExtractionFailed(
            document_id=document.id, extraction_id=each.id, attempt=None, code="erased", detail=None
        )
        for each in document.extractions.values()
        if each.status == "pending"
    ]
