"""Commands that rebuild, migrate, back up and restore the database, and reset its time."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from rich.console import Group
from typer import Argument, Exit, Option

from app.cli import options as o
from app.cli.files import read_note
from app.cli.reads import recording_reads
from app.cli.render.output import count, emit, format_time, print_note, progress, text
from app.records import clock
from app.records.append import note
from app.records.catalog.principals import shell_actor
from app.settings import Settings, load_default_settings, load_settings
from app.wiring import open_service
from app.workspaces import directory
from app.workspaces.ledgers import open_ledger
from app.workspaces.settings import RESTORED, workspace_settings
from ledger.maintenance import backup as backups
from ledger.store.ledger import DEFAULT_WORKSPACE
from ledger.store.reads import EVERYTHING
from projections import rebuild as rebuilds
from projections.runner import catch_up


def rebuild(
    check: Annotated[bool, Option("--check", help="Only compare, and name what drifted.")] = False,
    as_json: o.AsJson = False,
) -> None:
    """Rebuild the current state from stored facts alone, with no model."""
    with (
        open_service(load_settings(), create=False, may_copy=check) as service,
        progress("Documents", None) as tick,
    ):
        done = rebuilds.rebuild(service.ledger, check=check, on_progress=tick)
    emit(done, as_json, lambda _: _show(done, check))
    if check and done.num_drifted:
        raise Exit(1)


def _show(done: rebuilds.Rebuilt, check: bool) -> Group:
    rows = count(done.num_drifted, "row")
    mended = f"{rows} drifted. `onrecord rebuild` mends that." if check else f"Mended {rows}."
    lines = [
        " ".join((each.table, *map(str, each.key.values()), each.kind, *each.columns))
        for each in done.drifted
    ]
    lines += [
        f"{'Checked' if check else 'Rebuilt'} {count(done.documents, 'document')} "
        f"from {count(done.events, 'event')}. {mended if done.num_drifted else 'No row drifted.'}",
        f"digest {done.digest}",
    ]
    return Group(*map(text, lines))


def migrate(as_json: o.AsJson = False) -> None:
    """Create or upgrade the schema of every workspace. SQLite does this by itself."""
    settings = load_default_settings()
    with open_service(settings, migrate=True) as service:
        events = service.ledger.size()
        for name in directory.read_entries(service.ledger):
            own = workspace_settings(settings, name, {})
            with open_ledger(own, service.ledger, migrate=True, create=False) as (_, ledger):
                events += ledger.size()
    emit({"events": events}, as_json, f"The schema is up to date, with {count(events, 'event')}.")


def backup(
    output: Annotated[Path, Option("--output", "-o", help="The new tar file to write.")],
    as_json: o.AsJson = False,
) -> None:
    """Write one workspace's ledger and signing key to a file, and verify the copy."""
    with open_service(load_settings(), create=False, may_copy=True) as service:
        service.signer.checkpoint()  # Refuses a home that lacks the ledger's key.
        entry, keys = directory.own_entry(service.ledger), service.settings.home / "keys"
        done = backups.back_up(service.ledger, keys, output, entry.settings if entry else None)
        with recording_reads(service) as loaded:
            loaded.add(EVERYTHING)
    _emit_snapshot("Wrote", output, done, as_json)
    print_note("It holds the signing key and every document, unencrypted. Keep it private.")


def restore(
    path: Annotated[Path, Argument(metavar="BACKUP", show_default=False)],
    checkpoints: Annotated[
        list[Path] | None,
        Option("--checkpoint", help="One that was kept elsewhere. An older backup is refused."),
    ] = None,
    new_signer: Annotated[
        bool, Option("--new-signer", help="Go on under a new key, as when later events are lost.")
    ] = False,
    as_json: o.AsJson = False,
) -> None:
    """Fill an empty home or database, or a new workspace, from a backup, and verify it."""
    settings = load_settings()
    saved = [read_note(each) for each in checkpoints or ()]

    def fill(own: Settings) -> backups.Snapshot:
        keys = own.home / "keys"
        return backups.restore(path, own.url, keys, checkpoints=saved, new_signer=new_signer)

    is_default = settings.workspace == DEFAULT_WORKSPACE
    done = fill(settings) if is_default else _restore_workspace(settings, fill)
    with open_service(settings) as service:
        if new_signer:
            actor = shell_actor(service.ledger)
            service.signer.start(note(actor, "Restored from a backup with --new-signer."), actor)
        service.sign()  # This also tells other homes whose ledger it is.
        catch_up(service.ledger)
    _emit_snapshot("Restored", path, done, as_json)
    print_note("Erasures, holds and revocations made after the backup are undone. Make them again.")
    if unset := sorted(name for name in done.settings if is_default or name not in RESTORED):
        where = "in the environment" if is_default else "with `onrecord workspaces set`"
        print_note(f"Set these again {where}, from the backup's settings.json: {', '.join(unset)}.")
    if new_signer:
        print_note(f"Auditors must pin the new verifier key: {done.key}")
    elif not saved:
        print_note(
            "If the ledger went on after the backup, its key must not sign again. "
            "Before you use it, run `onrecord verify --checkpoint` on your newest checkpoint."
        )


def _restore_workspace(
    settings: Settings, fill: Callable[[Settings], backups.Snapshot]
) -> backups.Snapshot:
    """Lists the workspace only once it is whole, so that no server meets it without its limits."""
    name = settings.workspace
    with open_service(load_default_settings()) as default:
        directory.require_free(default.ledger, name)
        done = fill(workspace_settings(settings, name, {}))
        limits = {key: value for key, value in done.settings.items() if key in RESTORED}
        directory.add(default.ledger, name, limits)
    return done


def reset_clock(reason: o.Reason, as_json: o.AsJson = False) -> None:
    """Bring the ledger's time back to the clock's, after a clock that ran fast."""
    with o.open_for_writing() as (service, actor):
        done = clock.reset_clock(service.ledger, reason, actor=actor)
    times = f"from {format_time(done.time_before)} to {format_time(done.time)} UTC"
    emit(done, as_json, f"Event {done.position} sets the ledger's time back {times}.")


def _emit_snapshot(verb: str, path: Path, snapshot: backups.Snapshot, as_json: bool) -> None:
    until = f" up to {format_time(snapshot.last_event_at)} UTC" if snapshot.last_event_at else ""
    what = f"{count(snapshot.events, 'event')}{until} and {count(snapshot.parts, 'part')}"
    emit({"path": str(path), **snapshot.model_dump()}, as_json, f"{verb} {path}: {what}, verified.")
