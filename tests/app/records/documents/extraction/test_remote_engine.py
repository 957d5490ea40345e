"""Extractions through a remote, OpenAI-compatible server."""

import asyncio
import contextlib
import json
import zlib

import pytest

from app.audit.compare import replay
from app.audit.compare.diff import diff
from app.audit.verify.bundle import open_bundle
from app.audit.verify.bundle_writer import make_bundle
from app.records.catalog.engines import retire_model
from app.settings import Settings
from app.state.record import load_document
from app.state.subscription import EventSubscription
from app.wiring import open_service
from inference.errors import InferenceError
from inference.openai import client
from tests.app.api.conftest import Client
from tests.app.console.conftest import ORDER, ORDER_ANSWER, ORDER_TEXT, Visitor
from tests.e2e.conftest import eventually
from tests.harness import ANSWER, BILL, TEXT, Harness, reasons, refused
from tests.inference.servers import ALONE, KEY, Scripted, completion, llama_server

CAUTIOUS_BILL = BILL.replace("bill", "wary").replace("review_below: 0", "review_below: 0.9")


@contextlib.contextmanager
def harness_at(url, home):
    settings = Settings(home=home, engine="openai", engine_url=url, engine_key=KEY)
    with open_service(settings) as service:
        yield Harness(service)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE_SECONDS", 0)
    with Scripted(usual=lambda _: completion(json.dumps(ANSWER))) as scripted:
        yield scripted


@pytest.fixture
def harness(server, tmp_path):
    with harness_at(server.url, tmp_path) as opened:
        assert opened.service.engine.info.guarantee == "none"
        yield opened


def last_call(harness, document_id):
    return harness.explain(document_id).extractions[-1].calls[0]


def replay_document(harness, document_id):
    found = replay.find(harness.ledger, harness.conclusion(document_id).extraction_id)
    return asyncio.run(replay.replay(*found, harness.service.engines.matching))


def stored_bytes(harness, document_id):
    """Returns the content of every part that a document's events refer to."""
    events = load_document(harness.ledger, document_id).envelopes
    contents = []
    for part in harness.ledger.parts(ref for event in events for ref in event.parts).values():
        with contextlib.suppress(zlib.error):
            contents.append(zlib.decompress(part.content).decode())
    return "".join(contents)


def rendered_pages(harness, document_id):
    with Visitor(harness) as visitor:
        visitor.sign_in("admin")
        model = harness.service.engine.info.model.weights
        paths = [f"documents/{document_id}", "ledger", f"ledger/impact?model={model}"]
        return "".join(visitor.get(f"/console/{path}").raise_for_status().text for path in paths)


def test_a_document_lives_its_life_on_llama_cpp(tmp_path):
    with (
        llama_server(tmp_path / "llama", *ALONE) as url,
        harness_at(url, tmp_path / "home") as harness,
    ):
        document_id = harness.extract(answer=None)
        call, fields = last_call(harness, document_id), harness.conclusion(document_id).fields
        assert (call.guarantee, call.followed_grammar) == ("observed", True)
        assert (call.prompt_token_ids, call.output_token_ids) == (None, None)
        assert all(field.status != "invalid" and field.confidence > 0 for field in fields.values())
        assert replay_document(harness, document_id).verdict == "identical"
        assert call.remote.system_fingerprint in rendered_pages(harness, document_id)
        open_bundle(make_bundle(harness.ledger, harness.service.signer, document_id))
        harness.erase(document_id)
        assert "Quince" not in stored_bytes(harness, document_id)
        harness.assert_consistent()


def test_a_value_that_the_document_does_not_hold_is_invalid(harness, server):
    server.replies.append(completion('{"shop": "Quince Cafe", "date": "2023-03-15", "total": 0.0}'))
    document_id = harness.extract(answer=None)
    assert harness.values(document_id) == {"shop": "Quince Cafe", "date": None, "total": None}
    assert reasons(harness.conclusion(document_id)) == [("invalid", "date"), ("invalid", "total")]
    assert last_call(harness, document_id).followed_grammar is False
    assert "It was not enforced" in rendered_pages(harness, document_id)


def test_rows_are_asked_for_by_their_schema(harness, server):
    def by_schema(body):
        asked = body["response_format"]["json_schema"]["schema"]["required"]
        return completion(json.dumps({name: ORDER_ANSWER[name] for name in asked}))

    server.usual = by_schema
    harness.register(ORDER)
    values = harness.values(harness.extract(ORDER_TEXT, None, extractor="order"))
    assert (values["paid"], values["items"][1]["amount"].value) == (True, "4.50")


def test_an_unknown_confidence_needs_review_and_an_unseen_rival_lowers_it(harness, server):
    harness.register(CAUTIOUS_BILL)
    blind = harness.conclusion(harness.extract(answer=None, extractor="wary"))
    assert reasons(blind) == [("unknown_confidence", name) for name in ANSWER]

    head, tail = json.dumps(ANSWER).split("9")
    server.replies.append(completion([{head: 0, "x": -30}, {"9": -1}, {tail: 0, "x": -30}]))
    unlabelled = TEXT.replace("Total", "Paid")
    fields = harness.conclusion(harness.extract(unlabelled, None, extractor="wary")).fields
    assert [field.confidence for field in fields.values()] == [1, 1, pytest.approx(0.6, abs=0.01)]


