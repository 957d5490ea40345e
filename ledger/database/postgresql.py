"""Opens PostgreSQL, directly or through a pooler such as PgBouncer.

A pooler in transaction mode gives each transaction whichever server session is free. So nothing
may be left in a session: no prepared statement, and no setting.

A ledger in a schema of its own names it in every transaction, with or without a pooler. So all
such ledgers can share one pool.
"""

import selectors
from collections.abc import Sequence
from functools import partial
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, InvalidatePoolError

from onrecord.errors import Code, LedgerError

CONNECT_SECONDS = 10
# A host that freezes or loses power inside a transaction holds its locks no longer than this.
IDLE_TRANSACTION_SECONDS = 30
URL_FORMS = "Use sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE."

# The name of a parameter in the URL, and of the engine's execution option that it becomes.
SCHEMA = "workspace_schema"

_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
# Keepalives stop a firewall from forgetting an idle connection, and find one whose server is gone.
_LIBPQ_DEFAULTS = {
    "connect_timeout": str(CONNECT_SECONDS),
    "keepalives_idle": "15",
    "keepalives_interval": "5",
}
# The key, in a pooled connection's `info`, of the statement that starts each transaction.
_PREAMBLE = "preamble"
# Windows has no poll, and elsewhere select fails on a descriptor above 1023.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


def _parse_url(url: str) -> URL:
    # No message repeats the URL: in a malformed one, any piece may be the password.
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.drivername not in _SCHEMES:
        raise LedgerError(Code.BAD_DATABASE_URL, f"The database URL is not understood. {URL_FORMS}")
    if "@" in f"{parsed.host}{parsed.database}":
        detail = "The database URL has a stray '@'. In a password, write it as %40."
        raise LedgerError(Code.BAD_DATABASE_URL, detail)
    return parsed


def with_schema(url: str, schema: str) -> str:
    return _parse_url(url).update_query_dict({SCHEMA: schema}).render_as_string(hide_password=False)


def split_schema(url: str) -> tuple[URL, str | None]:
    parsed = _parse_url(url)
    [schema, *_] = parsed.normalized_query.get(SCHEMA, [None])
    return parsed.difference_update_query([SCHEMA]), schema


def open_postgresql(url: str, pool_timeout: float) -> Engine:
    parsed, schema = split_schema(url)
    options = {**_LIBPQ_DEFAULTS, **parsed.query, "client_encoding": "utf8"}
    prepare = {}
    if "prepare_threshold" in options:
        prepare["prepare_threshold"] = _parse_threshold(options["prepare_threshold"])
    if schema:  # A prepared statement would keep the types of the schema that first ran it.
        prepare["prepare_threshold"] = None
    engine = create_engine(
        parsed.set(drivername="postgresql+psycopg", query=options),
        connect_args=prepare,
        # An append reads after it has waited for the head lock, and must see what it waited for.
        isolation_level="READ COMMITTED",
        hide_parameters=True,
        pool_use_lifo=True,
        pool_size=8,
        max_overflow=24,
        pool_timeout=pool_timeout,
        execution_options={SCHEMA: schema},
    )
    event.listen(engine, "connect", partial(_set_up, is_threshold_given=bool(prepare)))
    if schema:
        event.listen(engine, "connect", _hide_tables)
    event.listen(engine, "checkout", _reject_if_closed)
    return engine


def is_pooled(connection: Connection) -> bool:
    return _PREAMBLE in connection.info


def schema_of(database: Engine | Connection) -> str | None:
    """The ledger's own schema, quoted. None if the connection's search path finds the ledger."""
    schema: str | None = database.get_execution_options().get(SCHEMA)
    return schema and database.dialect.identifier_preparer.quote_identifier(schema)


def start_transaction(connection: Connection) -> None:
    """Sets the schema, and behind a pooler, what a direct connection has for its session."""
    settings = [connection.info[_PREAMBLE]] if is_pooled(connection) else []
    if schema := schema_of(connection):
        settings.append(f"SET LOCAL search_path = {schema}")
    if settings:
        connection.exec_driver_sql("; ".join(settings))


def execute_in_two_steps(driver: Any, sql: str, values: Sequence[object]) -> None:
    """Sends a statement, waits for the server, and then sends its large values.

    The server's idle timeout ends with the first complete message of a request. Sent in one step,
    the values would come second, and a host that froze among them would keep its locks for ever.
    """
    from psycopg import adapt, errors, pq

    transformer = adapt.Transformer(driver)
    # An empty list has no element type, which the binary format needs.
    formats = [adapt.PyFormat.TEXT if each == [] else adapt.PyFormat.BINARY for each in values]
    dumped = transformer.dump_sequence(values, formats)
    result = driver.pgconn.prepare(b"", sql.encode(), transformer.types)
    if result.status != pq.ExecStatus.FATAL_ERROR:
        result = driver.pgconn.exec_prepared(b"", dumped, transformer.formats)
    if result.status == pq.ExecStatus.FATAL_ERROR:
        raise errors.error_from_result(result)


def _parse_threshold(text: object) -> int | None:
    if str(text).lower() == "none":
        return None
    if not str(text).isdecimal():
        detail = "In the database URL, prepare_threshold must be a whole number or None."
        raise LedgerError(Code.BAD_DATABASE_URL, detail)
    return int(str(text))


def _set_up(driver: Any, record: Any, *, is_threshold_given: bool) -> None:
    limit = f"idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'"
    # A pooler makes up the process id that it announces, since it has no one session to name.
    [pid] = driver.execute("SELECT pg_backend_pid()", prepare=False).fetchone()
    if pid == driver.info.backend_pid:
        driver.execute(f"SET {limit}")
    else:
        record.info[_PREAMBLE] = f"SET LOCAL {limit}"
        if not is_threshold_given:
            driver.prepare_threshold = None
    driver.commit()


def _hide_tables(driver: Any, record: Any) -> None:
    """Makes a query that names no schema fail, where it would have found another ledger."""
    if _PREAMBLE not in record.info:
        driver.execute("SET search_path = ''")
        driver.commit()


def _reject_if_closed(driver: Any, *_: object) -> None:
    """Detects a closed connection without a ping: an idle one is readable only once closed."""
    if not driver.closed:
        with _Selector() as selector:
            selector.register(driver.fileno(), selectors.EVENT_READ)
            if not selector.select(0):
                return
    raise InvalidatePoolError("The server has closed the connection.")
