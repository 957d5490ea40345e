"""The list of workspaces. It is a table in the database of `default`, and holds no facts."""

import contextlib
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sqlalchemy import func, select
from sqlalchemy.exc import IntegrityError

from ledger.database.connections import read_transaction, write_transaction
from ledger.database.statements import Statement
from ledger.database.tables import workspaces
from ledger.store.ledger import DEFAULT_WORKSPACE, Ledger
from onrecord.errors import Code, LedgerError, RefusalError

# It goes into a folder's name, a schema's, a cookie's and a key.
NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")

_NUM_CHANGES = Statement(select(func.sum(workspaces.c.num_changes)))
_CHANGED = workspaces.update().values(num_changes=workspaces.c.num_changes + 1)


@dataclass(frozen=True)
class Entry:
    name: str
    created_at: str
    closed_at: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    num_changes: int = field(default=1, compare=False)
    """Grows whenever the entry or the workspace's ledger changes."""


def read_entries(ledger: Ledger) -> dict[str, Entry]:
    """Every workspace but `default`, in order of name."""
    with read_transaction(ledger.default.database) as connection:
        rows = connection.execute(select(workspaces).order_by(workspaces.c.name)).mappings().all()
    return {row["name"]: Entry(**{**row, "settings": json.loads(row["settings"])}) for row in rows}


def find(ledger: Ledger, name: str) -> Entry:
    if name == DEFAULT_WORKSPACE:
        detail = "The workspace `default` is always open, and its settings are the environment's."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    if entry := read_entries(ledger).get(name):
        return entry
    raise RefusalError(
        Code.UNKNOWN_WORKSPACE,
        f"There is no workspace {name[:60]!r}. `onrecord workspaces list` shows their names.",
    )


def own_entry(ledger: Ledger) -> Entry | None:
    """None for `default`, which has no entry."""
    return read_entries(ledger).get(ledger.workspace)


def count_changes(ledger: Ledger) -> int:
    """One cheap query that tells whether anything has happened. It is 0 with only `default`."""
    [(total,)] = _NUM_CHANGES.fetch(ledger.default.database)
    return int(total or 0)


def require_free(ledger: Ledger, name: str) -> None:
    if not NAME.fullmatch(name):
        raise RefusalError(
            Code.INVALID_REQUEST,
            f"{name[:60]!r} cannot name a workspace. Use up to 40 of a-z, 0-9, - and _, "
            "and begin with a letter or digit.",
        )
    if name == DEFAULT_WORKSPACE or name in read_entries(ledger):
        raise _taken(name)


def add(ledger: Ledger, name: str, settings: Mapping[str, str] | None = None) -> Entry:
    entry = Entry(name, _now(), settings=settings or {})
    row = vars(entry) | {"settings": json.dumps(entry.settings)}
    try:
        with write_transaction(ledger.default.database) as connection:
            connection.execute(workspaces.insert(), row)
    except IntegrityError:
        raise _taken(name) from None
    return entry


def set_closed(ledger: Ledger, name: str, is_closed: bool) -> None:
    closed_at = func.coalesce(workspaces.c.closed_at, _now()) if is_closed else None
    with write_transaction(ledger.default.database) as connection:
        connection.execute(_CHANGED.where(workspaces.c.name == name).values(closed_at=closed_at))


def set_settings(ledger: Ledger, entry: Entry, settings: Mapping[str, str]) -> None:
    is_unchanged = workspaces.c.settings == json.dumps(entry.settings)
    update = _CHANGED.where(workspaces.c.name == entry.name, is_unchanged)
    with write_transaction(ledger.default.database) as connection:
        if not connection.execute(update.values(settings=json.dumps(settings))).rowcount:
            detail = f"The settings of {entry.name} were changed meanwhile. Try again."
            raise RefusalError(Code.CONFLICT, detail)


def announce_changes(ledger: Ledger, names: Collection[str]) -> None:
    """Tells other processes to look at these workspaces. If this fails, they look later."""
    with contextlib.suppress(LedgerError), write_transaction(ledger.default.database) as connection:
        # Sorted, so that two processes lock their common rows in the same order.
        for name in sorted(names):
            connection.execute(_CHANGED.where(workspaces.c.name == name))


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _taken(name: str) -> RefusalError:
    return RefusalError(Code.ALREADY_EXISTS, f"The workspace {name} exists already.")
