"""Worker processes change nothing but speed."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pytest

from ledger.signing.signer import CheckpointSigner
from ledger.store import parallel
from ledger.store.parallel import map_in_workers
from ledger.verify import ranges
from ledger.verify import verifier as verify_module
from ledger.verify.verifier import verify
from onrecord.errors import Code, LedgerError, VerificationError
from tests.e2e.conftest import eventually
from tests.ledger.facts import ACTOR, answer, drop_triggers, erase, pad, receive, rewrite, run

sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def with_workers(monkeypatch):
    monkeypatch.setattr(parallel, "MIN_EVENTS", 0)
    monkeypatch.setattr(parallel, "num_cores", lambda: 2)
    monkeypatch.setattr(verify_module, "BATCH_EVENTS", 4)


def report(ledger, task):
    print("What a worker prints does no harm.", flush=True)
    if task == "refuse":
        raise LedgerError(Code.DAMAGED, "No.")
    if task == "crash":
        raise ZeroDivisionError
    if task == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return os.getpid(), ledger.size()


def results(ledger, tasks):
    with map_in_workers(ledger, report, tasks) as done:
        found = list(done)
    assert [task for task, _ in found] == tasks
    return [result for _, result in found]


def test_other_processes_work_on_the_same_ledger_and_end_with_the_pass(ledger):
    pad(ledger, 3)
    refused, *done = results(ledger, ["refuse", *range(20)])
    processes, sizes = map(set, zip(*done, strict=True))
    assert (refused, len(processes), sizes) == (None, parallel.NUM_WORKERS, {3})
    for process in processes:
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


@sqlite_only
@pytest.mark.parametrize("end", ["crash", "die"])
def test_the_tasks_of_a_dead_worker_are_left_to_the_caller(ledger, end):
    found = results(ledger, [end, *range(5)])
    assert [result is None for result in found] == [True, False] * 3


@sqlite_only
def test_a_small_ledger_and_a_second_pass_get_no_workers(ledger, monkeypatch):
    with map_in_workers(ledger, report, []):
        assert results(ledger, [1]) == [None]
    monkeypatch.setattr(parallel, "MIN_EVENTS", 1)
    assert results(ledger, [1]) == [None]


CALLER = """
import sys, time
from ledger.database.connections import connect
from ledger.store import parallel
from ledger.store.ledger import Ledger
from tests.ledger.store.test_parallel import report

parallel.MIN_EVENTS, parallel.num_cores = 0, lambda: 2
with parallel.map_in_workers(Ledger(connect(sys.argv[1])), report, [1]) as done:
    print(next(done)[1][0], flush=True)
    time.sleep(600)
"""


@sqlite_only
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_end_with_a_caller_that_is_killed(ledger, database_url):
    def is_running():
        try:
            return "zombie" not in Path(f"/proc/{worker}/status").read_text()
        except OSError:
            return False

    command, root = [sys.executable, "-c", CALLER, database_url], Path(__file__).parents[3]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as caller:
        try:
            worker = int(caller.stdout.readline())
            assert is_running()
        finally:
            caller.kill()
    eventually(lambda: not is_running(), seconds=60)


@pytest.fixture
def signer(ledger, tmp_path):
    """Signs a ledger with an erasure, and with rotations in two different ranges."""
    signer = CheckpointSigner(ledger, tmp_path / "keys")
    answer(ledger, "b", "x", [receive(ledger, "a").event.file])
    for _ in range(2):
        pad(ledger, 7)
        signer.rotate(ACTOR)
    erase(ledger, "a")
    pad(ledger, 11)
    signer.checkpoint()
    return signer


def test_verify_finds_the_same_with_workers(ledger, signer, monkeypatch):
    def counted(ledger, before, *rest):
        done_here.append(before.size)
        return ranges.verify_range(ledger, before, *rest)

    done_here, trust = [], {"checkpoints": [signer.last()], "key": signer.existing_key()}
    monkeypatch.setattr(verify_module, "verify_range", counted)
    found = verify(ledger, **trust)
    assert (found.events, done_here) == (30, [8, 16])
    monkeypatch.setattr(parallel, "MIN_EVENTS", 31)
    assert verify(ledger, **trust) == found


@sqlite_only
@pytest.mark.parametrize(
    ("position", "damage"),
    [
        (3, f"UPDATE events SET envelope = CAST(replace(envelope, '{ACTOR}', 'other') AS BLOB)"),
        (12, "DELETE FROM events"),
        (1, "UPDATE parts SET content = salt"),
    ],
    ids=["envelope", "gap", "part"],
)
def test_workers_let_no_damage_through(ledger, signer, position, damage):
    drop_triggers(ledger)
    run(ledger, f"{damage} WHERE position IN ({position}, 25)")
    with pytest.raises(VerificationError) as caught:
        verify(ledger)
    assert caught.value.position == position


@sqlite_only
def test_a_range_that_follows_another_history_is_not_taken(ledger, monkeypatch):
    """As if the ledger were rewritten between one worker's snapshot and the next's."""

    @contextmanager
    def out_of_step(ledger, work, tasks):
        first = work(ledger, next(tasks))
        rewrite(ledger, 2, actor="nobody")
        yield chain([(None, first)], ((task, work(ledger, task)) for task in tasks))

    pad(ledger, 10)
    drop_triggers(ledger)
    monkeypatch.setattr(verify_module, "map_in_workers", out_of_step)
    with pytest.raises(VerificationError):
        verify(ledger)
