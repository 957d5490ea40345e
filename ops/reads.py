"""Measures what the record of reads adds to a read: `python -m ops.reads`.

Requests go straight to the ASGI application, so that no socket or client dilutes the cost. Rounds
with and without recording take turns. Each lasts as long as a server's wait between two writes of
its reads, and includes that write.
"""

import asyncio
import contextlib
import itertools
import logging
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from starlette.types import Message

from app.logs import configure_logs
from app.records.catalog.principals import create_key, shell_actor
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.review import label
from app.records.documents.submission import read_submission
from app.records.reads import FLUSH_SECONDS
from app.settings import Settings
from app.site import Site
from app.wiring import Service, open_service

DOCUMENTS, ROUNDS = 100, 9
PATHS = ("/v1/documents/ID/file", "/v1/documents/ID", "/v1/documents/ID/explanation", "/v1/export")


def fill(service: Service, actor: str) -> Iterator[str]:
    """Labelled receipts, which need no model. They are quick to read, so the ratio is high."""
    for number in range(DOCUMENTS):
        submission = read_submission(f"Quince Cafe\nTotal {number}.50\n".encode())
        job = ingest(service.ledger, submission, ExtractionOptions("receipt"), actor=actor)
        label(service.ledger, job, {"total": f"{number}.50"}, actor=actor)
        yield job.document_id


async def get(site: Site, key: str, path: str) -> None:
    async def receive() -> Message:
        return await asyncio.Future[Message]()

    async def send(message: Message) -> None:
        if message.get("status", 200) != 200:
            raise RuntimeError(f"{path} gave {message['status']}.")

    headers = [(b"authorization", f"Bearer {key}".encode())]
    scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": headers}
    await site(scope, receive, send)


async def one_round(site: Site, service: Service, key: str, paths: Iterator[str]) -> float:
    """Seconds for each request."""
    started, count = time.perf_counter(), 0
    while time.perf_counter() < started + FLUSH_SECONDS:
        await get(site, key, next(paths))
        count += 1
    service.reads.flush()
    return (time.perf_counter() - started) / count


async def measure(service: Service) -> None:
    actor, site = shell_actor(service.ledger), Site(service, with_engine=False)
    ids, key = list(fill(service, actor)), create_key(service.ledger, "admin", None, actor=actor)
    for path in PATHS:
        paths = itertools.cycle(path.replace("ID", id_) for id_ in ids)
        await get(site, key.key, next(paths))
        times: dict[bool, list[float]] = {False: [], True: []}
        for is_recorded in (False, True) * ROUNDS:
            unrecorded = mock.patch.object(service.ledger, "note_read", lambda _: None)
            with contextlib.nullcontext() if is_recorded else unrecorded:
                times[is_recorded].append(await one_round(site, service, key.key, paths))
        ratios = [b / a for a, b in zip(times[False], times[True], strict=True)]
        print(
            f"{path}: {1000 * statistics.median(times[False]):.2f} ms, recorded "
            f"x{statistics.median(ratios):.3f} (rounds: {min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    configure_logs(logging.WARNING)
    with (
        TemporaryDirectory() as home,
        open_service(Settings(home=Path(home), database_url=None)) as opened,
    ):
        asyncio.run(measure(opened))
