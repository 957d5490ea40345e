"""Commands for retention schedules, and for holds on many documents."""

from datetime import datetime
from typing import Annotated

from typer import Argument, BadParameter, Option, Typer

from app.cli import options as o
from app.cli.arrivals import EraseAfterDays, KeepDays
from app.cli.commands.quality.heads import refit_without_lost_documents
from app.cli.filters import with_filters
from app.cli.render.output import count, emit, emit_table, format_time, print_note
from app.records.retention import holds, runs
from app.records.retention.due import Policy, Retention, find_due
from app.records.retention.schedules import list_schedules, make_periods, set_schedule
from app.state.catalog import name_principals
from app.state.record import load_document
from app.state.search import Filter
from ledger.format.events import Periods

retention = Typer(
    help="How long documents are kept, and when they are erased.", no_args_is_help=True
)

Extractor = Annotated[
    str | None, Argument(help="Its name. A schedule holds for every version.", show_default=False)
]
Default = Annotated[bool, Option("--default", help="For every document with no other schedule.")]
Everything = Annotated[bool, Option("--all", help="Every document.")]


@retention.command("set")
def set_(
    reason: o.Reason,
    extractor: Extractor = None,
    default: Default = False,
    keep_days: KeepDays = None,
    erase_after_days: EraseAfterDays = None,
    as_json: o.AsJson = False,
) -> None:
    """Replace a schedule, for stored documents too. Their minimum can never be shortened."""
    if keep_days is None and erase_after_days is None:
        raise BadParameter("give --keep-days, --erase-after-days or both.")
    _change(extractor, default, make_periods(keep_days, erase_after_days), reason, as_json)


@retention.command()
def remove(
    reason: o.Reason,
    extractor: Extractor = None,
    default: Default = False,
    as_json: o.AsJson = False,
) -> None:
    """Remove a schedule. Stored documents keep the minimum that it gave them."""
    _change(extractor, default, None, reason, as_json)


def _change(
    extractor: str | None, default: bool, periods: Periods | None, reason: str, as_json: bool
) -> None:
    if default == (extractor is not None):
        raise BadParameter("name an extractor, or give --default.")
    with o.open_for_writing() as (service, actor):
        change = set_schedule(service.ledger, extractor, periods, reason, actor=actor)
        emit(change, as_json, f"Schedule of {extractor or 'the default'}: {_describe(periods)}.")
        if due := runs.preview(service.ledger, service.settings.min_retention_days).erased:
            print_note(
                f"Due now: {count(len(due), 'document')}, which a server erases in a day or two. "
                "`onrecord retention due` lists them."
            )


@retention.command("list")
def list_(as_json: o.AsJson = False) -> None:
    """List every change to a schedule."""
    with o.open_for_reading() as service:
        found, names = list_schedules(service.ledger), name_principals(service.ledger)
    rows = (
        (
            each.extractor or "(default)",
            _describe(each.periods),
            "yes" if each.in_force else "",
            format_time(each.time),
            names.get(each.actor_id),
            each.reason,
        )
        for each in found
    )
    emit_table(found, as_json, rows, "extractor", "schedule", "in force", "since", "by", "reason")


@retention.command()
def show(document_id: o.DocumentId, as_json: o.AsJson = False) -> None:
    """Show until when a document is kept, and when it falls due."""
    with o.open_for_reading() as service:
        policy = Policy.load(service.ledger, service.settings.min_retention_days)
        _print([policy.judge(load_document(service.ledger, document_id))[0]], as_json)


@retention.command()
def due(
    until: Annotated[str | None, Option(help="A day or a time, in UTC. By default now.")] = None,
    as_json: o.AsJson = False,
) -> None:
    """List the documents that fall due for erasure, held ones included."""
    with o.open_for_reading() as service:
        _print(list(find_due(service.ledger, service.settings.min_retention_days, until)), as_json)


@retention.command()
def run(
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be erased.")] = False,
    trust_clock: Annotated[
        bool, Option("--trust-clock", help="The clock is right, after over a week with no run.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Erase what is due, for good. A server or a worker does this daily by itself."""
    if dry_run:
        with o.open_for_reading() as service:
            done = runs.preview(service.ledger, service.settings.min_retention_days)
        emit(done, as_json, _summarise(done))
        if done.clock_doubt:
            print_note(done.clock_doubt)
        return
    with o.open_for_writing() as (service, actor):
        ledger, days = service.ledger, service.settings.min_retention_days
        if not yes:
            o.confirm_erasure(count(len(runs.preview(ledger, days).erased), "document"), yes)
        done = runs.erase_due(ledger, days, actor=actor, trust_clock=trust_clock)
        for id_ in done.erased:
            service.trainer.cache.purge(id_)
        emit(done, as_json, _summarise(done))
        refit_without_lost_documents(service, actor)
    if done.erased and not done.scrubbed:
        print_note("Their bytes stay in PostgreSQL's files until you run `onrecord scrub`.")


@retention.command()
@with_filters(without=("made_by", "state"))
def hold(
    criteria: Filter,
    reason: o.Reason,
    hold_id: Annotated[str | None, Argument(help="An earlier hold to extend.")] = None,
    everything: Everything = False,
    as_json: o.AsJson = False,
) -> None:
    """Place one legal hold on every document that matches now, withdrawn ones included."""
    _require_selection(criteria, everything)
    with o.open_for_writing() as (service, actor):
        done = holds.hold_matching(service.ledger, criteria, reason, actor=actor, hold_id=hold_id)
    emit(done, as_json, f"Placed {done.hold_id} on {count(done.documents, 'document')}.")


@retention.command()
@with_filters(without=("made_by", "state"))
def release(
    criteria: Filter,
    reason: o.Reason,
    hold_id: Annotated[str | None, Argument(help="Needed if the matches have several.")] = None,
    everything: Everything = False,
    as_json: o.AsJson = False,
) -> None:
    """Release one legal hold from the documents that match. Their other holds stay."""
    _require_selection(criteria, everything)
    with o.open_for_writing() as (service, actor):
        done = holds.release_matching(service.ledger, criteria, hold_id, reason, actor=actor)
    emit(done, as_json, f"Released {done.hold_id} on {count(done.documents, 'document')}.")


def _require_selection(criteria: Filter, everything: bool) -> None:
    if everything == (criteria != Filter()):
        raise BadParameter("give filters, or else --all.")


def _describe(periods: Periods | None) -> str:
    if periods is None:
        return "removed"
    keep, erase = periods.keep_days, periods.erase_after_days
    minimum = f"keep {count(keep, 'day')}" if keep else "no minimum"
    return f"{minimum}, erase after {count(erase, 'day')}" if erase else f"{minimum}, never erase"


def _summarise(done: runs.RetentionRun) -> str:
    erased = f"{'Would erase' if done.dry_run else 'Erased'} {count(len(done.erased), 'document')}"
    return f"{erased}. Due, but under a legal hold: {len(done.held):,}."


def _print(found: list[Retention], as_json: bool) -> None:
    def day(time: datetime | None) -> str:
        return f"{time:%Y-%m-%d}" if time else ""

    rows = (
        (
            x.document_id,
            ", ".join(x.extractors),
            day(x.keep_until),
            day(x.erase_at),
            len(x.holds) or "",
        )
        for x in found
    )
    emit_table(found, as_json, rows, "document", "extractor", "keep until", "due", "holds")
