import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from tests.harness import BILL

COMMAND = Path(sys.executable).with_name("onrecord")
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATIENCE_SECONDS = 300


class Installation:
    """The installed command, in processes of its own."""

    def __init__(self, folder, model):
        self.folder = folder
        self.env = os.environ | {
            "ONRECORD_HOME": str(folder / "home"),
            "ONRECORD_MODEL": str(model),
        }
        self.env["TMPDIR"] = str(folder)
        (folder / "bill.yaml").write_text(BILL)

    def run(self, *arguments, status=0, **env):
        done = subprocess.run(
            [COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env=self.env | env,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == status, done.stderr
        return done

    def json(self, *arguments, **env):
        return [
            json.loads(line) for line in self.run(*arguments, "--json", **env).stdout.splitlines()
        ]

    @contextmanager
    def process(self, *arguments):
        log = self.folder / f"{time.monotonic_ns()}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [COMMAND, *arguments], cwd=self.folder, env=self.env, stderr=file
            )
        process.log = log
        try:
            yield process
        finally:
            process.terminate()
            process.wait(PATIENCE_SECONDS)

    @contextmanager
    def server(self, *options):
        with self.process("serve", "--port", "0", *options) as process:

            def address():
                assert process.poll() is None, process.log.read_text()
                return re.search(r"http://127\.0\.0\.1:\d+", process.log.read_text())

            url = eventually(address)[0]
            key = self.run("keys", "create", "--role", "admin").stdout.strip()
            headers = {"Authorization": f"Bearer {key}"}
            with httpx2.Client(base_url=url, headers=headers, timeout=PATIENCE_SECONDS) as client:
                yield process, client


def eventually(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def none_pending(client):
    return not client.get("/v1/documents?status=pending&limit=1").json()["items"]


@pytest.fixture
def installed(tmp_path, tiny):
    return Installation(tmp_path, tiny)
