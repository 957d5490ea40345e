"""The `onrecord` command: registers subcommands, and maps errors to exit statuses."""

import logging
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

from sqlalchemy.exc import OperationalError
from typer import Abort, Context, Exit, Option, Typer, TyperException

from app.cli.commands.audit import explain, export, pack, proofs, verify, witness
from app.cli.commands.documents import demo, extract, record, retention, review, schedules
from app.cli.commands.engines import lab, probe
from app.cli.commands.intake import corrections, watch
from app.cli.commands.operations import catalog, maintenance, serve, work, workspaces
from app.cli.commands.people import controls, people, reads
from app.cli.commands.quality import evaluate, heads, upgrade
from app.cli.reads import command_name
from app.cli.render.output import print_error, print_line
from app.logs import configure_logs
from onrecord.errors import Code, LedgerError, OnrecordError, RefusalError

# Errors in how a command was called. They exit with 2; all others with 1.
USAGE_CODES = {
    Code.USAGE,
    Code.BAD_DATABASE_URL,
    Code.BAD_OPTIONS,
    Code.EXTRACTOR_NEEDED,
    Code.INVALID_EXTRACTOR,
    Code.INVALID_POSITION,
    Code.INVALID_REQUEST,
    Code.INVALID_SETTING,
    Code.INVALID_TIME,
    Code.UNKNOWN_ENGINE,
    Code.UNKNOWN_EXTRACTOR,
    Code.UNKNOWN_LOCALE,
    Code.UNKNOWN_WORKSPACE,
}

COMMAND_NAMES = {"list_documents": "list", "evaluate": "eval"}

cli = Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)


def _add(panel: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        cli.command(COMMAND_NAMES.get(command.__name__), rich_help_panel=panel)(command)


_add("Extract", demo.demo, extract.extract, extract.text)
_add("Extract", watch.watch, extract.reextract, extract.reparse, record.record)
_add("Ask", explain.explain, explain.list_documents, export.export, export.changes)
_add("Ask", upgrade.diff, explain.impact)
_add("Review", review.correct, review.approve, review.revoke_approval)
_add("Review", upgrade.promote, upgrade.rollback, review.decide)
_add("Review", corrections.classify, corrections.split, heads.train)
cli.add_typer(controls.controls, name="controls", rich_help_panel="Review")
cli.add_typer(heads.heads, name="heads", rich_help_panel="Review")
_add("Prove", verify.verify, proofs.replay, proofs.bundle, pack.pack)
_add("Prove", proofs.checkpoint, proofs.prove)
_add("Prove", witness.attest)
cli.add_typer(witness.witness, name="witness", rich_help_panel="Prove")
cli.add_typer(reads.reads, name="reads", rich_help_panel="Prove")
_add("Measure", evaluate.evaluate, upgrade.error_rate, probe.probe)
cli.add_typer(lab.lab, name="lab", rich_help_panel="Measure")
_add("Retain", retention.withdraw, retention.reinstate, retention.hold, retention.release)
_add("Retain", retention.erase, retention.scrub)
cli.add_typer(schedules.retention, name="retention", rich_help_panel="Retain")
_add("Operate", serve.serve, serve.worker, work.queue, maintenance.rebuild, maintenance.migrate)
_add("Operate", maintenance.backup, maintenance.restore, maintenance.reset_clock)
cli.add_typer(catalog.extractors, name="extractors", rich_help_panel="Operate")
cli.add_typer(catalog.models, name="models", rich_help_panel="Operate")
cli.add_typer(catalog.keys, name="keys", rich_help_panel="Operate")
cli.add_typer(workspaces.workspaces, name="workspaces", rich_help_panel="Operate")
cli.add_typer(people.people, name="people", rich_help_panel="Operate")
cli.add_typer(work.webhooks, name="webhooks", rich_help_panel="Operate")
cli.add_typer(proofs.signing_key, name="signing-key", rich_help_panel="Operate")


def _print_version(requested: bool) -> None:
    if requested:
        print_line(f"onrecord {version('onrecord')}")
        raise Exit


@cli.callback()
def onrecord(
    context: Context,
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Extract fields from documents with a language model, and keep every answer on record."""
    command_name.set(context.invoked_subcommand or "")


def run(arguments: list[str]) -> int:
    configure_logs(logging.WARNING)
    error: OnrecordError
    try:
        return int(cli(arguments, prog_name="onrecord", standalone_mode=False) or 0)
    except OnrecordError as known:
        error = known
    except OperationalError as fault:
        cause = str(fault.orig).partition("\n")[0]
        error = LedgerError(Code.DATABASE_UNAVAILABLE, f"The database failed: {cause}.")
    except TyperException as usage_error:
        if not (message := usage_error.format_message().strip()):
            return 2  # The help has been printed in its place.
        error = RefusalError(Code.USAGE, f"{' '.join(message.split())} See --help.")
    except Abort:
        return 1
    print_error(error, as_json="--json" in arguments)
    return 2 if error.code in USAGE_CODES else 1
