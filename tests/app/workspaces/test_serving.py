"""One server, and its worker, for several workspaces."""

import asyncio
import contextlib
import json
import threading
import time
from pathlib import Path

import pytest

from app.periodic import Activity, current_activity, run_periodically, stay_awake
from app.records.documents.extraction.extract import extract
from app.worker import recovery
from app.workspaces import directory
from ledger.database import sharing
from tests.app.api.conftest import Client, scrape_metrics
from tests.app.records.documents.extraction.test_remote_engine import harness_at
from tests.app.webhooks.test_delivery import SECRET, Receiver
from tests.app.workspaces.conftest import bearer, new_key
from tests.e2e.conftest import eventually
from tests.harness import ANSWER, BILL, TEXT, ForcedAnswerEngine
from tests.inference.servers import Scripted, completion

embedded = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        yield receiver
        receiver.shutdown()


def last_call(harness, document_id):
    [extraction] = harness.explain(document_id).extractions
    return extraction.calls[-1].model_dump_json()


@pytest.mark.pooled
def test_a_running_server_takes_up_new_workspaces_and_keeps_them_apart(firm, receiver):
    firm.default.approve(firm.default.extract(TEXT.replace("Deposit", "Zanzibar")))
    with Client(firm.default) as client:
        acme, bolt = firm.create("acme"), firm.add("bolt")
        hook = f"webhook_urls={receiver.url}", f"webhook_secret={SECRET}"
        assert "hush" not in firm.command("workspaces", "set", "acme", *hook).out
        acme.approve(acme.extract(TEXT.replace("Deposit", "Mombasa")))
        acme.register(BILL.replace("max_length: 30", "max_length: 31"))
        as_acme, as_bolt = (
            bearer(new_key(each)) | {"Idempotency-Key": "1"} for each in (acme, bolt)
        )
        eventually(lambda: "acme" in client.app.state.host.workspaces)

        theirs, own = (client.upload(headers=each, wait=100).json() for each in (as_acme, as_bolt))
        assert "Mombasa" in last_call(acme, theirs["document_id"])
        call = last_call(bolt, own["document_id"])
        assert "Mombasa" not in call and "Zanzibar" not in call and '"cached_tokens":0' in call
        [conclusion] = own["conclusions"]
        assert conclusion["extractor_version"] == 1
        assert "possible_duplicate" not in str(conclusion["reasons"])

        # Another process queues this one, in a workspace that is at rest.
        queued = bolt.send(TEXT * 2)
        eventually(lambda: bolt.conclusion(queued.document_id).status != "pending")
        receiver.wait_for(theirs["document_id"])
        assert all(acme.ledger.about(each) for each in receiver.documents())
        client.headers.update(as_bolt)
        for headers, found in ((as_acme, 1), (as_bolt, 0)):
            page = client.get("/v1/documents?text=momba&range=total=1..", headers=headers)
            assert len(page.json()["items"]) == found
        metrics = scrape_metrics(client)
        assert metrics["onrecord_ledger_events"] == bolt.ledger.size()
        assert metrics["onrecord_http_requests_total", "POST", "/v1/documents", "202"] == 1
        assert not any("webhook" in str(name) or "memory" in str(name) for name in metrics)
    for each in (firm.default, acme, bolt):
        each.assert_consistent()
    assert len({each.service.signer.verifier_key() for each in (firm.default, acme, bolt)}) == 3


@embedded
def test_a_key_works_only_as_written_and_while_its_workspace_is_open(firm, monkeypatch):
    monkeypatch.setattr("app.cli.commands.operations.workspaces.NOTICE_SECONDS", 0)
    key, _ = new_key(firm.add("acme")), firm.add("bolt")
    with Client(firm.default, with_engine=False) as client:

        def status(key, **headers):
            return client.get("/v1/documents", headers=bearer(key) | headers).status_code

        assert status(key) == status(key, **{"Onrecord-Workspace": "bolt"}) == 200
        for other in ("bolt.", "default.", "nobody.", "../acme.", ""):
            assert status(key.replace("acme.", other)) == 401
        firm.command("workspaces", "close", "acme")
        eventually(lambda: status(key) == 401)
        firm.command("workspaces", "reopen", "acme")
        assert status(key) == 200


