"""A worker that is poisoned, frozen or told to stop."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest

from app.console.view_models.timeline import timeline
from app.state.record import load_record
from tests.desk import reasons
from tests.e2e.conftest import eventually
from tests.faults.processes import FATAL, POISON, SLOW
from tests.faults.rig import OUTCOMES, open_rig


def test_a_document_that_kills_its_worker_fails_and_its_batch_does_not(rig, gate):
    before, poison, after = ids = rig.enqueue(SLOW, POISON, SLOW)
    settings = {"ONRECORD_MAX_ATTEMPTS": 2, "GATE": gate}
    assert rig.start("worker", **settings).ended() == -signal.SIGKILL
    gate.unlink()
    assert rig.start("worker", **settings).ended() == -signal.SIGKILL
    rig.start("worker", **settings)

    rig.assert_sound(ids)
    assert rig.count("ExtractionInterrupted") == {before: 1, poison: 2, after: 1}
    assert rig.count("ModelAnswered") == {before: 1, after: 1}
    with rig.desk() as desk:
        assert reasons(desk.conclusion(poison)) == [("too_many_attempts", None)]
        titles = [moment.title for moment in timeline(load_record(desk.ledger, poison), "bill")]
        assert titles == ["Received", "Interrupted", "Interrupted", "Failed"]


def test_a_worker_whose_engine_dies_fails_nothing_and_exits(tmp_path, tiny):
    with open_rig(tmp_path, tiny, f"sqlite:///{tmp_path}/ledger.db") as rig:
        ids = rig.enqueue(*[FATAL] * 4)
        frail = rig.start("worker", FRAIL=1, ONRECORD_MAX_BATCH=1)
        assert frail.ended() == 1 and frail.said("The engine has stopped")
        assert rig.count("ExtractionInterrupted") == dict.fromkeys(ids[:2], 1)
        rig.start("worker")
        rig.assert_sound(ids)


def freeze(rig, process):
    """SQLite cannot take its one write lock from a frozen process, so a moment without is found."""

    def is_frozen():
        os.kill(process.pid, signal.SIGSTOP)
        if rig.url.startswith("sqlite"):
            with closing(sqlite3.connect(rig.url.removeprefix("sqlite:///"), 0.2)) as connection:
                try:
                    connection.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError:
                    os.kill(process.pid, signal.SIGCONT)
                    return False
        return True

    eventually(is_frozen)


def test_a_frozen_workers_job_is_taken_over_and_its_late_answer_kept(rig, gate):
    [slow] = rig.enqueue(SLOW)
    frozen = rig.start("worker", GATE=gate)
    frozen.said("at the gate")
    freeze(rig, frozen)
    other = rig.start("worker")
    other.said("extraction ended")
    other.terminate()
    assert other.ended() == 0

    gate.unlink()
    os.kill(frozen.pid, signal.SIGCONT)
    frozen.said("extraction ended")
    rig.assert_sound([slow, *rig.enqueue("Awake")])
    assert rig.count("ExtractionInterrupted") == {slow: 1}
    with rig.desk() as desk:
        assert [call.superseded for call in desk.explain(slow).extractions[0].calls] == [
            False,
            True,
        ]


@pytest.mark.parametrize("command", [["worker"], ["serve", "--port", "0"]], ids=lambda c: c[0])
def test_a_signal_drains_for_a_while_and_no_way_of_stopping_costs_an_attempt(rig, gate, command):
    def signalled(seconds):
        process = rig.start(*command, GATE=gate, DRAIN_SECONDS=seconds)
        process.said("at the gate")
        process.terminate()
        process.said("draining")
        return process

    [slow] = rig.enqueue(SLOW)
    assert signalled(0.1).ended() == 0
    hurried = signalled(600)
    hurried.terminate()
    assert hurried.ended() == 128 + signal.SIGTERM

    patient = signalled(600)
    rig.enqueue("Late")
    gate.unlink()
    assert patient.ended() == 0
    assert rig.count(*OUTCOMES) == {slow: 1} and not rig.count("ExtractionInterrupted")
    assert len(rig.jobs()) == 1


def test_stopping_has_a_deadline_whatever_hangs(tmp_path, tiny, gate):
    with open_rig(tmp_path, tiny, f"sqlite:///{tmp_path}/ledger.db") as rig:
        rig.enqueue(SLOW)
        stuck = rig.start("worker", GATE=gate, DRAIN_SECONDS=600, DEADLINE_SECONDS=0.1)
        stuck.said("at the gate")
        stuck.terminate()
        assert stuck.ended() == 128 + signal.SIGTERM


def test_pending_work_that_has_no_job_is_done(rig):
    ids = rig.enqueue("Restored", "Moved")
    rig.remove_jobs()
    rig.start("worker")
    eventually(lambda: len(rig.count(*OUTCOMES)) == 2)
    rig.assert_sound(ids)