def test_every_try_is_on_record_and_the_key_is_not(harness, server):
    server.replies += [(503, KEY.encode())] * (client.TRIES + 1)
    document_id = harness.extract(answer=None)
    assert reasons(harness.conclusion(document_id)) == [("server_unavailable", None)]
    harness.reextract(document_id, None)
    calls = [each.calls[0] for each in harness.explain(document_id).extractions]
    statuses = [[each.status for each in call.remote.exchanges] for call in calls]
    assert statuses == [[503] * client.TRIES, [503, 200]]
    assert [call.request_body for call in calls] == server.bodies[-2:]
    assert "[credential]" in stored_bytes(harness, document_id)
    assert KEY not in stored_bytes(harness, document_id) + rendered_pages(harness, document_id)


def run_on_worker(harness, job):
    """Runs the job on a worker, and returns the HTTP statuses of each call's tries."""

    def extraction():
        return load_document(harness.ledger, job.document_id).extractions[job.extraction_id]

    async def work():
        async with (
            harness.service.worker.serve_queue(EventSubscription(harness.ledger)),
            asyncio.timeout(120),
        ):
            while extraction().status == "pending":
                await asyncio.sleep(0.05)

    asyncio.run(work())
    calls = harness.explain(job.document_id).extractions[0].calls
    return sorted([each.status for each in call.remote.exchanges] for call in calls)


@pytest.mark.parametrize(("status", "tries"), [(503, client.TRIES), (401, 1)])
def test_the_queue_waits_for_a_server_that_is_out_of_service(
    harness, server, monkeypatch, status, tries
):
    monkeypatch.setattr("app.records.catalog.engines.OUTAGE_PAUSE_SECONDS", 0)
    server.replies += [(status, b"")] * 5 * client.TRIES
    job = harness.send()
    assert run_on_worker(harness, job) == [[200], [status] * tries]
    assert harness.conclusion(job.document_id).status == "accepted"
    harness.assert_consistent()


def test_the_service_is_unready_while_it_waits_for_its_server(harness, server, monkeypatch):
    def becomes(status):
        eventually(lambda: api.get("/readyz").status_code == status, seconds=120)

    monkeypatch.setattr("app.records.catalog.engines.OUTAGE_PAUSE_SECONDS", 0.02)
    working, server.usual = server.usual, lambda _: (503, b"")
    with Client(harness) as api:
        assert api.upload().status_code == 202
        becomes(503)
        assert "model's server" in api.get("/readyz").json()["detail"]
        server.usual = working
        becomes(200)


def test_a_document_that_the_server_alone_fails_on_does_not_hold_up_the_queue(harness, server):
    server.usual = lambda body: (500, b"") if "Quince" in str(body) else completion("Hello")
    job = harness.send()
    assert run_on_worker(harness, job) == [[500] * client.TRIES] * 3
    assert reasons(harness.conclusion(job.document_id)) == [("server_unavailable", None)]


def test_a_change_of_model_stops_the_engine_and_fails_no_extraction(harness, server, tmp_path):
    server.usual = lambda _: completion(json.dumps(ANSWER), model="m-2027")
    job = harness.send()
    with pytest.raises(InferenceError, match="m-2027"):
        harness.run(job, None)
    assert not harness.service.engine.is_alive
    assert last_call(harness, job.document_id).remote.model == "m-2027"
    with harness_at(server.url, tmp_path) as later:
        assert later.conclusion(later.run(job, None).document_id).status == "accepted"


def test_erasing_a_precedent_reaches_into_the_request(harness, server):
    precedent = harness.extract(TEXT + "Served by Ottoline Marsh\n", None)
    harness.approve(precedent)
    server.replies.append((500, {"error": "Cannot read: Served by Ottoline Marsh"}))
    document_id = harness.extract(answer=None)
    assert "Ottoline" in last_call(harness, document_id).request_body
    harness.erase(precedent)
    assert "Ottoline" not in stored_bytes(harness, document_id)
    assert last_call(harness, document_id).request_body is None
    assert replay_document(harness, document_id).verdict == "inputs_erased"


def test_replay_and_diff_go_by_the_text_where_there_is_nothing_else(harness, server):
    document_id = harness.extract(answer=None)
    again = replay_document(harness, document_id)
    assert (again.verdict, "weak evidence" in again.detail) == ("identical", True)
    server.usual = lambda _: completion(json.dumps(ANSWER | {"total": "50.00"}))
    assert replay_document(harness, document_id).verdict == "not_guaranteed"
    harness.reextract(document_id, None)
    assert [each.same for each in diff(harness.ledger, document_id, None, "tokens")] == [False]
    server.usual = lambda _: completion(json.dumps(ANSWER), model="m-2027")
    assert replay_document(harness, document_id).verdict == "model_unavailable"


def test_an_answer_from_a_stack_that_was_not_probed_has_no_guarantee(server, tmp_path):
    tokens = [{json.dumps(ANSWER): -1}]
    server.usual = lambda _: completion(tokens)
    with harness_at(server.url, tmp_path) as harness:
        document_id = harness.extract(answer=None)
        server.replies.append(completion(tokens, system_fingerprint="fp_2"))
        harness.reextract(document_id, None)
        calls = [each.calls[0] for each in harness.explain(document_id).extractions]
    assert [call.guarantee for call in calls] == ["observed", "none"]


def test_a_model_on_a_server_is_retired_by_its_name_and_alone(harness, server, tmp_path):
    retire_model(harness.ledger, "m-2026", "Withdrawn.", actor=harness.actor)
    with harness_at(server.url, tmp_path) as later, refused("model_retired"):
        later.extract(answer=None)
    server.usual = lambda _: completion(json.dumps(ANSWER), model="m-2027")
    with harness_at(server.url, tmp_path) as later:
        assert later.conclusion(later.extract(TEXT + "\n", None)).status == "accepted"