@embedded
def test_each_has_its_own_pending_limit_and_a_broken_one_stops_no_other(firm):
    keys = {name: bearer(new_key(firm.add(name))) for name in ("acme", "bolt", "lost")}
    firm.command("workspaces", "set", "acme", "max_pending=1")
    folder = firm.open("lost").service.settings.url.removeprefix("sqlite:///")
    Path(folder).parent.rename(firm.settings.home / "elsewhere")
    with Client(firm.default, with_engine=False) as client:

        def send(name):
            return [client.upload(f"{TEXT}{n}", keys[name]).status_code for n in range(2)]

        assert (send("acme"), send("bolt"), send("lost")) == ([202, 429], [202, 202], [503, 503])
    assert not Path(folder).exists()


@embedded
def test_only_the_files_used_last_keep_a_connection(firm, monkeypatch):
    monkeypatch.setattr(sharing, "NUM_WARM_FILES", 2)
    connections = sharing.SharedConnections()
    with contextlib.ExitStack() as stack:
        urls = (f"sqlite:///{firm.settings.home}/{number}.db" for number in range(5))
        engines = [stack.enter_context(connections.open(url)) for url in urls]
        for engine in engines:
            engine.connect().close()
        assert [engine.pool.checkedin() for engine in engines] == [0, 0, 0, 1, 1]


@embedded
def test_a_suspect_job_runs_alone_in_the_whole_process(firm, monkeypatch):
    acme, bolt, running, company = firm.add("acme"), firm.add("bolt"), set(), {}
    suspect = acme.send()
    for _ in range(recovery.SUSPECT_AFTER):
        recovery.interrupt(acme.ledger, suspect, lambda _: [suspect], 10)
    others = [bolt.send(f"{TEXT}{number}") for number in range(3)]

    async def watched(ledger, engine, job, *arguments, **options):
        running.add(job)
        try:
            for _ in range(10):
                company.setdefault(job, set()).update(running - {job})
                await asyncio.sleep(0.03)
            await extract(ledger, ForcedAnswerEngine(engine, ANSWER), job, *arguments, **options)
        finally:
            running.remove(job)

    monkeypatch.setattr("app.worker.loop.extract", watched)
    monkeypatch.setattr("app.worker.loop.IDLE_SECONDS", 0.05)
    with Client(firm.default):
        eventually(lambda: suspect in company)
        others.append(bolt.send(f"{TEXT}late"))
        eventually(lambda: len(company) == 5 and not running)
    assert not company[suspect] and any(company[each] for each in others)


@embedded
def test_workspaces_that_fall_due_together_are_verified_one_at_a_time(firm, monkeypatch):
    keys, running, most = [bearer(new_key(firm.add(name))) for name in ("acme", "bolt")], [], []

    def watched(server, _):
        running.append(server)
        time.sleep(0.3)
        most.append(len(running))
        running.remove(server)

    def wake_all():
        assert all(client.get("/v1/documents", headers=key).is_success for key in keys)
        return len(most) >= 3

    monkeypatch.setattr("app.http.verification.verify_unattended", watched)
    monkeypatch.setattr("app.http.verification.LOOK_SECONDS", 0.05)
    with Client(firm.default, with_engine=False) as client:
        eventually(wake_all)
    assert set(most) == {1}


@embedded
def test_a_remote_servers_cache_hits_are_not_stored_once_there_is_a_second_workspace(firm):
    usage = {"prompt_tokens": 900, "prompt_tokens_details": {"cached_tokens": 876}}
    reply = completion(json.dumps(ANSWER), usage=usage, timings={"cache_n": 876})
    home = firm.settings.home / "remote"
    with Scripted(usual=lambda _: reply) as server, harness_at(server.url, home) as remote:
        assert 'cached_tokens":876' in last_call(remote, remote.extract(answer=None))
        directory.add(remote.ledger, "acme")
        document_id = remote.extract(answer=None)
        call = last_call(remote, document_id)
        assert '"cached_tokens":null' in call and call.count("[withheld]") == 2
        assert "cache_n" not in call and "prompt_tokens_details" not in call
        assert remote.values(document_id)["total"] == "9.00"


def test_a_step_rests_until_something_happens_but_what_it_repeats_does_not():
    runs, renewals = [], []

    async def renew():
        renewals.append(1)

    async def step():
        runs.append(1)
        if len(runs) == 1:
            async with run_periodically(renew, 0):
                await spin()
        if len(runs) == 2:
            stay_awake()

    async def spin():
        for _ in range(50):
            await asyncio.sleep(0)

    async def main():
        current_activity.set(activity := Activity())
        async with run_periodically(step, 0):
            await spin(), await spin()
            assert len(runs) == 1 and len(renewals) > 5
            activity.note()
            await spin()
            assert len(runs) == 3

    asyncio.run(main())
