import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.conftest import Installation, eventually, none_pending
from tests.harness import TEXT
from tests.inference.tiny import tiny_model

MODEL_LIBRARIES = {"numba", "numpy", "tokenizers", "llguidance", "huggingface_hub", "torch"}


def send(client, number):
    sent = client.post("/v1/documents?extractor=bill", content=f"{TEXT * 20}No. {number}\n")
    assert sent.status_code == 202
    return sent.json()["document_id"]


def event_counts(client, kind):
    events = client.get("/v1/events?limit=1000").json()["items"]
    return Counter(event["subject"] for event in events if event["type"] in kind)


def test_what_was_accepted_before_a_kill_is_finished_after_the_restart(installed):
    installed.run("extractors", "register", "bill.yaml")
    with installed.server("--no-engine") as (first, client):
        ids = [send(client, number) for number in range(40)]
        first.kill()
    assert "onrecord keys create" in first.log.read_text()

    with installed.process("worker") as worker:
        eventually(lambda: "extraction ended" in worker.log.read_text())
        worker.kill()
    assert installed.json("list", "--status", "pending")

    with installed.server() as (last, client):
        eventually(lambda: none_pending(client))
        outcomes = event_counts(client, ("ExtractionConcluded", "ExtractionFailed"))
        assert outcomes == event_counts(client, ("ModelAnswered",)) == Counter(ids)
    assert last.returncode == 0
    assert (
        "onrecord keys create" not in last.log.read_text() and "Quince" not in last.log.read_text()
    )
    assert installed.json("verify")[0]["signatures_checked"]
    installed.run("rebuild", "--check")


def test_a_caller_who_waits_through_a_shutdown_still_learns_the_id(installed):
    with installed.server("--no-engine") as (server, client), ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.post, "/v1/documents?extractor=receipt&wait=600", content=TEXT)
        eventually(lambda: not none_pending(client))
        server.terminate()
        assert waiting.result().status_code == 202
        assert waiting.result().json()["conclusions"][0]["status"] == "pending"


def test_commands_work_beside_a_running_server(installed):
    for number in range(6):
        (installed.folder / f"{number}.txt").write_text(f"{TEXT}No. {number}\n")
    with installed.server() as (_, client):
        ids = [
            line["document_id"]
            for line in installed.json(
                "extract", *installed.folder.glob("*.txt"), "--extractor", "bill.yaml"
            )
        ]
        ids.append(send(client, 7))
        eventually(lambda: none_pending(client))
        assert event_counts(client, ("ModelAnswered",)) == Counter(ids)

        signed = installed.folder / "home" / "keys" / "checkpoint"
        size = len(client.get("/v1/events?limit=1000").json()["items"])
        eventually(lambda: signed.read_text().splitlines()[1] == str(size))
        assert installed.json("erase", ids[0], "--reason", "On request.", "--yes")[0]["scrubbed"]
        assert client.get(f"/v1/documents/{ids[0]}/text").status_code == 410

        busy = installed.run("serve", "--port", client.base_url.port, status=1)
        assert "Address already in use" in busy.stderr


def test_with_the_model_gone_the_record_reads_the_same_and_no_model_is_imported(tmp_path):
    installed = Installation(tmp_path, tiny_model(tmp_path / "model"))
    (tmp_path / "a.txt").write_text(TEXT)
    made = installed.run(
        "extract", "a.txt", "--extractor", "bill.yaml", "--json", PYTHONPROFILEIMPORTTIME="1"
    )
    assert "alembic" in made.stderr and "procrastinate" not in made.stderr
    id_ = json.loads(made.stdout)["document_id"]
    before = installed.json("rebuild"), installed.json("explain", id_)

    shutil.rmtree(tmp_path / "model")
    assert (installed.json("rebuild"), installed.json("explain", id_)) == before
    assert "model_unavailable" in installed.run("replay", "--all", "--json", status=1).stdout
    for command in (
        "text a.txt",
        f"explain {id_}",
        f"reparse {id_}",
        f"correct {id_} total=9.00 --reason x",
        f"bundle {id_} -o a.zip",
        "verify a.zip",
        "rebuild",
    ):
        traced = installed.run(*command.split(), PYTHONPROFILEIMPORTTIME="1").stderr
        imported = {line.rpartition("|")[2].strip() for line in traced.splitlines()}
        assert "typer" in imported and not imported & MODEL_LIBRARIES, command
