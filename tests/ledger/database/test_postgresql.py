import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg
import pytest
from sqlalchemy import make_url

from ledger.database.connections import connect, write_transaction
from ledger.maintenance.scrub import scrub
from ledger.store.head import lock_head
from ledger.store.ledger import Ledger
from onrecord.errors import LedgerError
from tests.ledger.facts import receive, rows

IDLE_LIMIT = "ledger.database.postgresql.IDLE_TRANSACTION_SECONDS"

either_way = pytest.mark.parametrize("database_url", ["postgresql", "pgbouncer"], indirect=True)
pooled_only = pytest.mark.parametrize("database_url", ["pgbouncer"], indirect=True)


@contextmanager
def stalling_link(url, limit):
    """Relays one connection, but passes on only its first `limit` bytes, as a frozen host would."""
    url, stalled = make_url(url), threading.Event()

    def relay(source, target, left):
        with suppress(OSError):
            while left and (data := source.recv(min(left, 65536))):
                target.sendall(data)
                left -= len(data)
            stalled.set()

    def accept():
        ends.append(client := listener.accept()[0])
        threading.Thread(target=relay, args=(server, client, 2**40), daemon=True).start()
        relay(client, server, limit)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        ends = [server := socket.create_connection((url.host, url.port))]
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield url.set(port=listener.getsockname()[1]).render_as_string(False), stalled
        finally:
            for end in ends:
                with end, suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)


@either_way
@pytest.mark.parametrize("size", [500_000, 3_000_000])
def test_a_host_that_freezes_inside_a_large_append_loses_the_lock(
    ledger, database_url, monkeypatch, size
):
    monkeypatch.setattr(IDLE_LIMIT, 1)
    with ThreadPoolExecutor() as pool, stalling_link(database_url, size // 2) as (url, stalled):
        frozen = pool.submit(receive, Ledger(connect(url)), "large", bytes(size))
        monkeypatch.undo()
        assert stalled.wait(30)
        assert pool.submit(receive, ledger, "next").result(15).position == 0
    assert frozen.exception().code == "database_unavailable"


@pooled_only
def test_a_frozen_host_behind_a_pooler_loses_the_lock(ledger, database_url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(IDLE_LIMIT, 1)
        frozen = connect(database_url)
    with pytest.raises(LedgerError) as caught, write_transaction(frozen) as connection:
        lock_head(connection)
        assert receive(ledger, "a").position == 0
    assert caught.value.code == "database_unavailable"


@pooled_only
def test_nothing_is_left_in_a_poolers_sessions(ledger, database_url):
    for number in range(8):
        receive(ledger, f"d{number}")
    scrub(ledger.database)
    left = "SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_settings WHERE source"
    with psycopg.connect(database_url) as other:
        assert other.execute(f"{left} = 'session' AND name LIKE '%timeout'").fetchall() == []


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
@pytest.mark.parametrize(("query", "prepares"), [("", True), ("?prepare_threshold=None", False)])
def test_a_direct_connection_prepares_unless_told_not_to(database_url, query, prepares):
    ledger = Ledger(connect(database_url + query))
    for _ in range(8):
        ledger.size()
    assert bool(rows(ledger, "SELECT name FROM pg_prepared_statements")) == prepares
    ledger.database.dispose()


def test_a_threshold_that_is_no_number_is_refused():
    with pytest.raises(LedgerError, match="whole number or None"):
        connect("postgresql://127.0.0.1/db?prepare_threshold=never")
