import errno
import json
import logging
import os
import socket
import threading
from tempfile import SpooledTemporaryFile

import httpx2
import structlog
from sqlalchemy import event

from app.api.routes import catalog, documents, health
from app.logs import configure_logs
from inference.errors import InferenceError
from ledger.database.connections import connect
from ledger.database.schema import migrate
from onrecord.errors import Code
from tests.app.api.conftest import Client, figures, listening, problem
from tests.desk import TEXT, open_desk
from tests.e2e.conftest import eventually


def test_metrics_count_requests_by_route_and_take_no_label_from_a_caller(client):
    location = client.upload().headers["Location"]
    client.get(location), client.get("/v1/documents/doc_zz"), client.get("/v1/documents/doc_zzz")
    client.get("/zz"), client.request("ZZ", "/healthz")

    found, route = figures(client), "/v1/documents/{document_id}"
    assert found["onrecord_http_requests_total", "GET", route, "200"] == 1
    assert found["onrecord_http_requests_total", "GET", route, "404"] == 2
    assert found["onrecord_http_request_duration_seconds_count", "GET", route] == 3
    assert found["onrecord_http_requests_total", "GET", "other", "404"] == 1
    assert not any("zz" in str(key[1:]).lower() or "doc_" in str(key) for key in found)


def test_metrics_show_the_work_of_other_processes(any_desk):
    desk = any_desk
    with Client(desk, with_engine=False) as client:
        first, second, _ = desk.send(), desk.send(), desk.send()
        before = figures(client)
        desk.run(first), desk.run(second, answer="{")
        eventually(lambda: figures(client)["onrecord_outcomes_total", "failed"] == 1)
        desk.service.signer.checkpoint()
        eventually(lambda: figures(client)["onrecord_projection_lag_events"] == 0)
        after = figures(client)
    desk.send()
    stopped = figures(client)

    assert (before["onrecord_queue_depth"], after["onrecord_queue_depth"]) == (3, 1)
    assert after["onrecord_queue_age_seconds"] > 0
    assert after["onrecord_outcomes_total", "accepted"] == 1
    assert after["onrecord_checkpoint_lag_events"] == after["onrecord_checkpoint_lag_seconds"] == 0
    for work in ("checkpoint", "projection"):
        assert stopped[f"onrecord_{work}_lag_events"] == 3
        assert stopped[f"onrecord_{work}_lag_seconds"] > 0
    assert stopped["onrecord_ledger_events"] == desk.ledger.size()


def test_a_request_has_one_id_in_its_response_its_problem_and_its_log(client, monkeypatch, capsys):
    def crash(*_, **__):
        structlog.get_logger().info("on a thread")
        raise ValueError

    monkeypatch.setattr(documents, "explain", crash)
    url = f"/v1/documents/{client.desk.send().document_id}/explanation"
    capsys.readouterr()
    configure_logs()
    try:
        response = client.get(url, headers={"X-Request-Id": "erp-7.1"})
    finally:
        structlog.reset_defaults()

    assert response.headers["X-Request-Id"] == response.json()["request_id"] == "erp-7.1"
    lines = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    assert [(line["event"], line["request_id"]) for line in lines] == [
        (said, "erp-7.1") for said in ("on a thread", "request failed", "request")
    ]


