"""Order under concurrency. Every test runs on both databases."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from threading import Event

import pytest
from sqlalchemy import event, text
from sqlalchemy.exc import IntegrityError

from ledger.verify.verifier import verify
from onrecord.errors import ConflictError
from tests.ledger.facts import answer, erase, fail, owned_by, receive, rows, run

pytestmark = pytest.mark.pooled

TIMEOUT = 30

WRITER = """
import itertools, sys
from ledger.database.connections import connect
from ledger.store.ledger import Ledger
from tests.ledger.facts import receive
ledger = Ledger(connect(sys.argv[1]))
for number in itertools.count():
    print(receive(ledger, f"{sys.argv[2]}-{number}").subject, flush=True)
"""


@pytest.fixture
def pool():
    with ThreadPoolExecutor(10) as pool:
        yield pool


@contextmanager
def held_open(pool, ledger, *, roll_back=False):
    """An append of the document "slow" that stops just short of its commit."""
    entered, released = Event(), Event()

    def pause(_):
        entered.set()
        assert released.wait(TIMEOUT)
        if roll_back:
            raise TimeoutError

    event.listen(ledger.database, "commit", pause, once=True)
    future = pool.submit(receive, ledger, "slow")
    assert entered.wait(TIMEOUT)
    try:
        yield future
    finally:
        released.set()


def queue_up(pool, ledger, *calls):
    futures = []
    for call in calls:
        futures.append(pool.submit(call))
        while len(ledger._commits._waiting) < len(futures):
            assert not futures[-1].done()
            time.sleep(0.001)
    return futures


def test_no_reader_skips_an_append_that_stays_open(pool, ledger, rival):
    with held_open(pool, ledger) as slow:
        fast = pool.submit(receive, rival, "fast")
        assert not wait([fast], timeout=0.2).done
        assert (rival.read(), rival.size()) == ([], 0)
    assert [slow.result(), fast.result()] == rival.read()


def test_an_append_that_rolls_back_leaves_no_gap(pool, ledger, rival):
    with held_open(pool, ledger, roll_back=True) as slow:
        fast = pool.submit(receive, rival, "fast")
    assert isinstance(slow.exception(), TimeoutError)
    assert (fast.result().position, receive(ledger, "next").position) == (0, 1)
    assert verify(ledger).parts == 4


def test_waiting_appends_share_a_commit_and_fail_alone(pool, ledger):
    def claim(connection):
        connection.execute(text("INSERT INTO seen VALUES ('key')"))

    run(ledger, "CREATE TABLE seen (name text PRIMARY KEY)")
    transactions = []
    with held_open(pool, ledger):
        event.listen(ledger.database.pool, "checkout", lambda *_: transactions.append(1))
        futures = queue_up(
            pool,
            ledger,
            lambda: receive(ledger, "a", also=claim, unchanged={"a": -1}),
            lambda: receive(ledger, "b", also=claim),
            lambda: receive(ledger, "a", unchanged={"a": -1}),
            lambda: fail(ledger, "a", "x"),
            lambda: fail(ledger, "a", "x"),
            lambda: erase(ledger, "a"),
            lambda: answer(ledger, "a", "x"),
            lambda: receive(ledger, "b"),
        )
    failures = {n: type(f.exception()) for n, f in enumerate(futures) if f.exception()}
    assert failures == {1: IntegrityError, 2: ConflictError, 4: ConflictError}
    assert len(transactions) == 1
    assert ledger.read(after=0) == [f.result() for f in futures if not f.exception()]
    assert (owned_by(ledger, "a"), verify(ledger).events) == ([], 6)


def test_one_of_many_rivals_wins(pool, ledger, rival):
    racers = [ledger, rival] * 4
    edits = [pool.submit(receive, each, "a", unchanged={"a": -1}) for each in racers]
    outcomes = [pool.submit(fail, each, "b", "x") for each in racers]
    for futures in (edits, outcomes):
        assert sum(isinstance(future.exception(), ConflictError) for future in futures) == 7
    assert ledger.size() == 2


def test_a_follower_sees_every_event_once_while_threads_append(pool, ledger, rival):
    def write(store, name):
        return [receive(store, f"{name}-{number}") for number in range(15)]

    writers = [pool.submit(write, (ledger, rival)[name % 2], name) for name in range(8)]
    seen = []
    while not all(writer.done() for writer in writers) or len(seen) < ledger.size():
        seen += rival.read(after=seen[-1].position if seen else -1)
    appended = [envelope for writer in writers for envelope in writer.result()]
    assert [envelope.position for envelope in seen] == list(range(120))
    assert sorted(appended, key=lambda envelope: envelope.position) == seen


def test_killed_writers_lose_nothing_that_they_acknowledged(ledger, database_url):
    command = [sys.executable, "-c", WRITER, database_url]
    writers = [subprocess.Popen([*command, n], stdout=subprocess.PIPE, text=True) for n in "ab"]
    try:
        acknowledged = [writer.stdout.readline().strip() for writer in writers for _ in range(20)]
    finally:
        for writer in writers:
            writer.kill()
    acknowledged += [line for writer in writers for line in writer.communicate()[0].split()]
    assert set(acknowledged) <= {
        subject for (subject,) in rows(ledger, "SELECT subject FROM events")
    }
    assert verify(ledger).events >= 40
