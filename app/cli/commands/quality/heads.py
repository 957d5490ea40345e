"""Commands that train extractors, and list, retire and erase heads."""

import asyncio
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

from app.cli import options as o
from app.cli.batch import answer_as_candidates
from app.cli.render.heads import show_training
from app.cli.render.output import emit, emit_table, print_note, progress
from app.records.catalog import extractors
from app.records.training import retirement
from app.state.learning import heads as state
from app.wiring import Service
from app.worker.training import lost_versions
from ledger.database.connections import is_sqlite
from onrecord.errors import OnrecordError
from projections.folds.catalog import ExtractorVersion

heads = Typer(help="What extractors have learned from reviews.", no_args_is_help=True)

LearnedFrom = Annotated[
    str | None,
    Option(metavar="DOCUMENT_ID", help="The heads whose weights hold some of this document."),
]


def train(
    extractor: Annotated[str, Option(metavar="NAME_OR_FILE")], as_json: o.AsJson = False
) -> None:
    """Learn from an extractor's approved and corrected documents."""
    with o.open_for_writing() as (service, actor):
        version = _version_to_train(service, extractor, actor)
        done = asyncio.run(service.trainer.train(version, actor=actor, progress=progress))
        if done.thresholds and done.thresholds.unanswered:
            answer_as_candidates(service, done.thresholds.unanswered, version.id, actor)
            again = asyncio.run(service.trainer.train(version, actor=actor, progress=progress))
            done = again.model_copy(update={"changed": done.changed or again.changed})
    emit(done, as_json, show_training)


def _version_to_train(service: Service, name_or_file: str, actor: str) -> ExtractorVersion:
    """A candidate's file trains that candidate. Registering it again would make it live."""
    if o.is_file_name(name_or_file):
        definition = o.read_extractor(Path(name_or_file))
        if known := extractors.find_registered(service.ledger, definition):
            return known
    return extractors.resolve(service.ledger, o.resolve_extractor(service, name_or_file, actor))


def refit_without_lost_documents(service: Service, actor: str) -> None:
    """After a withdrawal or an erasure, which stands even if this fails."""
    for version in lost_versions(service.ledger):
        try:
            done = asyncio.run(service.trainer.train(version, actor=actor, progress=progress))
        except OnrecordError as error:
            print_note(
                f"The head of {version.id} is out of use until `train` works: {error.detail}"
            )
            continue
        if done.head:
            print_note(f"Fitted the head of {version.id} again without it: {done.head.head_id}.")


@heads.command("list")
def list_heads(learned_from: LearnedFrom = None, as_json: o.AsJson = False) -> None:
    """List the heads. With --json, their documents and figures too."""
    with o.open_for_reading() as service:
        ids = None if learned_from is None else state.learned_from(service.ledger, learned_from)
        found = state.list_heads(service.ledger, ids)
    rows = (
        (
            each.head_id,
            f"{each.extractor}@{each.extractor_version}",
            len(each.documents),
            ", ".join(each.fields),
            each.standing.replace("_", " "),
        )
        for each in found
    )
    emit_table(found, as_json, rows, "head", "extractor", "documents", "fields", "standing")


@heads.command("retire")
def retire_head(
    head_id: Annotated[str, Argument(metavar="HEAD_ID")],
    reason: o.Reason,
    as_json: o.AsJson = False,
) -> None:
    """Take a head out of use. What it concluded stays on record."""
    with o.open_for_writing() as (service, actor):
        done = retirement.retire_head(service.ledger, head_id, reason, actor=actor)
    emit(done, as_json, f"Retired. See what rests on it: onrecord impact --head {head_id}")


@heads.command("erase")
def erase_heads(
    reason: o.Reason,
    head_ids: Annotated[list[str] | None, Argument(metavar="[HEAD_ID]...")] = None,
    learned_from: LearnedFrom = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Delete heads' weights for good. Their answers stay, and no longer replay."""
    if bool(head_ids) == (learned_from is not None):
        raise BadParameter("give head ids, or else --learned-from.")
    o.confirm_erasure(", ".join(head_ids or [f"the heads that learned from {learned_from}"]), yes)
    with o.open_for_writing() as (service, actor):
        ids = head_ids or state.learned_from(service.ledger, learned_from or "")
        erased = retirement.erase_heads(service.ledger, ids, reason, actor=actor)
        is_scrubbed = is_sqlite(service.ledger.database)
    for each in erased:
        emit(each, as_json, f"Erased the weights of {each.head_id}.")
    if not erased:
        print_note("No stored weights learned from that document.")
    elif not is_scrubbed:
        print_note("Their bytes stay in PostgreSQL's files until you run `onrecord scrub`.")
