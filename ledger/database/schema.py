"""Checks the database's schema revision, and runs the migrations."""

import threading

from sqlalchemy import Connection, Engine, func, inspect, select, text
from sqlalchemy.exc import ProgrammingError

from ledger.database.connections import describe, is_sqlite, read_transaction, write_transaction
from ledger.database.postgresql import schema_of
from ledger.database.tables import metadata
from onrecord.errors import Code, LedgerError, LedgerTooNewError

# Listed here so that an up-to-date ledger opens without importing Alembic.
REVISIONS = ("0001", "0002", "0003", "0004", "0005", "0006", "0007", "0008")
VERSION_TABLE = "ledger_revision"

_ADVISORY_LOCK = int.from_bytes(b"onrecord")

# Alembic keeps the running migration in module globals.
_alembic_lock = threading.Lock()


def require_current(engine: Engine) -> None:
    """Migrates SQLite automatically. PostgreSQL is shared, so its operator must run `migrate`."""
    with read_transaction(engine) as connection:
        if _is_current(connection):
            return
    if not is_sqlite(engine):
        detail = (
            f"The database {describe(engine)} lacks the current schema. Run `onrecord migrate`."
        )
        raise LedgerError(Code.NOT_MIGRATED, detail)
    migrate(engine)


def migrate(engine: Engine) -> None:
    """Apply the missing migrations, all or none. Safe to run from several processes at once."""
    try:
        with write_transaction(engine) as connection:
            if not is_sqlite(engine):
                connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
                if (own := schema_of(engine)) and not connection.scalar(
                    select(func.current_schema())
                ):
                    connection.exec_driver_sql(f"CREATE SCHEMA {own}")
            if not _is_current(connection):
                _upgrade(connection)
    except ProgrammingError as error:
        cause = str(error.orig).partition("\n")[0]
        detail = f"Cannot migrate {describe(engine)}: {cause}. Migrate as the database's owner."
        raise LedgerError(Code.NOT_MIGRATED, detail) from None


def _is_current(connection: Connection) -> bool:
    name = describe(connection.engine)
    tables = set(inspect(connection).get_table_names())
    if VERSION_TABLE not in tables:
        if taken := tables & set(metadata.tables):
            detail = f"{name} is no ledger, yet has a table `{min(taken)}`. Use an empty database."
            raise LedgerError(Code.NOT_A_LEDGER, detail)
        return False
    revision = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if revision not in REVISIONS:
        raise LedgerTooNewError(f"The ledger {name} has the newer schema {revision}")
    return bool(revision == REVISIONS[-1])


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", "migrations:.")
    with _alembic_lock:
        command.upgrade(config, REVISIONS[-1])
