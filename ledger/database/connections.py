"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary, WeakSet

from sqlalchemy import URL, Connection, Engine, create_engine, exc
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from ledger.database.postgresql import (
    SCHEMA,
    URL_FORMS,
    open_postgresql,
    schema_of,
    start_transaction,
    with_schema,
)
from onrecord.errors import Code, LedgerError

# The page cache of each connection. It holds the pages that one batch of a rebuild changes.
SQLITE_CACHE_KIB = 16_384
# The WAL is checkpointed at this length. A longer one copies a much-changed page less often.
SQLITE_LOG_PAGES = 8192
# Long enough to wait for another process's scrub of a large file.
BUSY_SECONDS = 120
# The first with RETURNING.
MIN_SQLITE_VERSION = (3, 35)

SQLITE_PREFIX = "sqlite:///"

_BUSY = Code.DATABASE_BUSY, "another writer has held it for too long. Try again."
_FULL = Code.DISK_FULL, "its disk is full. Free some space and try again."
_PREPARED = (
    Code.DATABASE_UNAVAILABLE,
    "a pooler has mixed up its prepared statements. Put ?prepare_threshold=None in the URL.",
)
_DRIVER_ERRORS: dict[int | str, tuple[Code, str]] = {
    sqlite3.SQLITE_BUSY: _BUSY,
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_CORRUPT: (Code.DAMAGED, "the file is damaged. Restore it from a backup."),
    sqlite3.SQLITE_NOTADB: (Code.NOT_A_LEDGER, "the file is no SQLite database. Check the path."),
    sqlite3.SQLITE_READONLY: (Code.DATABASE_UNAVAILABLE, "it is read-only. Check its permissions."),
    sqlite3.SQLITE_IOERR: (Code.DATABASE_UNAVAILABLE, "reading or writing failed. Check its disk."),
    "53100": _FULL,
    "25006": (Code.DATABASE_UNAVAILABLE, "it is read-only, as a standby is. Use the primary."),
    "26000": _PREPARED,
    "42P05": _PREPARED,
    "42501": (
        Code.DATABASE_UNAVAILABLE,
        "this role lacks a privilege. Even reads write projections.",
    ),
}
# A full disk, a quota or a failing disk on either database, and a PostgreSQL standby.
_STORAGE_ERRORS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, "53100", "58030", "25006")

# The databases whose storage has refused a write, until `storage.require_writable` finds it well.
unwritable: WeakSet[Engine] = WeakSet()

# SQLite makes a waiting writer poll, up to 100 ms apart. Threads queue here and wake at once.
_writer_locks: WeakKeyDictionary[Engine, threading.Lock] = WeakKeyDictionary()


def connect(url: str, *, num_idle: int = 8, cache_kib: int = SQLITE_CACHE_KIB) -> Engine:
    """Open a database and check that it answers. A missing SQLite file is created.

    The options are SQLite's: how many idle connections stay open, and each one's page cache.
    """
    if url.startswith(SQLITE_PREFIX):
        engine = _sqlite(url, num_idle, cache_kib)
    else:
        engine = open_postgresql(url, BUSY_SECONDS)
    with connected(engine):
        return engine


@contextmanager
def read_transaction(engine: Engine) -> Iterator[Connection]:
    """A transaction in which every query sees the same snapshot."""
    with connected(engine) as connection:
        if is_sqlite(engine):
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ").begin()
            start_transaction(connection)
        yield connection
        # Not a rollback, after which psycopg forgets its prepared statements.
        connection.commit()


@contextmanager
def write_transaction(engine: Engine) -> Iterator[Connection]:
    """A transaction that commits on exit, and rolls back on an exception. It does not nest."""
    with _writer_lock(engine), connected(engine) as connection, connection.begin():
        if is_sqlite(engine):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            start_transaction(connection)
        yield connection


@contextmanager
def autocommit_connection(engine: Engine) -> Iterator[Connection]:
    """For statements such as VACUUM. The connection is discarded, with any settings made on it."""
    with connected(engine) as connection:
        try:
            yield connection.execution_options(isolation_level="AUTOCOMMIT")
        finally:
            connection.invalidate()


def is_sqlite(database: Engine | Connection) -> bool:
    return database.dialect.name == "sqlite"


