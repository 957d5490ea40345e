import json
import logging
import socket

import httpx2
import structlog

from app.api.routes.documents import contents
from app.logs import configure_logs
from tests.app.api.conftest import listening
from tests.harness import TEXT


def test_a_request_has_one_id_in_its_response_its_problem_and_its_log(client, monkeypatch, capsys):
    def crash(*_, **__):
        structlog.get_logger().info("on a thread")
        raise ValueError

    monkeypatch.setattr(contents, "explain", crash)
    url = f"/v1/documents/{client.harness.send().document_id}/explanation"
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


def test_what_libraries_log_is_json_too_and_quotes_no_error(harness, monkeypatch, capsys):
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logs()
    try:
        with listening(harness) as url:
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
