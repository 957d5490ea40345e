import socket
import sqlite3
import stat
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import func, inspect, select, text
from sqlalchemy.exc import DataError, DBAPIError

import migrations
from ledger.database import tables
from ledger.database.connections import connect, is_sqlite, read_transaction, write_transaction
from ledger.database.schema import REVISIONS, VERSION_TABLE, migrate, require_current
from ledger.database.statements import Statement
from ledger.store.head import lock_head
from ledger.store.ledger import Ledger
from onrecord.errors import LedgerError
from tests.ledger.facts import erase, fail, pad, receive, rows, run

OPEN = """
import sys
from ledger.database.connections import connect
from ledger.database.schema import require_current
require_current(connect(sys.argv[1]))
print("alembic" in sys.modules)
"""


def refusal(call, *arguments):
    with pytest.raises(LedgerError) as caught:
        call(*arguments)
    assert "hunter" not in "".join(traceback.format_exception(caught.value, limit=0))
    return caught.value


def test_sqlite_is_private_durable_and_takes_any_path(tmp_path):
    path = tmp_path / "50%20 off? é" / "ledger.db"
    ledger = Ledger(connect(f"sqlite:///{path}"))
    require_current(ledger.database)
    pad(ledger, 1)
    assert [stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()] == [0o600] * 3
    settings = ["journal_mode", "synchronous", "secure_delete"]
    assert [rows(ledger, f"PRAGMA {name}")[0][0] for name in settings] == ["wal", 2, 1]


