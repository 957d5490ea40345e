import socket

import httpx2

from tests.e2e.conftest import eventually
from tests.harness import open_harness


def test_a_worker_serves_the_count_of_its_own_outcomes(installed, tiny):
    with open_harness(installed.folder / "home", tiny) as harness:
        harness.extract(), harness.send()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--metrics-port" in installed.run("worker", "--metrics-port", port, status=1).stderr
    with installed.process("worker", "--metrics-port", str(port)) as worker:
        eventually(lambda: "extraction ended" in worker.log.read_text())
        lines = httpx2.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text.splitlines()
    counts = [float(x.split()[1]) for x in lines if x.startswith("onrecord_process_outcomes_total")]
    assert sorted(counts) == [0, 0, 1]
