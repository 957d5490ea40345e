"""Who goes first, and what becomes of a job that hangs or that nobody can run."""

import asyncio
import re
import threading
import time
from contextlib import contextmanager

import pytest

from app.audit.explain.waiting import view_queue
from app.queue import protocol, workers
from app.queue.protocol import routes_for
from app.settings import Settings
from app.wiring import open_service
from app.worker.leases import LeaseManager
from inference.openai import client as openai_client
from ledger.database.connections import write_transaction
from tests.app.api.conftest import Client, problem
from tests.app.queue.test_contract import age_leases, call_queue, claim, interruptions
from tests.e2e.conftest import eventually
from tests.harness import TEXT, Harness
from tests.inference.servers import Scripted, completion

ITEMS = """\
name: items
retrieval: {whole_tokens: 200, passage_tokens: 150}
parameters: {max_tokens: 8}
fields:
  names: {type: list, of: text}
"""


def long_text(name):
    return "".join(f"{name} item number {n} of the order costs {n}.50\n" for n in range(150))


@contextmanager
def open_with(tmp_path, **settings):
    with open_service(Settings(home=tmp_path / "home", threads=1, **settings)) as service:
        yield Harness(service)


def count_calls(engine, monkeypatch):
    """Returns a list that gains each request once the engine has queued it."""
    calls, generate = [], engine.generate

    async def counted(request):
        asyncio.get_running_loop().call_soon(calls.append, request)
        return await generate(request)

    monkeypatch.setattr(engine, "generate", counted)
    return calls


def texts(calls):
    return "".join(turn.text for call in calls for turn in call.prompt)


def send(client, text, **parameters):
    return client.upload(text, **parameters).raise_for_status().json()["document_id"]


def answer_order(harness):
    return [each.subject for each in harness.ledger.read() if each.type == "ModelAnswered"]


@pytest.mark.parametrize("engine", ["exact", "openai"])
def test_a_receipt_does_not_wait_for_the_calls_of_long_documents(
    tmp_path, tiny, engine, monkeypatch
):
    released = threading.Event()
    with Scripted() as server:
        where = {"engine_url": server.url} if engine == "openai" else {"model": str(tiny)}
        with open_with(tmp_path, engine=engine, max_batch=2, **where) as harness:
            harness.register(ITEMS)
            opened = harness.service.engine
            if engine == "openai":
                server.usual = lambda _: released.wait() and completion("{}")
            else:
                opened._send(released.wait)
            calls = count_calls(opened, monkeypatch)
            with Client(harness) as client:
                try:
                    long = [send(client, long_text(name), extractor="items") for name in "AB"]
                    eventually(lambda: all(f"{name} item" in texts(calls) for name in "AB"))
                    receipt = send(client, TEXT)
                    eventually(lambda: "Quince Cafe" in texts(calls))
                finally:
                    released.set()
                eventually(lambda: receipt in answer_order(harness))
                order = answer_order(harness)
                for document_id in long:
                    harness.erase(document_id)
    assert len(calls) > 16
    # First come, first served, it would be about the last.
    assert order.index(receipt) < len(calls) / 2


def test_a_higher_priority_passes_the_queue_and_a_full_worker(tmp_path, monkeypatch):
    released, order = threading.Event(), []

    def answer(body):
        # The order of arrival here is the scheduler's. Answers then race each other to the ledger.
        order.append(int(re.search(r"Upload (\d)", str(body))[1]))
        if order[-1] == 4:  # The next takes a place that has come free, while this one runs.
            eventually(lambda: "Upload 5" in texts(calls))
        return released.wait() and completion("{}")

    with (
        Scripted() as server,
        open_with(tmp_path, engine="openai", engine_url=server.url, max_batch=1) as harness,
    ):
        calls = count_calls(harness.service.engine, monkeypatch)
        server.usual = answer
        with Client(harness) as client:
            try:
                ids = []
                for priority, num_calls in zip(
                    ["low", "low", "low", "normal", "normal", "normal", "high"],
                    [1, 2, 2, 3, 4, 4, 5],
                    strict=True,
                ):
                    ids.append(send(client, f"{TEXT}Upload {len(ids)}\n", priority=priority))
                    eventually(lambda num_calls=num_calls: len(calls) == num_calls)
            finally:
                released.set()
            eventually(lambda: len(answer_order(harness)) == len(ids))
            assert problem(client.upload(priority="now")) == (422, "invalid_request")
    assert order == [0, 6, 3, 4, 5, 1, 2]


def test_a_receipt_passes_more_long_documents_than_a_worker_has_places(tmp_path, monkeypatch):
    released = threading.Event()
    with (
        Scripted() as server,
        open_with(tmp_path, engine="openai", engine_url=server.url, max_batch=1) as harness,
    ):
        calls = count_calls(harness.service.engine, monkeypatch)
        server.usual = lambda _: released.wait() and completion("{}")
        for name in "ABC":
            harness.send(long_text(name))
        with Client(harness) as client:
            try:
                eventually(lambda: calls)
                send(client, TEXT)
                eventually(lambda: "Quince Cafe" in texts(calls))
                assert call_queue(harness, "count", protocol.Priority.LIVE) == 4
                assert "C item" not in texts(calls)
            finally:
                released.set()