@pytest.mark.parametrize(
    "url",
    [
        *("", "ledger.db", "sqlite://", "sqlite:///:memory:", "mysql://me:hunter2@127.0.0.1/db"),
        *("postgresql://me:hunter2/db", "postgresql://me:x@hunter2@127.0.0.1/db"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    assert refusal(connect, url).code == "bad_database_url"


def test_an_unreachable_server_is_named_without_the_password():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        error = refusal(connect, f"postgres://me:hunter2@{address}/db")
    assert (error.code, address in error.detail) == ("database_unavailable", True)


def test_a_wrong_password_is_not_repeated(postgres_url, postgres_cluster):
    error = refusal(connect, postgres_url.replace(postgres_cluster.password, "hunter2"))
    assert "password authentication failed" in error.detail


def test_a_file_that_is_no_ledger_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("Total 9.00\n" * 50)
    assert refusal(connect, f"sqlite:///{tmp_path}/notes.txt").code == "not_a_ledger"
    assert (tmp_path / "notes.txt").read_text() == "Total 9.00\n" * 50
    assert refusal(connect, f"sqlite:///{tmp_path}").code == "database_unavailable"
    assert refusal(connect, f"sqlite:///{tmp_path}/notes.txt/db").code == "database_unavailable"

    with closing(sqlite3.connect(tmp_path / "diary.db")) as other:
        other.execute("CREATE TABLE events (day)")
    assert (
        refusal(require_current, connect(f"sqlite:///{tmp_path}/diary.db")).code == "not_a_ledger"
    )


def test_an_old_sqlite_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    error = refusal(connect, f"sqlite:///{tmp_path}/ledger.db")
    assert "SQLite 3.34.1, and onrecord needs 3.35" in error.detail and not list(tmp_path.iterdir())


def test_a_full_disk_loses_only_the_append_that_met_it(tmp_path):
    ledger = Ledger(connect(f"sqlite:///{tmp_path}/ledger.db"))
    require_current(ledger.database)
    rows(ledger, "PRAGMA max_page_count = 100")
    assert refusal(receive, ledger, "a", bytes(1_000_000)).code == "disk_full"
    assert receive(ledger, "b").position == 0


def test_errors_do_not_quote_parameters(ledger):
    with pytest.raises(DBAPIError) as caught:
        run(ledger, "SELECT :content FROM nowhere", content="confidential")
    assert "confidential" not in str(caught.value)


def test_a_reader_keeps_its_snapshot(ledger):
    count = text("SELECT count(*) FROM events")
    with read_transaction(ledger.database) as connection:
        assert connection.scalar(count) == 0
        pad(ledger, 1)
        assert connection.scalar(count) == 0
    assert rows(ledger, count) == [(1,)]


def test_a_writer_rolls_back_on_an_exception(ledger):
    with pytest.raises(KeyError), write_transaction(ledger.database) as connection:
        connection.execute(text("CREATE TABLE scratch (n integer)"))
        connection.execute(text("UPDATE head SET size = 7"))
        raise KeyError
    assert ledger.size() == 0
    assert not inspect(ledger.database).has_table("scratch")


def test_sqlite_is_migrated_once_when_processes_start_together(tmp_path):
    command = [sys.executable, "-c", OPEN, f"sqlite:///{tmp_path}/ledger.db"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    used_alembic = sorted(process.communicate()[0].strip() for process in processes)
    assert used_alembic == ["False", "False", "False", "True"]


def test_postgresql_waits_to_be_migrated(postgres_url):
    engine = connect(postgres_url)
    error = refusal(require_current, engine)
    assert (error.code, "onrecord migrate" in error.detail) == ("not_migrated", True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(migrate, [engine] * 3))
    require_current(engine)
    engine.dispose()


def test_a_newer_ledger_is_refused(ledger):
    run(ledger, f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    assert refusal(require_current, ledger.database).code == "ledger_too_new"
    assert refusal(migrate, ledger.database).code == "ledger_too_new"


def test_the_program_and_the_migrations_agree(engine):
    scripts = ScriptDirectory(migrations.__path__[0]).walk_revisions()
    assert tuple(script.revision for script in scripts)[::-1] == REVISIONS
    for table in tables.metadata.tables.values():
        found = {c["name"]: c["type"] for c in inspect(engine).get_columns(table.name)}
        assert {name: kind.compile(engine.dialect) for name, kind in found.items()} == {
            column.name: column.type.compile(engine.dialect) for column in table.columns
        }


def test_the_database_itself_guards_the_record(ledger):
    receive(ledger, "a"), fail(ledger, "a", "x"), receive(ledger, "gone"), erase(ledger, "gone")
    copy = "INTO events SELECT {}, subject, stream, {}, {}, time, envelope FROM events WHERE {}"
    statements = [
        "UPDATE events SET type = type",
        "DELETE FROM events WHERE position = 3",
        "INSERT " + copy.format(5, 9, "type", "position = 0"),
        "INSERT " + copy.format(4, 9, "'ExtractionConcluded'", "position = 1"),
        "UPDATE parts SET content = salt",
        "DELETE FROM parts WHERE owner = 'a'",
        "INSERT INTO parts SELECT 'new', 'gone', 0, salt, content FROM parts LIMIT 1",
    ]
    if is_sqlite(ledger.database):
        statements += [
            "REPLACE " + copy.format(0, 9, "type", "position = 0"),
            "REPLACE " + copy.format(4, 0, "type", "position = 0"),
            "REPLACE " + copy.format(4, 9, "type", "position = 1"),
            "REPLACE INTO parts SELECT commitment, owner, position, salt, salt FROM parts",
            "REPLACE INTO parts (rowid, commitment, owner, position, salt, content)"
            " VALUES (1, 'new', 'a', 0, x'', x'')",
        ]
    else:
        statements += [
            "TRUNCATE events",
            "TRUNCATE parts",
            "SET LOCAL session_replication_role = replica; DELETE FROM events",
            "CREATE TEMP TABLE events AS SELECT 'a' AS subject, 'DocumentErased' AS type;"
            " DELETE FROM parts WHERE owner = 'a'",
        ]
    for statement in statements:
        with pytest.raises(DBAPIError) as caught:
            run(ledger, statement)
        assert "Integrity" in type(caught.value).__name__, statement


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_lost_connection_fails_only_the_append_that_was_using_it(ledger):
    def hang_up(connection):
        connection.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))

    assert refusal(lambda: receive(ledger, "a", also=hang_up)).code == "database_unavailable"
    assert receive(ledger, "b").position == 0


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_read_that_fails_leaves_the_next_write_its_transaction(ledger):
    hang_up = Statement(select(func.pg_terminate_backend(func.pg_backend_pid())))
    assert refusal(lambda: hang_up.fetch(ledger.database)).code == "database_unavailable"
    with pytest.raises(DataError):
        Statement(select(text("1 / 0"))).fetch(ledger.database)
    with write_transaction(ledger.database) as connection:
        assert len({connection.scalar(select(func.txid_current())) for _ in range(2)}) == 1


def test_a_frozen_host_does_not_keep_the_ledger_locked(postgres_url, monkeypatch):
    monkeypatch.setattr("ledger.database.postgresql.IDLE_TRANSACTION_SECONDS", 1)
    frozen = connect(postgres_url)
    monkeypatch.undo()
    other = connect(postgres_url)
    migrate(other)
    with pytest.raises(LedgerError) as caught, write_transaction(frozen) as connection:
        lock_head(connection)
        assert receive(Ledger(other), "a").position == 0
    assert caught.value.code == "database_unavailable"
    other.dispose()


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_connection_that_was_lost_while_idle_fails_nothing(ledger, rival):
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    for use in (ledger.size, lambda: receive(ledger, "a").position):
        assert ledger.size() == 0
        assert (True,) in rows(rival, f"SELECT pg_terminate_backend(pid, 30000) {others}")
        assert use() == 0
