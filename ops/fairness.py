"""Measures how long a receipt takes behind two long documents: `python -m ops.fairness`.

It uses only the released commands and routes, so run from another checkout it measures that one.
Times are the server's CPU seconds (Linux), which on one core are what the sender would wait.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2

COMMAND = [sys.executable, "-m", "app"]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NUM_LINES = 150
LONG_EXTRACTOR = "name: order\nfields:\n  rows: {type: list, fields: {name: text, price: money}}\n"


def receipt(number: int) -> str:
    return f"Cafe {number}\n1{number} Mar 2023\nSoup {number}.00\nTea 2.50\nTotal {number + 2}.50\n"


def long_order(name: str) -> str:
    line = "{0} bracket, type {1}, galvanised, delivered to the east gate    {1}.50\n"
    return "".join(line.format(name, number) for number in range(NUM_LINES))


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(client: httpx2.Client, pid: int) -> None:
    def send(text: str, extractor: str, wait: int = 0) -> float:
        start, query = cpu_seconds(pid), {"extractor": extractor, "wait": str(wait)}
        client.post("/v1/documents", params=query, content=text).raise_for_status()
        return cpu_seconds(pid) - start

    client.post("/v1/extractors", content=LONG_EXTRACTOR).raise_for_status()
    send(receipt(1), "receipt", 3600)
    print(f"alone: {send(receipt(2), 'receipt', 3600):.1f} s", flush=True)
    for name in ("Steel", "Brass"):
        send(long_order(name), "order")
    time.sleep(2)
    print(f"behind two long documents: {send(receipt(3), 'receipt', 3600):.1f} s", flush=True)


def environment(home: Path) -> dict[str, str]:
    env = {name: text for name, text in os.environ.items() if not name.startswith("ONRECORD_")}
    return env | {"ONRECORD_HOME": str(home), "ONRECORD_MODEL": MODEL, "ONRECORD_THREADS": "1"}


@contextmanager
def serving(env: dict[str, str]) -> Iterator[tuple[httpx2.Client, int]]:
    """Starts a server. Yields a client with an admin's key, and the server's process id."""
    create_key = [*COMMAND, "keys", "create", "--role", "admin"]
    key = subprocess.check_output(create_key, env=env, text=True).strip()
    log = Path(env["ONRECORD_HOME"], "log")
    with log.open("w") as out:
        server = subprocess.Popen([*COMMAND, "serve", "--port", "0"], env=env, stderr=out)
    try:
        while not (address := re.search(r"http://127\.0\.0\.1:\d+", log.read_text())):
            if server.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.2)
        headers = {"Authorization": f"Bearer {key}"}
        with httpx2.Client(
            base_url=address[0], headers=headers, timeout=None, trust_env=False
        ) as client:
            yield client, server.pid
    finally:
        server.kill()
        server.wait()


def main() -> None:
    with tempfile.TemporaryDirectory() as home, serving(environment(Path(home))) as (client, pid):
        measure(client, pid)


if __name__ == "__main__":
    main()
