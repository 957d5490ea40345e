"""Deletes and inserts projection rows. On PostgreSQL each is one statement for all tables."""

from collections.abc import Iterable

from pydantic_core import to_json
from sqlalchemy import Connection, Integer, Table, delete, text

from ledger.database.connections import is_sqlite
from ledger.database.id_lists import is_among, pack_ids
from ledger.database.statements import Statement
from projections.rows import Rows
from projections.tables import PROJECTED


def _from_json(table: Table) -> str:
    cells = ", ".join(
        f"CAST(value ->> {n} AS {'bigint' if isinstance(column.type, Integer) else 'text'})"
        for n, column in enumerate(table.columns)
    )
    rows = f"jsonb_array_elements(CAST(:{table.name} AS jsonb))"
    return f"into_{table.name} AS (INSERT INTO {table.name} SELECT {cells} FROM {rows})"


_stale = [delete(table).where(is_among(table.c.document_id, "subjects")) for table in PROJECTED]
_DELETE_EACH = [Statement(each) for each in _stale]
_DELETE_ALL = Statement(_stale[0].add_cte(*(each.cte() for each in _stale[1:])))
_INSERT_EACH = {table: Statement(table.insert()) for table in PROJECTED}
_INSERT_ALL = Statement(text(f"WITH {', '.join(map(_from_json, PROJECTED))} SELECT"))


def delete_rows(connection: Connection, subjects: Iterable[str]) -> None:
    values = {"subjects": pack_ids(subjects)}
    for statement in _DELETE_EACH if is_sqlite(connection) else [_DELETE_ALL]:
        statement.run(connection, values)


def insert_rows(connection: Connection, rows: Rows) -> None:
    if is_sqlite(connection):
        for table, found in rows.items():
            if found:
                _INSERT_EACH[table].run_many(connection, found)
    else:
        _INSERT_ALL.run(connection, {t.name: to_json(found).decode() for t, found in rows.items()})
