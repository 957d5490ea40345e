"""Measurements through a real server: explanation, search, and ingestion beside a busy engine."""

import itertools
import random
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import Any

import httpx2

from app.records.catalog.principals import create_key, shell_actor
from app.state.record import CATALOGS
from ops.scale.figure import Figure
from ops.scale.ledgers import COMMAND, Trial

TIMEOUT_SECONDS = 600
WARM_UP_REQUESTS = 3
# Twice what a worker takes on at the default batch size.
BACKLOG = 32
UPLOAD_PAUSE_SECONDS = 0.05


def queries(trial: Trial) -> Iterator[Figure]:
    with trial.home.open() as service:
        # Beyond this size lie documents that an earlier run has left pending.
        positions = (random.randrange(trial.events) for _ in itertools.count())
        subjects = (service.ledger.read(position - 1, 1)[0].subject for position in positions)
        ids = list(itertools.islice((s for s in subjects if s not in CATALOGS), trial.samples))
    with _server(trial, "--no-engine") as client:
        paths = [f"/v1/documents/{id_}" for id_ in ids]
        yield _latency("explanation", client, [(f"{path}/explanation", {}) for path in paths])
        searches = [_searches(client.get(path).raise_for_status().json()) for path in paths]
        for name in searches[0]:
            requests = [("/v1/documents", each[name]) for each in searches]
            yield _latency(f"search {name}", client, requests)


def _searches(document: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Builds queries that find this document. `since` makes each query read another page."""
    [conclusion] = document["conclusions"]
    fields, since = conclusion["fields"], document["received_at"]
    common = next(f"{name}={each['value']}" for name, each in fields.items() if each["value"])
    status = {"status": conclusion["status"], "since": since}
    return {
        "by reference": {"reference": document["reference"]},
        "by a rare value": {"value": f"total={fields['total']['value']}"},
        "by a common value, a page of 20": {"value": common, "since": since, "limit": "20"},
        "by a common value, a page of 100": {"value": common, "since": since},
        "by status and time, a page of 20": status | {"limit": "20"},
        "by status and time, a page of 100": status,
    }


def _latency(
    name: str, client: httpx2.Client, requests: list[tuple[str, dict[str, str]]]
) -> Figure:
    times = []
    for path, query in requests[-WARM_UP_REQUESTS:] + requests:
        start = time.perf_counter()
        response = client.get(path, params=query)
        times.append(time.perf_counter() - start)
        if response.raise_for_status().json().get("items") == []:
            raise RuntimeError(f"The search for {query} found nothing.")
    return _p95(name, times[-len(requests) :])


def ingestion(trial: Trial) -> Iterator[Figure]:
    texts = itertools.cycle(trial.texts)
    with _server(trial) as client:

        def send() -> httpx2.Response:
            file = {"file": ("receipt.txt", next(texts).encode())}
            query = {"extractor": "receipt", "locale": "en_MY"}
            return client.post("/v1/documents", params=query, files=file).raise_for_status()

        last_waiting = [send() for _ in range(BACKLOG)][-1].headers["Location"]
        times = []
        for _ in range(trial.samples):
            time.sleep(UPLOAD_PAUSE_SECONDS)
            start = time.perf_counter()
            send()
            times.append(time.perf_counter() - start)
        saturated = client.get(last_waiting).json()["conclusions"][0]["status"] == "pending"
    figure = _p95("ingestion while the engine is saturated", times)
    yield figure if saturated else figure._replace(text=f"{figure.text}, but it was not")


def _p95(name: str, seconds: list[float]) -> Figure:
    p95 = 1000 * statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    return Figure(f"{name}, p95", p95, f"{p95:.1f} ms")


@contextmanager
def _server(trial: Trial, *options: str) -> Iterator[httpx2.Client]:
    with trial.home.open() as service:
        key = create_key(service.ledger, "admin", None, actor=shell_actor(service.ledger)).key
    command, headers = [COMMAND, "serve", "--port=0", *options], {"Authorization": f"Bearer {key}"}
    with (
        TemporaryFile("a+") as log,
        subprocess.Popen(command, env=trial.home.environment, stderr=log) as process,
    ):
        try:
            output, deadline = "", time.monotonic() + TIMEOUT_SECONDS
            while not (address := re.search(r"http://127\.0\.0\.1:[0-9]+(?=\s)", output)):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"The server did not start: {output}")
                time.sleep(0.1)
                log.seek(0)
                output = log.read()
            with httpx2.Client(
                base_url=address[0], headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
            ) as client:
                yield client
        finally:
            # Asked to stop, it would first finish its batch.
            process.kill()
