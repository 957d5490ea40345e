import errno
import os
from tempfile import SpooledTemporaryFile

from sqlalchemy import event

from app.api.routes import catalog
from inference.errors import InferenceError
from onrecord.errors import Code
from tests.app.api.conftest import problem


def test_a_model_server_that_is_down_is_a_503(client, monkeypatch):
    def down(_):
        raise InferenceError(Code.SERVER_UNAVAILABLE, "The server gave no answer.")

    monkeypatch.setattr(catalog, "open_engine", down)
    assert problem(client.post("/v1/probes")) == (503, "server_unavailable")


def test_a_full_database_is_a_507_and_can_still_be_read(client):
    location = client.upload().headers["Location"]

    @event.listens_for(client.harness.ledger.database, "checkout")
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
    service = client.harness.service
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
