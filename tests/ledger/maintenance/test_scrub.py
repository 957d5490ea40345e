import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import text

from ledger.database.connections import connect, is_sqlite, read_transaction
from ledger.maintenance.scrub import scrub
from ledger.verify.verifier import verify
from onrecord.errors import LedgerError
from tests.ledger.facts import erase, receive, rows, run

MARKER = "zyzzyvaquokka"

# Searching in a process of its own: closing an SQLite file would drop this process's locks on it.
SEARCH = """
import pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    if sys.argv[2].encode() in path.read_bytes():
        print(path.name)
"""

SERVER = """
import sys
from ledger.database.connections import connect
from ledger.store.ledger import Ledger
ledger = Ledger(connect(sys.argv[1]))
print(ledger.size(), flush=True)
input()
print(ledger.size())
"""


def traces(ledger):
    """The database's files that hold the marker. PostgreSQL's write-ahead log lies elsewhere."""
    if is_sqlite(ledger.database):
        folder = Path(ledger.database.url.database).parent
    else:
        run(ledger, "CHECKPOINT")
        query = "SELECT current_setting('data_directory'), pg_relation_filepath('parts')"
        folder = Path(*rows(ledger, query)[0]).parent
    return subprocess.check_output([sys.executable, "-c", SEARCH, folder, MARKER]).split()


@pytest.mark.pooled
@pytest.mark.parametrize("others", [0, 5])
def test_no_file_holds_an_erased_documents_bytes(ledger, others):
    run(ledger, "CREATE TABLE copies (value text PRIMARY KEY, again text)")
    receive(ledger, "a", MARKER.encode())
    receive(ledger, "a", f"{MARKER} ".encode() * 2000)
    for value in [MARKER, f"{MARKER}2", *map(str, range(others))]:
        run(ledger, "INSERT INTO copies VALUES (:value, :value)", value=value)
    kept = receive(ledger, "b")
    run(ledger, "ANALYZE")
    erase(ledger, "a")
    run(ledger, "DELETE FROM copies WHERE value LIKE 'z%'")
    assert traces(ledger)

    scrub(ledger.database)

    assert not traces(ledger)
    assert (len(ledger.parts(kept.parts)), verify(ledger).erased_parts) == (2, 4)
    assert len(rows(ledger, "SELECT * FROM copies")) == others


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_sqlite_is_scrubbed_beside_a_server_full_text_index_and_all(ledger, database_url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER, database_url], **pipes) as server:
        assert server.stdout.readline() == "0\n"
        receive(ledger, "a", MARKER.encode())
        run(ledger, "CREATE VIRTUAL TABLE words USING fts5(body)")
        run(ledger, "INSERT INTO words VALUES (:marker), ('kept')", marker=MARKER)
        erase(ledger, "a")
        run(ledger, "DELETE FROM words WHERE rowid = 1")
        scrub(ledger.database)
        assert not traces(ledger)
        assert rows(ledger, "SELECT * FROM words('kept')") == [("kept",)]
        assert server.communicate("\n")[0] == "2\n"


def test_an_open_snapshot_makes_the_scrub_say_so(ledger, rival):
    receive(ledger, "a", MARKER.encode())
    with read_transaction(rival.database) as connection:
        # It holds no lock on a table, and still needs the deleted rows.
        first = "SELECT count(*) FROM sqlite_master" if is_sqlite(connection) else "SELECT 1"
        connection.execute(text(first)).all()
        erase(ledger, "a")
        with pytest.raises(LedgerError) as caught:
            scrub(ledger.database, timeout=0.1)
        assert caught.value.code == "scrub_busy"
    scrub(ledger.database)
    assert not traces(ledger)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_only_the_databases_owner_scrubs_postgresql(ledger, database_url, postgres_cluster):
    postgres_cluster.execute(f"CREATE ROLE janitor LOGIN PASSWORD '{postgres_cluster.password}'")
    janitor = connect(database_url.replace("//onrecord:", "//janitor:"))
    with pytest.raises(LedgerError) as caught:
        scrub(janitor)
    assert caught.value.code == "scrub_refused"

    run(ledger, f"ALTER DATABASE {janitor.url.database} OWNER TO janitor")
    for (table,) in rows(ledger, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        run(ledger, f"ALTER TABLE {table} OWNER TO janitor")
    receive(ledger, "a", MARKER.encode())
    with read_transaction(ledger.database) as connection:
        connection.execute(text("SELECT 1"))
        erase(ledger, "a")
        with pytest.raises(LedgerError, match="still open"):
            scrub(janitor, timeout=0.1)
    scrub(janitor)
    assert not traces(ledger)
