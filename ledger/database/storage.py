"""Tells whether the database can store more, for readiness checks."""

import secrets
import shutil
from pathlib import Path

from sqlalchemy import Engine

from ledger.database.connections import is_sqlite, unwritable, write_transaction
from ledger.database.tables import leases

# Room for an ordinary upload, which SQLite writes twice: to its log, and then to its file.
MIN_FREE_BYTES = 16 << 20
_PROBE_BYTES = 1 << 20


def is_nearly_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < MIN_FREE_BYTES


def has_free_space(engine: Engine) -> bool:
    """Always true of PostgreSQL, which does not tell."""
    return not (is_sqlite(engine) and is_nearly_full(Path(str(engine.url.database)).parent))


def require_writable(engine: Engine) -> None:
    """Once storage has refused a write, raises LedgerError until a trial write succeeds.

    A server that is not ready gets no requests, so no other write would show the recovery.
    """
    if engine not in unwritable:
        return
    name = f"probe:{secrets.token_hex(8)}"
    row = {"name": name, "holder": secrets.token_hex(_PROBE_BYTES // 2), "held_until_ms": 0}
    with write_transaction(engine) as connection:
        connection.execute(leases.insert(), row)
        connection.execute(leases.delete().where(leases.c.name == name))
    unwritable.discard(engine)
