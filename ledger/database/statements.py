"""Precompiled statements, executed directly on the database driver.

SQLAlchemy spends more time on each execution than SQLite does on a small query. So the statements
of every append and every read are compiled once, and their values and rows are not converted.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ClauseElement, Connection, Dialect, Engine, SelectBase
from sqlalchemy.exc import DBAPIError

from ledger.database.connections import connected, is_sqlite
from ledger.database.postgresql import execute_in_two_steps, schema_of, start_transaction

# The kernel takes a request of this size in one write, so a frozen sender cannot leave half of it.
ONE_WRITE_BYTES = 1 << 16


class _Compiled(NamedTuple):
    sql: str
    names: Sequence[str]
    constants: Mapping[str, object]


class Statement:
    def __init__(self, statement: ClauseElement, *, postgresql: ClauseElement | None = None):
        self._statement = statement
        self._variants = {} if postgresql is None else {"postgresql": postgresql}
        self._compiled: dict[str, _Compiled] = {}
        self._has_rows = isinstance(statement, SelectBase)

    def fetch(self, engine: Engine, **values: object) -> list[Any]:
        """Runs one query outside a transaction. A single statement sees a single snapshot."""
        with connected(engine) as connection:
            if is_sqlite(engine):
                return self.run(connection, values)
            if schema_of(engine):  # Only a transaction can hold the setting that selects it.
                with connection.begin():
                    start_transaction(connection)
                    return self.run(connection, values)
            driver: Any = connection.connection.driver_connection
            driver.autocommit = True
            try:
                return self.run(connection, values)
            finally:
                if not driver.closed:
                    driver.autocommit = False

    def run(self, connection: Connection, values: Mapping[str, object]) -> list[Any]:
        """Executes the statement, and returns its rows as tuples."""
        sql, names, constants = self._compile(connection.dialect)
        given = {**constants, **values} if constants else values
        ordered = [given[name] for name in names]
        try:
            if not (self._has_rows or is_sqlite(connection)) and _size(ordered) > ONE_WRITE_BYTES:
                numbered = sql % tuple(f"${n}" for n in range(1, len(ordered) + 1))
                execute_in_two_steps(connection.connection.dbapi_connection, numbered, ordered)
                return []
            cursor = _cursor(connection).execute(sql, ordered)
            return cursor.fetchall() if self._has_rows else []
        except connection.dialect.loaded_dbapi.Error as error:
            raise _wrap_error(connection, sql, error) from None

    def run_many(self, connection: Connection, rows: Sequence[Sequence[object]]) -> None:
        """Executes the statement for each row, whose values are in parameter order.

        For SQLite. PostgreSQL would take the rows in a pipeline, where no idle timeout applies.
        """
        sql = self._compile(connection.dialect).sql
        try:
            _cursor(connection).executemany(sql, rows)
        except connection.dialect.loaded_dbapi.Error as error:
            raise _wrap_error(connection, sql, error) from None

    def _compile(self, dialect: Dialect) -> _Compiled:
        if dialect.name not in self._compiled:
            # Values by position are bound faster than values by name.
            kind: Any = type(dialect)
            positional = dialect if dialect.positional else kind(paramstyle="format")
            compiled: Any = self._variants.get(dialect.name, self._statement).compile(
                dialect=positional
            )
            constants = {name: each for name, each in compiled.params.items() if each is not None}
            self._compiled[dialect.name] = _Compiled(str(compiled), compiled.positiontup, constants)
        return self._compiled[dialect.name]


def _size(value: object) -> int:
    if isinstance(value, list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, (str, bytes)) else 0


def _cursor(connection: Connection) -> Any:
    driver: Any = connection.connection.dbapi_connection
    return driver.cursor() if is_sqlite(connection) else driver.cursor(binary=True)


def _wrap_error(connection: Connection, sql: str, error: Any) -> Exception:
    """Wraps a driver's error as SQLAlchemy would."""
    dialect, driver = connection.dialect, connection.connection.dbapi_connection
    if lost := dialect.is_disconnect(error, driver, None):
        connection.invalidate()
    wrapped: Exception = DBAPIError.instance(
        sql, None, error, dialect.loaded_dbapi.Error, connection_invalidated=lost
    )
    return wrapped
