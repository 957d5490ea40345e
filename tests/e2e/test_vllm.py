"""A real vLLM, in this process and as a server. `make test-vllm` runs these."""

import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import app.cli
from tests.e2e import conftest
from tests.e2e.conftest import SMALL_MODEL, Installation, eventually
from tests.inference.servers import is_ready

pytestmark = [
    pytest.mark.real_model,
    pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed: make test-vllm"),
]
RECEIPT = Path(app.cli.__file__).with_name("samples") / "bakery.txt"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    monkeypatch.setattr(conftest, "PATIENCE_SECONDS", 1200)  # vLLM is slow to start.
    return Installation(tmp_path, SMALL_MODEL)


def run_lifecycle(installed):
    """Takes a receipt from extraction to erasure, and gives its fields and its extraction."""
    [conclusion] = installed.json("extract", RECEIPT, "--extractor", "receipt", "--locale", "en_GB")
    document_id, fields = conclusion["document_id"], conclusion["fields"]
    assert all(one["status"] != "invalid" and one["confidence"] > 0 for one in fields.values())
    [extraction] = installed.json("explain", document_id)[0]["extractions"]
    assert extraction["calls"][0]["followed_grammar"]

    installed.run("bundle", document_id, "-o", "receipt.zip")
    assert installed.json("replay", "receipt.zip")[0]["verdict"] == "identical"
    installed.run("erase", document_id, "--reason", "On request.", "--yes")
    installed.run("verify")
    return fields, extraction


def test_in_this_process_it_runs_on_a_cpu_only_if_allowed_and_then_promises_nothing(installed):
    installed.env["ONRECORD_ENGINE"] = "vllm"
    assert "ONRECORD_ALLOW_UNGUARANTEED" in installed.run("probe", status=2).stderr
    installed.env["ONRECORD_ALLOW_UNGUARANTEED"] = "true"
    fields, extraction = run_lifecycle(installed)
    assert (fields["date"]["value"], fields["total"]["value"]) == ("2026-04-03", "14.50")
    assert extraction["calls"][0]["guarantee"] == "none"
    assert extraction["engine"]["backend"].startswith("cpu, float32, CPU_ATTN attention, not batch")


def test_as_a_server_it_enforces_the_grammar(installed, tiny):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", tiny]
    command += ["--host=127.0.0.1", f"--port={port}", "--dtype=float32", "--max-num-seqs=1"]
    command += ["--enforce-eager", "--kv-cache-memory-bytes=100M", "--no-enable-prefix-caching"]
    command += ["--structured-outputs-config.backend=guidance"]
    loopback = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "VLLM_NO_USAGE_STATS": "1"}
    with subprocess.Popen(command, env=installed.env | loopback) as server:
        try:
            eventually(lambda: server.poll() or is_ready(f"http://127.0.0.1:{port}/health"))
            installed.env |= {"ONRECORD_ENGINE": "openai", "ONRECORD_MODEL": str(tiny)}
            installed.env["ONRECORD_ENGINE_URL"] = f"http://127.0.0.1:{port}/v1"
            _, extraction = run_lifecycle(installed)
        finally:
            server.terminate()
    assert extraction["engine"]["backend"] == "vllm, grammar enforced, top 20 logprobs"
