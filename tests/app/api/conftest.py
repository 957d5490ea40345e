import socket
import threading
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from app.api.server import create_api
from app.records.catalog.principals import create_key
from app.site import Site
from tests.harness import TEXT


class Client(TestClient):
    def __init__(self, harness, **options):
        super().__init__(create_api(harness.service, **options))
        self.harness = harness
        self.headers.update(self.role("admin"))

    def role(self, role):
        key = create_key(self.harness.ledger, role, None, actor=self.harness.actor).key
        return {"Authorization": f"Bearer {key}"}

    def upload(self, content=TEXT, headers=None, **params):
        params = {"extractor": "bill"} | params
        return self.post("/v1/documents", params=params, content=content, headers=headers)


@pytest.fixture
def client(harness):
    """With no engine of its own, so that a test decides what the model says and when."""
    with Client(harness, with_engine=False) as opened:
        yield opened


@contextmanager
def listening(harness, with_engine=False):
    """The real server on a real socket, but in this process, so that a test can lower a limit."""
    server = Site(harness.service, with_engine=with_engine).http_server()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def scrape_metrics(client):
    """The metrics, each by its name, or by its name and its labels' values."""
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    return {
        (each.name, *each.labels.values()) if each.labels else each.name: each.value
        for family in families
        for each in family.samples
    }


def problem(response):
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == response.status_code and body["detail"]
    assert body["request_id"] == response.headers["X-Request-Id"]
    return response.status_code, body["code"]
