import io
import json
import time
from pathlib import Path
from zipfile import ZipFile

from app.audit.verify.bundle_writer import make_bundle
from app.extraction.heads.snippets import NUM_SNIPPETS
from app.worker import training
from tests.app.api.conftest import Client, problem
from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.app.console.conftest import Visitor
from tests.app.extraction.heads.orders import order
from tests.app.records.training.orders import NUM_REVIEWED, ORDERS, review, send

# ruff: noqa: F811


def test_erasing_a_document_refits_purges_and_names_the_old_head(onrecord, harness):
    answered = send(harness, 40)
    old = onrecord("train", "--extractor", "orders", "--json").json["head"]
    assert "the head" in onrecord("train", "--extractor", "orders").out
    assert old["head_id"] in onrecord("explain", answered).out
    assert onrecord("impact", "--head", old["head_id"], "--json").json["document_id"] == answered
    gone = old["documents"][0]["document_id"]

    said = onrecord("erase", gone, "--reason", "On request.", "--yes").err
    assert f"heads erase --learned-from {gone}" in said and "again without it" in said
    cached = list(harness.service.settings.home.glob("states/*"))
    assert len(cached) == NUM_SNIPPETS + NUM_REVIEWED - 1
    onrecord("heads", "erase", "--learned-from", gone, "--reason", "On request.", status=2)
    onrecord("heads", "erase", "--learned-from", gone, "--reason", "On request.", "--yes")
    listed = onrecord("heads", "list", "--json").lines
    assert [each["standing"] for each in listed] == ["erased", "in_use"]
    assert "no reviewed documents" in onrecord("train", "--extractor", "bill").out


def test_eval_learns_from_labelled_lines_but_not_from_the_tested_ones(onrecord):
    def write(name, seeds):
        labelled = ({"text": t, "gold": {"sum": g["total"]}} for t, g in map(order, seeds))
        Path(name).write_text("\n".join(map(json.dumps, labelled)))

    # A name that no label in the text matches, so that only the examples can show what it means.
    Path("orders.yaml").write_text(ORDERS.replace("total", "sum"))
    write("learn.jsonl", [*range(12), 40])
    write("test.jsonl", range(40, 44))
    done = onrecord(
        "eval", "test.jsonl", "--extractor", "orders.yaml", "--learn", "learn.jsonl", "--json"
    )

    *results, last = done.lines
    assert "Left out 1" in done.err
    assert all(each["fields"]["sum"]["stages"][0]["stage"] == "head" for each in results)
    assert not any(each["fields"]["placed"]["stages"] for each in results)
    assert last["summary"]["fields"]["sum"]["accuracy"] == 1


def test_the_routes_train_list_retire_and_erase(harness):
    answered, why = send(harness, 40), {"reason": "On request."}
    with Client(harness, with_engine=False) as client:
        route = "/v1/extractors/orders/training"
        assert problem(client.post(route, headers=client.role("writer")))[0] == 403
        head = client.post(route).json()["head"]
        path, learned = f"/v1/heads/{head['head_id']}", head["documents"][0]["document_id"]

        assert client.get("/v1/heads", params={"learned_from": learned}).json()["items"] == [head]
        assert client.get("/v1/heads", params={"learned_from": answered}).json()["items"] == []
        [found] = client.get("/v1/impact", params={"head": head["head_id"]}).json()["items"]
        assert found["document_id"] == answered
        assert client.post(f"{path}/retirement", json=why).json()["standing"] == "retired"
        assert client.post(f"{path}/erasure", json=why).json()["standing"] == "erased"
        assert problem(client.post("/v1/heads/none/erasure", json=why)) == (404, "unknown_head")


def test_the_console_and_the_report_name_the_head(harness):
    answered = send(harness, 40)
    [head] = harness.explain(answered).extractions[0].heads
    with Visitor(harness) as visitor:
        visitor.sign_in("auditor")
        assert head.head_id in visitor.get(f"/console/documents/{answered}").text
    bundle = make_bundle(harness.ledger, harness.service.signer, answered)
    assert head.head_id in ZipFile(io.BytesIO(bundle)).read("report.html").decode()


def test_a_server_trains_as_reviews_come_in(harness, monkeypatch):
    monkeypatch.setattr(training, "CHECK_SECONDS", 0.01)
    review(harness, 40)
    with Client(harness, with_engine=True) as client:
        deadline = time.monotonic() + 60
        while len(found := client.get("/v1/heads").json()["items"]) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.02)
    assert len(found[-1]["documents"]) == NUM_REVIEWED + 1
