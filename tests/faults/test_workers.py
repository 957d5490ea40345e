"""A worker that is poisoned, frozen or told to stop."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest

from app.console.view_models.timeline import timeline
from app.state.record import load_record
from tests.e2e.conftest import eventually
from tests.faults.deployment import OUTCOMES, open_deployment
from tests.faults.processes import FATAL, POISON, SLOW
from tests.harness import reasons


def test_a_document_that_kills_its_worker_fails_and_its_batch_does_not(deployment, gate):
    before, poison, after = ids = deployment.enqueue(SLOW, POISON, SLOW)
    settings = {"ONRECORD_MAX_ATTEMPTS": 2, "GATE": gate}
    assert deployment.start("worker", **settings).wait_for_exit() == -signal.SIGKILL
    gate.unlink()
    assert deployment.start("worker", **settings).wait_for_exit() == -signal.SIGKILL
    deployment.start("worker", **settings)

    deployment.assert_consistent(ids)
    assert deployment.count("ExtractionInterrupted") == {before: 1, poison: 2, after: 1}
    assert deployment.count("ModelAnswered") == {before: 1, after: 1}
    with deployment.harness() as harness:
        assert reasons(harness.conclusion(poison)) == [("too_many_attempts", None)]
        titles = [moment.title for moment in timeline(load_record(harness.ledger, poison), "bill")]
        assert titles == ["Received", "Interrupted", "Interrupted", "Failed"]


def test_a_worker_whose_engine_dies_fails_nothing_and_exits(tmp_path, tiny):
    with open_deployment(tmp_path, tiny, f"sqlite:///{tmp_path}/ledger.db") as deployment:
        ids = deployment.enqueue(*[FATAL] * 4)
        frail = deployment.start("worker", ENGINE_CAN_DIE=1, ONRECORD_MAX_BATCH=1)
        assert frail.wait_for_exit() == 1 and frail.wait_for_log("The engine has stopped")
        assert deployment.count("ExtractionInterrupted") == dict.fromkeys(ids[:2], 1)
        deployment.start("worker")
        deployment.assert_consistent(ids)


def freeze(deployment, process):
    """Freezes the process at a moment when it does not hold SQLite's only write lock."""

    def is_frozen():
        os.kill(process.pid, signal.SIGSTOP)
        if deployment.url.startswith("sqlite"):
            with closing(
                sqlite3.connect(deployment.url.removeprefix("sqlite:///"), 0.2)
            ) as connection:
                try:
                    connection.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError:
                    os.kill(process.pid, signal.SIGCONT)
                    return False
        return True

    eventually(is_frozen)


def test_a_frozen_workers_job_is_taken_over_and_its_late_answer_kept(deployment, gate):
    [slow] = deployment.enqueue(SLOW)
    frozen = deployment.start("worker", GATE=gate)
    frozen.wait_for_log("at the gate")
    freeze(deployment, frozen)
    other = deployment.start("worker")
    other.wait_for_log("extraction ended")
    other.terminate()
    assert other.wait_for_exit() == 0

    gate.unlink()
    os.kill(frozen.pid, signal.SIGCONT)
    frozen.wait_for_log("extraction ended")
    deployment.assert_consistent([slow, *deployment.enqueue("Awake")])
    assert deployment.count("ExtractionInterrupted") == {slow: 1}
    with deployment.harness() as harness:
        assert [call.superseded for call in harness.explain(slow).extractions[0].calls] == [
            False,
            True,
        ]


@pytest.mark.parametrize("command", [["worker"], ["serve", "--port", "0"]], ids=lambda c: c[0])
def test_a_signal_drains_for_a_while_and_no_way_of_stopping_costs_an_attempt(
    deployment, gate, command
):
    def signalled(seconds):
        process = deployment.start(*command, GATE=gate, DRAIN_SECONDS=seconds)
        process.wait_for_log("at the gate")
        process.terminate()
        process.wait_for_log("draining")
        return process

    [slow] = deployment.enqueue(SLOW)
    assert signalled(0.1).wait_for_exit() == 0
    hurried = signalled(600)
    hurried.terminate()
    assert hurried.wait_for_exit() == 128 + signal.SIGTERM

    patient = signalled(600)
    deployment.enqueue("Late")
    gate.unlink()
    assert patient.wait_for_exit() == 0
    assert deployment.count(*OUTCOMES) == {slow: 1} and not deployment.count(
        "ExtractionInterrupted"
    )
    assert len(deployment.jobs()) == 1


def test_stopping_has_a_deadline_whatever_hangs(tmp_path, tiny, gate):
    with open_deployment(tmp_path, tiny, f"sqlite:///{tmp_path}/ledger.db") as deployment:
        deployment.enqueue(SLOW)
        stuck = deployment.start("worker", GATE=gate, DRAIN_SECONDS=600, DEADLINE_SECONDS=0.1)
        stuck.wait_for_log("at the gate")
        stuck.terminate()
        assert stuck.wait_for_exit() == 128 + signal.SIGTERM


def test_pending_work_that_has_no_job_is_done(deployment):
    ids = deployment.enqueue("Restored", "Moved")
    deployment.remove_jobs()
    deployment.start("worker")
    eventually(lambda: len(deployment.count(*OUTCOMES)) == 2)
    deployment.assert_consistent(ids)
