import asyncio
import io
import os
import tracemalloc
import zipfile
from dataclasses import replace

import pytest

from app.http import limits
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from tests.app.api.conftest import problem

SIZE = 4 * 2**20


@pytest.fixture
def large(client):
    """The address and the bytes of a large file."""
    harness, small, file = client.harness, read_submission(b"Total 9.00"), os.urandom(SIZE)
    submission = replace(small, file=file, label=small.label.model_copy(update={"size": SIZE}))
    job = ingest(harness.ledger, submission, ExtractionOptions("bill"), actor=harness.actor)
    return f"/v1/documents/{job.document_id}", file


async def download(client, path, on_body):
    """Calls the application as a server does, with a caller that reads as `on_body` lets it."""
    headers = [(b"authorization", client.headers["Authorization"].encode())]
    scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": headers}

    async def send(message):
        assert message.get("status", 200) == 200
        if message.get("body"):
            await on_body()

    await client.app(scope, asyncio.Event().wait, send)


def test_a_large_file_and_its_bundle_arrive_whole(client, large):
    path, file = large
    response = client.get(f"{path}/file")
    assert (response.content, response.headers["Content-Length"]) == (file, str(SIZE))
    bundle = zipfile.ZipFile(io.BytesIO(client.get(f"{path}/bundle").content))
    assert any(file in bundle.read(name) for name in bundle.namelist())


@pytest.mark.parametrize("what", ["file", "bundle"])
def test_slow_callers_hold_no_file_in_memory(client, large, what):
    async def measure():
        arrived, released = asyncio.Barrier(5), asyncio.Event()

        async def stall():
            if not released.is_set():
                await arrived.wait()
                await released.wait()

        calls = [asyncio.create_task(download(client, f"{large[0]}/{what}", stall)) for _ in "abcd"]
        await asyncio.wait_for(arrived.wait(), 120)
        held = tracemalloc.get_traced_memory()[0]
        released.set()
        await asyncio.gather(*calls)
        return held

    client.get(f"{large[0]}/{what}").raise_for_status()
    tracemalloc.start()
    try:
        assert asyncio.run(measure()) < SIZE
    finally:
        tracemalloc.stop()


def test_a_caller_that_stops_reading_is_cut_off_and_its_room_is_freed(client, large, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPOOLED_BYTES", SIZE)
    path, refusals = f"{large[0]}/file", []

    async def stall():
        refusals.append(problem(client.get(path)))
        await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(limits, "GRACE_SECONDS", 1)
        asyncio.run(download(client, path, stall))
    assert refusals == [(429, "too_many_uploads")]
    assert client.get(path).content == large[1]
