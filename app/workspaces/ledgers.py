"""Opens the ledger that the settings name."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from app.settings import Settings
from app.workspaces import directory
from app.workspaces.settings import workspace_settings
from ledger.database import schema
from ledger.database.connections import SQLITE_PREFIX, connect
from ledger.database.sharing import SharedConnections
from ledger.maintenance import read_only
from ledger.store.ledger import DEFAULT_WORKSPACE, Ledger
from onrecord.errors import Code, RefusalError
from projections.tables import install


class ClosedLedger(read_only.ReadOnlyLedger):
    def append(self, *_: object, **__: object) -> NoReturn:
        raise RefusalError(
            Code.WORKSPACE_CLOSED,
            f"The workspace {self.workspace} is closed, and this command writes to it. "
            f"`onrecord workspaces reopen {self.workspace}` opens it again.",
        )


@contextlib.contextmanager
def open_selected(
    settings: Settings, *, migrate: bool = False, create: bool = True, may_copy: bool = False
) -> Iterator[tuple[Settings, Ledger]]:
    """Opens the workspace of ONRECORD_WORKSPACE for a command, and gives its own settings."""
    with open_ledger(settings, migrate=migrate, create=create, may_copy=may_copy) as opened:
        if (name := settings.workspace) == DEFAULT_WORKSPACE:
            yield opened
            return
        _, default = opened
        entry = directory.find(default, name)
        own = workspace_settings(settings, name, entry.settings)
        kind = ClosedLedger if entry.closed_at else Ledger
        with open_ledger(
            own, default, kind=kind, migrate=migrate, create=False, may_copy=may_copy
        ) as (own, ledger):
            ledger.append_listeners.append(lambda _: directory.announce_changes(default, [name]))
            yield own, ledger


@contextlib.contextmanager
def open_ledger(
    settings: Settings,
    default: Ledger | None = None,
    *,
    kind: type[Ledger] = Ledger,
    connections: SharedConnections | None = None,
    migrate: bool = False,
    create: bool = True,
    may_copy: bool = False,
) -> Iterator[tuple[Settings, Ledger]]:
    """Opens `default`, or with that given, a workspace. The settings differ if it is a copy."""
    is_embedded = settings.url.startswith(SQLITE_PREFIX)
    file = settings.url.removeprefix(SQLITE_PREFIX)
    if is_embedded and not (create or os.path.lexists(file)):
        setting = "ONRECORD_DATABASE_URL" if settings.database_url else "ONRECORD_HOME"
        advice = "Put its folder back." if default else f"Check {setting}."
        raise RefusalError(Code.NO_LEDGER, f"There is no ledger at {file}. {advice}")
    with contextlib.ExitStack() as stack:
        if is_embedded and read_only.is_read_only(Path(file)):
            if not may_copy:
                raise read_only.read_only_error(file)
            home = stack.enter_context(read_only.private_copy(Path(file), settings.home / "keys"))
            settings = settings.model_copy(update={"home": home, "database_url": None})
            kind = read_only.ReadOnlyLedger
        make_home(settings.home)
        if connections:
            database = stack.enter_context(connections.open(settings.url))
        else:
            stack.callback((database := connect(settings.url)).dispose)
        (schema.migrate if migrate else schema.require_current)(database)
        install(database)
        name = settings.workspace if default else DEFAULT_WORKSPACE
        yield settings, kind(database, name, default)


def make_home(home: Path) -> None:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        detail = f"ONRECORD_HOME ({home}) cannot be used as a folder: {error.strerror}."
        raise RefusalError(Code.INVALID_SETTING, detail) from None
