"""Statements that go straight to the driver.

SQLAlchemy spends more time on each execution than SQLite does on a small query. So the statements
of every append and every read are compiled once, and their values and rows pass as they are.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import ClauseElement, Connection, Dialect, Engine, SelectBase
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from ledger.database import connected, is_sqlite


class Statement:
    def __init__(self, statement: ClauseElement, *, postgresql: ClauseElement | None = None):
        self._statement = statement
        self._variants = {} if postgresql is None else {"postgresql": postgresql}
        self._compiled: dict[str, tuple[str, Mapping[str, Any]]] = {}

    def fetch(self, engine: Engine, **values: object) -> list[Any]:
        """Outside any transaction: one statement sees one snapshot by itself."""
        with connected(engine) as connection:
            if is_sqlite(engine):
                return self.run(connection, values)
            driver: Any = connection.connection.driver_connection
            driver.autocommit = True
            try:
                return self.run(connection, values)
            finally:
                if not driver.closed:
                    driver.autocommit = False

    def run(self, connection: Connection, *values: Mapping[str, object]) -> list[Any]:
        """Runs once for each set of values. Given one set, it returns the rows, as tuples."""
        sql, constants = self._for(dialect := connection.dialect)
        driver: Any = connection.connection.driver_connection
        try:
            cursor = driver.cursor() if is_sqlite(connection) else driver.cursor(binary=True)
            if len(values) != 1:
                cursor.executemany(sql, [{**constants, **each} for each in values])
                return []
            cursor.execute(sql, {**constants, **values[0]})
            return cursor.fetchall() if isinstance(self._statement, SelectBase) else []
        except dialect.loaded_dbapi.Error as error:
            if lost := dialect.is_disconnect(error, driver, None):
                connection.invalidate()
            raise DBAPIError.instance(
                sql, None, error, dialect.loaded_dbapi.Error, connection_invalidated=lost
            ) from None

    def _for(self, dialect: Dialect) -> tuple[str, Mapping[str, Any]]:
        if dialect.name not in self._compiled:
            by_name = sqlite.dialect(paramstyle="named") if dialect.positional else dialect
            compiled = self._variants.get(dialect.name, self._statement).compile(dialect=by_name)
            given = (compiled.params or {}).items()
            self._compiled[dialect.name] = str(compiled), {k: v for k, v in given if v is not None}
        return self._compiled[dialect.name]