def test_a_jump_of_the_clock_gives_other_workers_time_to_renew(harness, monkeypatch):
    job, manager = harness.send(), LeaseManager(harness.ledger, max_attempts=3)
    asyncio.run(manager.renew_leases())
    claim(harness)
    age_leases(harness, -10_000)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() - 10_000)
    for _ in range(2):
        asyncio.run(manager.sweep((), ()))
        asyncio.run(manager.renew_leases())
    assert interruptions(harness, job) == 0


def test_uploads_of_low_priority_fill_the_queue_only_for_each_other(harness):
    harness.service.settings = harness.service.settings.model_copy(update={"max_pending": 1})
    with Client(harness, with_engine=False) as client:
        priorities = ["low", "low", "high", "normal", "high"]
        statuses = [client.upload(priority=each).status_code for each in priorities]
    assert statuses == [202, 429, 202, 429, 429]


def test_a_hung_engine_gives_its_jobs_back_and_fails_readiness(tmp_path, tiny, monkeypatch):
    released = threading.Event()
    with open_with(tmp_path, model=str(tiny), engine_timeout=1) as harness:
        monkeypatch.setattr(harness.service.engine._runner, "step", released.wait)
        with Client(harness) as client:
            job = harness.send()
            eventually(lambda: interruptions(harness, job) == 1)
            assert problem(client.get("/readyz")) == (503, "not_ready")
        assert claim(harness) == [job]
    released.set()


def test_a_hung_server_fails_readiness_and_costs_no_document(tmp_path, monkeypatch):
    monkeypatch.setattr(openai_client, "FIRST_PAUSE_SECONDS", 0)
    with Scripted() as server:
        settings = {"engine": "openai", "engine_url": server.url, "engine_timeout": 1}
        with open_with(tmp_path, **settings) as harness, Client(harness) as client:
            server.usual = lambda _: "hang"
            job = harness.send()
            eventually(lambda: client.get("/readyz").status_code == 503)
            server.usual = lambda _: completion('{"shop": null, "date": null, "total": "9.00"}')
            eventually(lambda: harness.conclusion(job.document_id).status != "pending")
            assert harness.values(job.document_id)["total"] == "9.00"
            eventually(lambda: client.get("/readyz").status_code == 200)


def test_an_idle_service_is_unready_once_its_model_server_has_gone(tmp_path, monkeypatch):
    monkeypatch.setattr("inference.openai.engine.PING_SECONDS", 0)
    with (
        Scripted() as server,
        open_with(tmp_path, engine="openai", engine_url=server.url) as harness,
        Client(harness) as client,
    ):
        assert client.get("/readyz").status_code == 200
        server.__exit__()
        eventually(lambda: client.get("/readyz").status_code == 503)
        assert "model's server" in client.get("/readyz").json()["detail"]


def test_a_job_that_nobody_can_run_says_why(any_harness, monkeypatch):
    harness = any_harness

    def announce(model):
        with write_transaction(harness.ledger.database) as connection:
            workers.announce(connection, "a", routes_for(model, ()))

    with Client(harness, with_engine=False) as client:
        sent = client.upload()

        def reasons():
            [conclusion] = client.get(sent.headers["Location"]).json()["conclusions"]
            return [each["code"] for each in conclusion["reasons"]]

        assert "No worker is in service" in sent.json()["conclusions"][0]["reasons"][0]["detail"]
        assert reasons() == ["no_worker"]
        explanation = f"{sent.headers['Location']}/explanation"
        assert "no_worker" in client.get(explanation).text
        assert "no_worker" not in client.get(explanation, params={"as_of": harness.head}).text
        named = harness.request(harness.extract(), model="large")
        announce("small")
        assert reasons() == []
        [unserved] = view_queue(harness.ledger).unserved
        assert unserved.extraction_id == named.extraction_id
        assert "ONRECORD_MODEL=large" in unserved.detail

        monkeypatch.setattr(protocol, "LEASE_SECONDS", -1)
        announce("small")
        assert reasons() == ["no_worker"]
        assert len(claim(harness)) == 1 and reasons() == []
        assert call_queue(harness, "is_unclaimed", named.extraction_id)


def test_a_running_worker_serves_its_own_model_and_its_cascade_models(tmp_path, tiny):
    with open_with(tmp_path, model=str(tiny), cascade_models="large, larger") as harness:
        with Client(harness), write_transaction(harness.ledger.database) as connection:
            served = workers.served_routes(connection)
        name = harness.service.engine.info.model.name
    assert served == routes_for(name, ["large", "larger"])
