"""A server's own verifications: the schedule, and which runs leave a verdict."""

import time
from datetime import timedelta

import pytest

from app.audit.verify import runs
from app.http import verification
from onrecord.errors import LedgerError
from tests.app.api.conftest import Client, problem
from tests.ledger.facts import drop_triggers, run


def test_a_server_verifies_unasked_once_in_its_interval(any_harness, monkeypatch):
    monkeypatch.setattr(verification, "LOOK_SECONDS", 0.01)
    ledger = any_harness.ledger
    any_harness.extract()
    with Client(any_harness, with_engine=False) as client:
        deadline = time.monotonic() + 60
        while not client.get("/v1/verification").json()["last_verdict"]:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        time.sleep(0.2)
        first = client.get("/v1/verification").json()["latest"]
        assert (first["number"], first["verdict"]) == (1, "intact")

        # A caller's own checkpoint may be another ledger's, so it raises no alarm.
        assert client.post("/v1/verification", json={"checkpoints": ["?"]}).is_error
        assert runs.verification_status(ledger).latest.number == 1
        drop_triggers(ledger)
        run(ledger, "UPDATE parts SET content = salt WHERE owner LIKE 'doc_%'")
        assert problem(client.post("/v1/verification")) == (409, "verification_failed")
        assert runs.standing_failure(ledger).number == 2


def test_a_run_that_stops_or_dies_gives_no_verdict_and_blocks_no_other(harness, monkeypatch):
    ledger, stopped = harness.ledger, runs.begin(harness.ledger)
    with pytest.raises(LedgerError):
        runs.carry_out(ledger, harness.service.signer, stopped, lambda: True)
    assert runs.verification_status(ledger).latest.detail == "The server stopped."
    monkeypatch.setattr(runs, "LEASE_SECONDS", 0)
    assert [runs.begin(ledger), runs.begin(ledger)] == [2, 3]
    status = runs.verification_status(ledger)
    assert (status.latest.verdict, status.last_verdict) == ("unfinished", None)
    assert status.is_due(timedelta(0)) and not status.is_due(timedelta(hours=1))
