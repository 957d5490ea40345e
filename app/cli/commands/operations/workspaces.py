"""Commands that create, list, configure and close workspaces."""

import sys
import time
from typing import Annotated

from pydantic import SecretStr
from typer import Argument, BadParameter, Typer

from app.cli import options as o
from app.cli.render.output import emit, emit_table, format_time, labelled, print_note
from app.queue.backends import queue_of
from app.queue.protocol import Priority
from app.settings import Settings, load_default_settings, load_settings
from app.webhooks.destinations import read_destinations
from app.wiring import Service, open_service
from app.witness.configured import read_attesters
from app.worker.loop import DRAIN_SECONDS
from app.workspaces import directory
from app.workspaces.directory import Entry
from app.workspaces.ledgers import open_ledger
from app.workspaces.settings import require_known, workspace_settings
from ledger.database.connections import is_sqlite, read_transaction
from ledger.format.value import Value
from ledger.store.ledger import DEFAULT_WORKSPACE, Ledger

workspaces = Typer(help="Separate ledgers on the same servers and models.", no_args_is_help=True)

Name = Annotated[str, Argument(metavar="NAME", show_default=False)]

HIDDEN = "(hidden)"
# Far longer than a server takes to see that a workspace has closed.
NOTICE_SECONDS = 1.0


class WorkspaceView(Value):
    name: str
    created_at: str | None = None
    closed_at: str | None = None
    settings: dict[str, str] = {}  # noqa: RUF012 (Pydantic copies it)
    """Those set for it alone. Secrets and URLs are hidden."""


@workspaces.command()
def create(name: Name, as_json: o.AsJson = False) -> None:
    """Make an empty workspace."""
    with open_service(load_default_settings()) as default:
        entry = _add(default, name)
    emit(_view(entry), as_json, f"Created {name}.")
    if not is_sqlite(default.ledger.database):
        print_note("If servers connect as another role, run ops/grants.sql again.")
    print_note(f"Give it a key: ONRECORD_WORKSPACE={name} onrecord keys create --role admin")


@workspaces.command("list")
def list_workspaces(as_json: o.AsJson = False) -> None:
    """List the workspaces, and which settings each has of its own."""
    with open_service(load_default_settings(), may_copy=True) as default:
        entries = directory.read_entries(default.ledger).values()
    found = [WorkspaceView(name=DEFAULT_WORKSPACE), *map(_view, entries)]
    rows = (
        (w.name, format_time(w.created_at), format_time(w.closed_at), ", ".join(w.settings))
        for w in found
    )
    emit_table(found, as_json, rows, "workspace", "created", "closed", "settings")


@workspaces.command("set")
def set_settings(
    name: Name,
    changes: Annotated[
        list[str] | None,
        Argument(
            metavar="[SETTING=VALUE]...",
            help="An empty VALUE removes the setting, and - reads it from standard input.",
        ),
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    """Change or show a workspace's own settings. Running servers follow at once."""
    given = dict(map(_parse_change, changes or ()))
    with open_service(load_default_settings()) as default:
        entry = directory.find(default.ledger, name)
        merged = {**entry.settings, **given}
        own = {key: value for key, value in sorted(merged.items()) if value}
        if given:
            # Removing a setting that it never had is checked too: the name may be mistyped.
            require_known(given.keys() - entry.settings.keys())
            _check(workspace_settings(default.settings, name, own))
            directory.set_settings(default.ledger, entry, own)
        view = _view(directory.find(default.ledger, name))
    if view.settings:
        emit(view, as_json, lambda _: labelled(view.settings.items()))
    else:
        emit(view, as_json, f"{name} has no settings of its own.")


@workspaces.command()
def close(name: Name, as_json: o.AsJson = False) -> None:
    """Stop serving a workspace. Its ledger is kept, and commands can still read it."""
    with open_service(load_default_settings()) as default:
        directory.find(default.ledger, name)
        directory.set_closed(default.ledger, name, is_closed=True)
        entry = directory.find(default.ledger, name)
    with open_service(load_settings().in_workspace(name)) as service:
        _wait_for_claimed_jobs(service.ledger)
        service.sign(may_make_key=False)
    emit(_view(entry), as_json, f"Closed {name}. Its keys no longer work, and nothing is erased.")


@workspaces.command()
def reopen(name: Name, as_json: o.AsJson = False) -> None:
    """Serve a closed workspace again, with its keys and its pending work."""
    with open_service(load_default_settings()) as default:
        directory.find(default.ledger, name)
        directory.set_closed(default.ledger, name, is_closed=False)
        emit(_view(directory.find(default.ledger, name)), as_json, f"Reopened {name}.")


def _add(default: Service, name: str) -> Entry:
    """Lists the workspace last, so that no server meets one that is half made."""
    directory.require_free(default.ledger, name)
    own = workspace_settings(default.settings, name, {})
    with open_ledger(own, default.ledger, migrate=True) as opened:
        service = Service(*opened, default)
        if service.ledger.size():  # It was left there, or copied there, and needs its key.
            service.signer.checkpoint()
    return directory.add(default.ledger, name)


def _parse_change(change: str) -> tuple[str, str]:
    key, is_pair, value = change.partition("=")
    if not is_pair:
        raise BadParameter("write each change as SETTING=VALUE, such as max_pending=500.")
    key = key.lower().replace("-", "_").removeprefix("onrecord_")
    return key, (sys.stdin.readline() if value == "-" else value).strip()


def _check(settings: Settings) -> None:
    """Refuses now what would stop a server from opening the workspace."""
    read_destinations(settings)
    read_attesters(settings)


def _view(entry: Entry) -> WorkspaceView:
    def show(key: str, value: str) -> str:
        field = Settings.model_fields.get(key)
        is_plain = field and field.repr and field.annotation != SecretStr | None
        return value if is_plain else HIDDEN

    shown = {key: show(key, value) for key, value in entry.settings.items()}
    return WorkspaceView(
        name=entry.name, created_at=entry.created_at, closed_at=entry.closed_at, settings=shown
    )


def _wait_for_claimed_jobs(ledger: Ledger) -> None:
    """Lets workers finish what they have begun, so that a backup made next is the last word."""
    queue, deadline = queue_of(ledger), time.monotonic() + DRAIN_SECONDS + 2 * NOTICE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(NOTICE_SECONDS)
        with read_transaction(ledger.database) as connection:
            if queue.count(connection, Priority.BULK) == len(queue.unserved(connection, ())):
                return
