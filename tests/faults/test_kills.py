"""kill -9 at random moments. FAULT_KILLS and FAULT_SEED choose a longer run, or another."""

import itertools
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx2
import pytest

from tests.e2e.conftest import eventually
from tests.faults.deployment import open_deployment

NUM_KILLS = int(os.environ.get("FAULT_KILLS", 5))
SEED = int(os.environ.get("FAULT_SEED", 0))
VICTIMS = ("server", "worker", "other worker", "rebuild", "all")
# The tiny model is slowed down, and each engine takes two jobs at a time. Every slot is then always
# at work, with few documents.
BUSY = {"ONRECORD_MAX_PENDING": 12, "ONRECORD_MAX_BATCH": 1, "MODEL_DELAY_SECONDS": 0.7}


@contextmanager
def uploading(deployment):
    """Sends one document after another, each until it is acknowledged, and lists their ids."""
    acknowledged, enough = [], threading.Event()

    def attempt(number):
        with suppress(httpx2.TransportError):
            response = deployment.upload(number)
            assert response.status_code in (202, 429, 503), response.text
            if response.status_code == 202:
                return response.json()["document_id"]
        time.sleep(0.1)
        return None

    def send():
        for number in itertools.count():
            acknowledged.append(eventually(lambda number=number: attempt(number)))
            if enough.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send)
        try:
            yield acknowledged
        finally:
            enough.set()
        sender.result()


def wait_for_more(acknowledged):
    before = len(acknowledged)
    eventually(lambda: len(acknowledged) > before + 1)


@pytest.mark.pooled
def test_whatever_is_killed_every_acknowledged_document_has_one_outcome(deployment):
    starts = {
        "server": lambda: deployment.serve(**BUSY),
        "worker": lambda: deployment.start("worker", **BUSY),
        "other worker": lambda: deployment.start("worker", **BUSY),
        "rebuild": lambda: deployment.start("keep-rebuilding"),
    }
    chance = random.Random(SEED)
    rounds = (chance.sample(VICTIMS, len(VICTIMS)) for _ in itertools.count())
    victims = list(itertools.islice(itertools.chain.from_iterable(rounds), NUM_KILLS))
    alive = {name: start() for name, start in starts.items()}
    with uploading(deployment) as acknowledged:
        for victim in victims:
            names = list(starts) if victim == "all" else [victim]
            # Most are killed at work, and some while they start.
            if chance.random() < 0.9:
                wait_for_more(acknowledged)
                for name in names:
                    alive[name].wait_for_log("asking|Rebuilding")
            time.sleep(chance.uniform(0, 1))
            for name in names:
                alive[name].kill()
            for name in names:
                assert alive[name].wait_for_exit() == -signal.SIGKILL, alive[name].log.read_text()
            alive |= {name: starts[name]() for name in names}
    alive["rebuild"].kill()

    deployment.assert_consistent(acknowledged)
    interrupted = deployment.count("ExtractionInterrupted")
    assert interrupted
    print(
        f"\n{dict(Counter(victims))}: {len(acknowledged)} documents, "
        f"{interrupted.total()} attempts interrupted, at most {max(interrupted.values())} of one; "
        f"failed: {dict(Counter(e.event.code for e in deployment.events('ExtractionFailed')))}"
    )


def test_servers_and_workers_outlive_a_crash_of_postgresql(
    tmp_path, tiny, postgres_cluster, postgres_template
):
    cluster, chance = postgres_cluster, random.Random(SEED)
    with (
        cluster.database(postgres_template) as url,
        open_deployment(tmp_path, tiny, url) as deployment,
    ):
        alive = [deployment.start("worker", **BUSY), deployment.serve(**BUSY)]
        with uploading(deployment) as acknowledged:
            alive[0].wait_for_log("extraction ended")
            for number in range(max(1, NUM_KILLS // 10)):
                time.sleep(chance.uniform(0, 1))
                cluster.stop(signal.SIGINT if number % 2 else signal.SIGQUIT)
                try:
                    assert deployment.upload("refused").status_code == 503
                finally:
                    cluster.start()
                wait_for_more(acknowledged)
        eventually(lambda: not deployment.jobs())
        assert all(process.is_alive() for process in alive)
        deployment.assert_consistent(acknowledged)
