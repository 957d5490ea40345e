"""The full-text index over the table `texts`: FTS5 on SQLite, and GIN on PostgreSQL."""

from collections.abc import Sequence

from sqlalchemy import Connection, Select, bindparam, column, select, table, text

from ledger.database.connections import is_sqlite

_ADD = "INSERT INTO texts_fts (rowid, words) VALUES (new.position, new.words);"
_REMOVE = (
    "INSERT INTO texts_fts (texts_fts, rowid, words) VALUES ('delete', old.position, old.words);"
)
_TRIGGERS = {"insert": _ADD, "delete": _REMOVE, "update": _REMOVE + _ADD}
# A deleted row's words stay in FTS5's own tables until `scrub` rewrites them.
_FTS5 = """CREATE VIRTUAL TABLE texts_fts USING fts5(
    words, content=texts, content_rowid=position, tokenize="ascii tokenchars '.~'",
    prefix='1 2', detail=none, columnsize=0)"""
_NUM_TRIGGERS = text(
    "SELECT count(*) FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'texts'"
)
# A tsvector holds under 1 MB. A document with more words is a candidate for every search.
_TSVECTOR = (
    "array_to_tsvector(string_to_array("
    "CASE WHEN octet_length(words) < 400000 THEN words ELSE '*' END, ' '))"
)


def create(connection: Connection) -> None:
    """Makes the index from the rows that `texts` has."""
    run = connection.exec_driver_sql
    if not is_sqlite(connection):
        # A search reads all of GIN's pending list, so there is none.
        run(f"CREATE INDEX texts_gin ON texts USING gin ({_TSVECTOR}) WITH (fastupdate = off)")
        return
    run("DROP TABLE IF EXISTS texts_fts")
    run(_FTS5)
    for name, body in _TRIGGERS.items():
        run(f"CREATE TRIGGER IF NOT EXISTS texts_{name} AFTER {name} ON texts BEGIN {body} END")
    run("INSERT INTO texts_fts (texts_fts) VALUES ('rebuild')")


def is_attached(connection: Connection) -> bool:
    """Without its triggers, FTS5 would silently miss new documents."""
    return not is_sqlite(connection) or connection.scalar(_NUM_TRIGGERS) == len(_TRIGGERS)


def positions_with(connection: Connection, words: Sequence[str]) -> Select[int]:
    """Selects the arrival positions of the documents that may have words that start so."""
    if is_sqlite(connection):
        query = " ".join(f'"{word}"*' for word in words)
        matches = text("texts_fts MATCH :words").bindparams(bindparam("words", query))
        return select(table("texts_fts", column("rowid")).c.rowid).where(matches)
    query = " & ".join(f"'{word}':*" for word in words) + " | '*'"
    matches = text(f"{_TSVECTOR} @@ CAST(:words AS tsquery)").bindparams(bindparam("words", query))
    # Materialised, or the planner might walk the arrival index and compute every row's tsvector.
    found = select(table("texts", column("position")).c.position).where(matches)
    return select(found.cte("found").prefix_with("MATERIALIZED").c.position)
