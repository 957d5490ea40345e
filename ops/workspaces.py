"""Measures what workspaces cost a server, and what a flood in one does to another (Linux).

python -m ops.workspaces footprint [--postgresql] [--workspaces 200] [--model MODEL]
python -m ops.workspaces flood
"""

import contextlib
import itertools
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psycopg
from typer import Typer

from app.records.append import SYSTEM
from app.records.catalog.principals import create_key
from app.settings import Settings
from app.wiring import open_service
from app.workspaces import directory
from app.workspaces.ledgers import open_ledger
from app.workspaces.settings import workspace_settings
from ops.fairness import (
    LONG_EXTRACTOR,
    MODEL,
    cpu_seconds,
    environment,
    long_order,
    receipt,
    serving,
)
from ops.scale import cluster

EXTRACTOR = 'name: total\ntemplate: "{{ document }}"\nfields:\n  total: {type: money}\n'
NUM_CLIENTS = 8
# Small, so that the baseline fills it, and its growth is not taken for the workspaces'.
CACHE_MB = 64
NUM_BASELINE = 24
SETTLE_SECONDS = 12
IDLE_SECONDS = 10
NUM_FLOODING = 200
NUM_TIMED = 7
PAUSE_SECONDS = 1.0

cli = Typer(add_completion=False)


def add_workspaces(env: dict[str, str], number: int) -> list[dict[str, str]]:
    """Returns the headers that select each."""
    home, url = Path(env["ONRECORD_HOME"]), env.get("ONRECORD_DATABASE_URL")
    keys = []
    with open_service(Settings(home=home, database_url=url), migrate=True) as default:
        for name in (f"client-{each}" for each in range(number)):
            own = workspace_settings(default.settings, name, {})
            with open_ledger(own, default.ledger, migrate=True) as (_, ledger):
                keys.append(create_key(ledger, "admin", None, actor=SYSTEM).key)
            directory.add(default.ledger, name)
    return [{"Authorization": f"Bearer {key}"} for key in keys]


def upload(
    client: httpx2.Client, headers: dict[str, str], text: str, extractor: str, **query: str
) -> str:
    """Returns the conclusion's status."""
    query = {"extractor": extractor, **query}
    response = client.post("/v1/documents", params=query, content=text, headers=headers)
    return str(response.raise_for_status().json()["conclusions"][0]["status"])


def status_of(pid: int, name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def count_connections(pid: int, url: str | None) -> int:
    if url:
        with psycopg.connect(url) as connection:
            query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
            return connection.execute(f"{query} AND backend_type = 'client backend'").rowcount - 1
    files = Path(f"/proc/{pid}/fd").iterdir()
    return sum(file.resolve().name == "ledger.db-wal" for file in files)


def use_all(
    client: httpx2.Client, pid: int, url: str | None, callers: list[dict[str, str]]
) -> tuple[float, str]:
    """Has each caller extract a receipt, search and read the metrics. Gives the memory in MB."""

    def use(number: int, headers: dict[str, str]) -> int:
        client.post("/v1/extractors", content=EXTRACTOR, headers=headers).raise_for_status()
        if upload(client, headers, receipt(number), "total", wait="600") in ("pending", "failed"):
            sys.exit("An extraction did not conclude.")
        for path in ("/v1/documents", "/metrics"):
            client.get(path, headers=headers).raise_for_status()
        return count_connections(pid, url)

    with ThreadPoolExecutor(NUM_CLIENTS) as pool:
        most = max(pool.map(use, range(len(callers)), callers))
    time.sleep(SETTLE_SECONDS)
    start = cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    idle, memory = (cpu_seconds(pid) - start) / IDLE_SECONDS, status_of(pid, "VmRSS") / 1000
    return memory, (
        f"{memory:.0f} MB, {most} connections at most and {count_connections(pid, url)} at rest, "
        f"{status_of(pid, 'Threads')} threads, {idle:.1%} of a core at rest"
    )


@contextlib.contextmanager
def deployment(postgresql: bool = False) -> Iterator[dict[str, str]]:
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        (folder := Path(name)).chmod(0o755)
        env = environment(folder / "home")
        if postgresql:
            binaries = cluster.find_binaries() or sys.exit("PostgreSQL is not installed.")
            server = stack.enter_context(cluster.running(binaries, folder / "postgresql"))
            env["ONRECORD_DATABASE_URL"] = cluster.ensure_database(server, "onrecord")
        add_workspaces(env, 0)
        yield env


@cli.command()
def footprint(postgresql: bool = False, workspaces: int = 200, model: str = MODEL) -> None:
    """One server's memory, connections and threads: with `default` alone, then with many more."""
    with (
        deployment(postgresql) as env,
        serving(env | {"ONRECORD_CACHE_MB": str(CACHE_MB), "ONRECORD_MODEL": model}) as (
            client,
            pid,
        ),
    ):
        url = env.get("ONRECORD_DATABASE_URL")
        before, figures = use_all(client, pid, url, [{}] * NUM_BASELINE)
        print(f"default alone: {figures}", flush=True)
        after, figures = use_all(client, pid, url, add_workspaces(env, workspaces))
        print(f"{workspaces} more: {figures}\ngrowth: {after - before:.0f} MB")


@cli.command()
def flood() -> None:
    """A receipt's time from upload to conclusion: alone, then beside another workspace's flood."""
    with deployment() as env:
        quiet, flooded = add_workspaces(env, 2)
        with serving(env) as (client, _):
            numbers = itertools.count()

            def time_receipt() -> float:
                time.sleep(PAUSE_SECONDS)
                # The number comes first, so that no receipt is in the prefix cache.
                start, text = time.perf_counter(), f"No. {next(numbers)}\n{receipt(1)}"
                upload(client, quiet, text, "receipt", wait="600")
                return time.perf_counter() - start

            time_receipt()
            alone = [time_receipt() for _ in range(NUM_TIMED)]
            client.post("/v1/extractors", content=LONG_EXTRACTOR, headers=flooded)
            for name in ("Steel", "Brass"):
                upload(client, flooded, long_order(name), "order", priority="high")
            for number in range(NUM_FLOODING):
                upload(client, flooded, receipt(number), "receipt", priority="high")
            beside = [time_receipt() for _ in range(NUM_TIMED)]
            pending = client.get("/v1/documents", params={"status": "pending"}, headers=flooded)
    if not pending.json()["items"]:
        sys.exit("The flood was over too soon.")
    for name, times in (("alone", alone), ("beside the flood", beside)):
        print(f"{name}: median {statistics.median(times):.2f} s, longest {max(times):.2f} s")
    print(f"ratio of the medians: {statistics.median(beside) / statistics.median(alone):.2f}")


if __name__ == "__main__":
    cli()