def test_what_libraries_log_is_json_too_and_quotes_no_error(desk, monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logs()
    try:
        with listening(desk) as url:
            with socket.create_connection(("127.0.0.1", httpx2.URL(url).port)) as connection:
                connection.sendall(b"Not HTTP\r\n\r\n")
                assert connection.recv(12) == b"HTTP/1.1 400"
            logging.getLogger("asyncio").error(f"Lost\n{TEXT}", exc_info=ValueError(TEXT))
    finally:
        structlog.reset_defaults()

    logged = capsys.readouterr().err
    lines = [json.loads(line) for line in logged.splitlines()]
    assert [(line["logger"], line["level"], line.get("error")) for line in lines] == [
        ("uvicorn.error", "warning", None),
        ("asyncio", "error", "ValueError"),
    ]
    assert "Quince" not in logged


def test_a_callers_id_that_is_not_plain_is_replaced(client):
    given = ["", "two words", "<b>", "a" * 65, b"caf\xe9"]
    ids = {client.get("/healthz", headers={"X-Request-Id": each}) for each in given}
    ids = {response.headers["X-Request-Id"] for response in ids}
    assert len(ids) == len(given) and all(each.startswith("req_") for each in ids)


def test_a_database_that_is_down_is_a_503_until_it_is_back(
    tmp_path, tiny, postgres_cluster, postgres_url
):
    migrate(database := connect(postgres_url))
    database.dispose()
    name = postgres_url.rpartition("/")[2]
    with open_desk(tmp_path, tiny, postgres_url) as desk, Client(desk, with_engine=False) as client:
        postgres_cluster.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        ours = f"pg_stat_activity WHERE datname = '{name}'"
        postgres_cluster.execute(f"SELECT pg_terminate_backend(pid, 60000) FROM {ours}")
        unready, refused = client.get("/readyz"), client.upload()
        assert problem(unready) == (503, "not_ready") and "127.0.0.1" not in unready.text
        assert problem(refused) == (503, "database_unavailable") and refused.headers["Retry-After"]
        assert client.get("/healthz").status_code == 200

        postgres_cluster.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        assert (client.get("/readyz").status_code, client.upload().status_code) == (200, 202)


def test_a_database_that_hangs_makes_the_server_unready_but_not_dead(client, monkeypatch):
    answering = threading.Event()
    event.listen(client.desk.ledger.database, "checkout", lambda *_: answering.wait())
    try:
        with monkeypatch.context() as patch:
            patch.setattr(health, "READY_SECONDS", 0.05)
            for _ in range(6):
                assert problem(client.get("/readyz")) == (503, "not_ready")
                assert client.get("/healthz").status_code == 200
    finally:
        answering.set()
    eventually(lambda: client.get("/readyz").status_code == 200)


def test_an_engine_that_has_stopped_makes_the_server_unready(desk):
    with Client(desk) as client:
        assert client.get("/readyz").status_code == 200
        desk.service.engine.close()
        assert problem(client.get("/readyz")) == (503, "not_ready")
        assert client.get("/healthz").status_code == 200


def test_a_model_server_that_is_down_is_a_503(client, monkeypatch):
    def down(_):
        raise InferenceError(Code.SERVER_UNAVAILABLE, "The server gave no answer.")

    monkeypatch.setattr(catalog, "open_engine", down)
    assert problem(client.post("/v1/probes")) == (503, "server_unavailable")


def test_a_full_database_is_a_507_and_can_still_be_read(client):
    location = client.upload().headers["Location"]

    @event.listens_for(client.desk.ledger.database, "checkout")
    def stop_growth(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    assert problem(client.upload(os.urandom(200_000).hex())) == (507, "disk_full")
    assert client.get(location).status_code == client.get("/metrics").status_code == 200


def test_a_full_folder_for_uploads_is_a_507(client, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(SpooledTemporaryFile, "rollover", full)
    large = b"a" * 2**21
    assert problem(client.upload(large)) == (507, "disk_full")
    form = client.post("/v1/documents?extractor=bill", files={"file": large})
    assert problem(form) == (507, "disk_full")


def test_a_full_queue_says_when_to_come_back(client):
    service = client.desk.service
    service.settings = service.settings.model_copy(update={"max_pending": 1})
    once = {"Idempotency-Key": "k"}
    location = client.upload(headers=once).headers["Location"]
    for refused in (
        client.upload(),
        client.post(f"{location}/extractions"),
        client.post("/v1/extractions?all=true", json={}),
    ):
        assert (problem(refused), refused.headers["Retry-After"]) == ((429, "queue_full"), "10")
    assert client.upload(headers=once).headers["Location"] == location
