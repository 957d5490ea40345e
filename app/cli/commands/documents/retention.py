"""Commands that hide, keep or erase a document."""

from typing import Annotated

from typer import Argument, Option

from app.cli import options as o
from app.cli.commands.quality.heads import refit_without_lost_documents
from app.cli.render.output import count, emit, print_note
from app.records.documents import retention
from app.settings import load_settings
from app.state.intake import erased_with
from app.state.record import load_document
from app.wiring import open_service


def withdraw(document_id: o.DocumentId, reason: o.Reason, as_json: o.AsJson = False) -> None:
    """Hide a document from lists, writers and reviewers. It can be reinstated."""
    with o.open_for_writing() as (service, actor):
        done = retention.withdraw(service.ledger, document_id, reason, actor=actor)
        emit(done, as_json, f"Withdrew {document_id}.")
        refit_without_lost_documents(service, actor)


def reinstate(document_id: o.DocumentId, reason: o.Reason, as_json: o.AsJson = False) -> None:
    """Bring back a withdrawn document."""
    with o.open_for_writing() as (service, actor):
        done = retention.reinstate(service.ledger, document_id, reason, actor=actor)
    emit(done, as_json, f"Reinstated {document_id}.")


def hold(document_id: o.DocumentId, reason: o.Reason, as_json: o.AsJson = False) -> None:
    """Place a legal hold, under which a document cannot be erased."""
    with o.open_for_writing() as (service, actor):
        placed = retention.place_hold(service.ledger, document_id, reason, actor=actor)
    emit(placed, as_json, f"Placed {placed.hold_id} on {document_id}.")


def release(
    document_id: o.DocumentId,
    reason: o.Reason,
    hold_id: Annotated[str | None, Argument(help="Needed if there are several.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """Release a legal hold."""
    with o.open_for_writing() as (service, actor):
        released = retention.release_hold(service.ledger, document_id, hold_id, reason, actor=actor)
    emit(released, as_json, f"Released {released.hold_id} on {document_id}.")


def erase(
    document_id: o.DocumentId,
    reason: Annotated[str, Option(help="Why. It outlives the document, so name no one in it.")],
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Erase a document's content for good. Every proof stays valid."""
    o.confirm_erasure(document_id, yes)
    with o.open_for_writing() as (service, actor):
        if others := erased_with(service.ledger, load_document(service.ledger, document_id)):
            o.confirm_erasure(
                f"with it {count(len(others), 'document')} that it is in or holds,", yes
            )
        days = service.settings.min_retention_days
        done = retention.erase(
            service.ledger, document_id, reason, actor=actor, min_retention_days=days
        )
        for id_ in (erased := (document_id, *done.relatives)):
            service.trainer.cache.purge(id_)
        emit(done, as_json, f"Erased {', '.join(erased)}.")
        refit_without_lost_documents(service, actor)
    if done.heads:
        print_note(
            f"The weights of {', '.join(done.heads)} still hold traces of it. To delete them: "
            f"onrecord heads erase --learned-from {document_id}"
        )
    if not done.scrubbed:
        print_note("Its bytes stay in PostgreSQL's files until you run `onrecord scrub`.")
    if done.other_copies:
        print_note(f"The same file is also on record as {', '.join(done.other_copies)}.")


def scrub(as_json: o.AsJson = False) -> None:
    """Rewrite the database's files without erased bytes. Appends wait meanwhile."""
    with open_service(load_settings()) as service:
        retention.scrub_erased(service.ledger)
    emit({"scrubbed": True}, as_json, "Scrubbed.")
