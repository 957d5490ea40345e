"""Removes deleted bytes from the database's files. A DELETE only marks them as free."""

import re
from collections.abc import Callable

from sqlalchemy import Connection, Engine, text
from sqlalchemy.exc import DBAPIError
from tenacity import RetryError, Retrying, retry_if_not_result, stop_after_delay, wait_fixed

from ledger.database.connections import autocommit_connection, describe, is_sqlite
from ledger.database.postgresql import is_pooled, schema_of
from onrecord.errors import Code, LedgerError

TIMEOUT_SECONDS = 30.0

# While the scrub waits for a lock, appends wait behind it. So each wait is short.
_LOCK_TIMEOUT_MS = 250
_PAUSE_SECONDS = 0.05

_LOCK_NOT_AVAILABLE = "55P03"

_TABLES = text("""
    SELECT CAST(oid AS regclass), pg_has_role(relowner, 'USAGE') FROM pg_class
    WHERE relkind IN ('r', 'm')
      AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = to_regclass(:events))
""")
_OWNS_DATABASE = text("""
    SELECT pg_has_role(datdba, 'USAGE') FROM pg_database WHERE datname = current_database()
""")
_NO_OLDER_SNAPSHOT = text("""
    SELECT pg_snapshot_xmin(pg_current_snapshot()) > CAST(:now AS xid8) AND NOT EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND pid <> pg_backend_pid()
          AND age(backend_xmin) >= age(xid(CAST(:now AS xid8))))
""")
_FILE_OF = text("SELECT pg_relation_filenode(to_regclass(:name))")
_RETYPE_SAMPLED_COLUMNS = text("""
    SELECT format('ALTER TABLE %s ALTER %I TYPE %s %s', c.oid::regclass, a.attname,
                  format_type(a.atttypid, a.atttypmod),
                  'COLLATE ' || nullif(a.attcollation, 0)::regcollation)
    FROM pg_class c
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_attribute a ON a.attrelid = c.oid
    JOIN pg_stats s ON (s.schemaname, s.tablename, s.attname) = (n.nspname, c.relname, a.attname)
    WHERE c.oid = to_regclass(:name) AND c.reltuples = 0
""")


def scrub(engine: Engine, *, timeout: float = TIMEOUT_SECONDS) -> None:
    """Rewrite every table without its deleted rows. Appends wait meanwhile.

    A reader that began before the deletion still needs the old bytes. If one outlasts `timeout`
    seconds, this raises LedgerError `scrub_busy`, and can simply be run again.
    """
    with autocommit_connection(engine) as connection:
        if is_sqlite(engine):
            _scrub_sqlite(connection, timeout)
        else:
            _scrub_postgresql(connection, timeout)


def _scrub_sqlite(connection: Connection, timeout: float) -> None:
    run = connection.exec_driver_sql
    for name, sql in run("SELECT name, sql FROM sqlite_master WHERE type = 'table'").all():
        if re.search(r"\bUSING\s+fts5\b", sql, re.IGNORECASE):
            # A full-text index keeps a deleted row's words until its segments are rewritten.
            contentless = re.search(r"\bcontent\s*=\s*(''|\"\")", sql, re.IGNORECASE)
            command = "optimize" if contentless else "rebuild"
            table = connection.dialect.identifier_preparer.quote(name)
            run(f"INSERT INTO {table} ({table}) VALUES ('{command}')")
        elif name == "sqlite_stat4":
            run("DELETE FROM sqlite_stat4")
    run("VACUUM")
    # The old pages are still in the file, and older ones in the log, until a full checkpoint.
    run(f"PRAGMA busy_timeout = {_LOCK_TIMEOUT_MS}")
    _retry(connection, timeout, lambda: not run("PRAGMA wal_checkpoint(TRUNCATE)").one()[0])


def _scrub_postgresql(connection: Connection, timeout: float) -> None:
    events = ".".join(filter(None, (schema_of(connection), "events")))
    tables = connection.execute(_TABLES, {"events": events}).all()
    # VACUUM skips what it may not touch, with nothing but a warning.
    if not connection.scalar(_OWNS_DATABASE) or not all(owned for _, owned in tables):
        detail = f"Only the owner of {describe(connection.engine)} and its tables can scrub it."
        raise LedgerError(Code.SCRUB_REFUSED, f"{detail} Connect as that role.")

    def run(statement: str) -> None:
        limited = f"SET LOCAL lock_timeout = {_LOCK_TIMEOUT_MS}; {statement}"
        _retry(connection, timeout, lambda: _try_execute(connection, limited))

    def rewrite(table: str) -> None:
        _retry(connection, timeout, lambda: _try_rewrite(connection, table))

    def wait_for_older_snapshots() -> None:
        # VACUUM FULL copies every deleted row that some open snapshot could still see.
        now = {"now": connection.scalar(text("SELECT CAST(pg_current_xact_id() AS text)"))}
        _retry(connection, timeout, lambda: bool(connection.scalar(_NO_OLDER_SNAPSHOT, now)))

    wait_for_older_snapshots()
    for table, _ in tables:
        rewrite(table)
        run(f"ANALYZE {table}")
        # ANALYZE leaves the old samples of a table that is now empty. Retyping drops them.
        for statement in connection.scalars(_RETYPE_SAMPLED_COLUMNS, {"name": table}).all():
            run(statement)
    wait_for_older_snapshots()
    rewrite("pg_catalog.pg_statistic")


def _try_rewrite(connection: Connection, table: str) -> bool:
    if not is_pooled(connection):
        connection.exec_driver_sql(f"SET lock_timeout = {_LOCK_TIMEOUT_MS}")
        return _try_execute(connection, f"VACUUM FULL {table}")
    # VACUUM cannot share a transaction with a setting, so behind a pooler it must not wait at all.
    before = connection.scalar(_FILE_OF, {"name": table})
    _try_execute(connection, f"VACUUM (FULL, SKIP_LOCKED) {table}")
    return bool(connection.scalar(_FILE_OF, {"name": table}) != before)


def _try_execute(connection: Connection, statement: str) -> bool:
    try:
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
    except DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) != _LOCK_NOT_AVAILABLE:
            raise
        return False
    return True


def _retry(connection: Connection, timeout: float, attempt: Callable[[], bool]) -> None:
    stop, wait = stop_after_delay(timeout), wait_fixed(_PAUSE_SECONDS)
    try:
        Retrying(retry=retry_if_not_result(bool), stop=stop, wait=wait)(attempt)
    except RetryError:
        raise LedgerError(
            Code.SCRUB_BUSY,
            f"Deleted bytes remain in {describe(connection.engine)}, because a transaction "
            "is still open on it. Scrub again when that has ended.",
        ) from None