def url_of(engine: Engine) -> str:
    """The URL, password included, with which `connect` opens the same database."""
    if is_sqlite(engine):
        return f"{SQLITE_PREFIX}{engine.url.database}"
    url = engine.url.render_as_string(hide_password=False)
    return with_schema(url, schema) if (schema := engine.get_execution_options()[SCHEMA]) else url


def describe(engine: Engine) -> str:
    """Names a database in a message, without its credentials."""
    url = engine.url
    if is_sqlite(engine):
        return str(url.database)
    name = str(URL.create("postgresql", host=url.host, port=url.port, database=url.database))
    return f"{name} (schema {schema})" if (schema := schema_of(engine)) else name


def _sqlite(url: str, num_idle: int, cache_kib: int) -> Engine:
    if sqlite3.sqlite_version_info < MIN_SQLITE_VERSION:
        found, needed = (
            ".".join(map(str, each)) for each in (sqlite3.sqlite_version_info, MIN_SQLITE_VERSION)
        )
        raise LedgerError(
            Code.DATABASE_UNAVAILABLE,
            f"This Python has SQLite {found}, and onrecord needs {needed} or later. "
            "Use a newer build of Python, or PostgreSQL.",
        )
    # The path is taken as written: a folder's name may hold "?" or "%".
    name = url.removeprefix(SQLITE_PREFIX)
    if name in ("", ":memory:") or "\0" in name:
        raise LedgerError(Code.BAD_DATABASE_URL, f"The database URL names no file. {URL_FORMS}")
    path = Path(name).absolute()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # An existing file is left unopened: closing it would drop this process's locks on it.
        with suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        detail = f"Cannot create {path}: {error.strerror}. Choose a folder that you can write to."
        raise LedgerError(Code.DATABASE_UNAVAILABLE, detail) from None
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        creator=partial(_open_sqlite, path, cache_kib),
        hide_parameters=True,
        pool_size=num_idle,
        max_overflow=-1,
        # A connection drops its cached pages when another has written, so keep to the same one.
        pool_use_lifo=True,
    )
    _writer_locks[engine] = threading.Lock()
    return engine


def _open_sqlite(path: Path, cache_kib: int) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=BUSY_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
    )
    # Damaged text has to reach the checks that name it, and not fail in the driver.
    connection.text_factory = partial(str, encoding="utf-8", errors="replace")
    try:
        _enter_wal_mode(connection)
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA cache_size = -{cache_kib}")
        connection.execute(f"PRAGMA wal_autocheckpoint = {SQLITE_LOG_PAGES}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


# When processes open a new file together, this pragma fails without waiting for the busy timeout.
@retry(
    retry=retry_if_exception(lambda error: _error_code(error) == sqlite3.SQLITE_BUSY),
    stop=stop_after_delay(BUSY_SECONDS),
    wait=wait_fixed(0.01),
    reraise=True,
)
def _enter_wal_mode(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA journal_mode = WAL").close()


@contextmanager
def _writer_lock(engine: Engine) -> Iterator[None]:
    if (lock := _writer_locks.get(engine)) is None:
        yield
        return
    if not lock.acquire(timeout=BUSY_SECONDS):
        raise _database_error(engine, *_BUSY)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def connected(engine: Engine) -> Iterator[Connection]:
    """A connection whose outages raise LedgerError. Errors in a statement pass unchanged."""
    connection = None
    try:
        with engine.connect() as connection:
            yield connection
    except exc.TimeoutError:
        raise _database_error(engine, Code.DATABASE_BUSY, "all connections are in use.") from None
    except exc.DBAPIError as error:
        if _error_code(error.orig) in _STORAGE_ERRORS:
            unwritable.add(engine)
        if known := _DRIVER_ERRORS.get(_error_code(error.orig)):
            raise _database_error(engine, *known) from None
        if connection is None or error.connection_invalidated:
            cause = str(error.orig).partition("\n")[0].rstrip(".")
            advice = "Check the path." if is_sqlite(engine) else "Check the URL and the server."
            raise _database_error(engine, Code.DATABASE_UNAVAILABLE, f"{cause}. {advice}") from None
        raise


def _error_code(error: BaseException | None) -> int | str:
    """PostgreSQL's SQLSTATE, or SQLite's primary result code."""
    return getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorcode", 0) & 0xFF


def _database_error(engine: Engine, code: Code, why: str) -> LedgerError:
    return LedgerError(code, f"Cannot use the database {describe(engine)}: {why}")
