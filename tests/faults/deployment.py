"""Runs servers and workers as subprocesses, and inspects the ledger that they share."""

import itertools
import multiprocessing
import re
from collections import Counter
from contextlib import contextmanager

import httpx2

from app.audit.verify.integrity import verify_ledger
from app.queue.backends import queue_of
from app.records.catalog.principals import create_key
from ledger.database.connections import read_transaction, write_transaction
from projections import tables
from projections.rebuild import rebuild
from tests.e2e.conftest import PATIENCE_SECONDS, eventually
from tests.faults import processes
from tests.harness import TEXT, open_harness

OUTCOMES = ("ExtractionConcluded", "ExtractionFailed")
NO_DOCUMENTS_FAULT = {"internal_error", "engine_failed", "engine_closed", "unknown_document"}
ADDRESS = r"http://127\.0\.0\.1:\d+"

# Each process is forked from one that has done the imports, which are most of a start.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["app.cli.main", "app.site", "app.queue.postgres", "inference.exact.loader"]
)


class Process(FORKS.Process):
    def __init__(self, arguments, environment, log):
        log.touch()
        super().__init__(target=processes.main, args=(arguments, environment, log))
        self.log = log

    def wait_for_log(self, pattern):
        def look():
            is_alive, log = self.is_alive(), self.log.read_text()
            found = re.search(pattern, log)
            assert found or is_alive, log
            return found

        return eventually(look)[0]

    def wait_for_exit(self):
        self.join(PATIENCE_SECONDS)
        return self.exitcode


class Deployment:
    def __init__(self, folder, model, url):
        self.folder, self.model, self.url = folder, model, url
        self.processes, self.address = [], None
        self._numbers = itertools.count()
        with self.harness() as harness:
            harness.service.prepare_worker()
            key = create_key(harness.ledger, "admin", None, actor=harness.actor).key
        self.client = httpx2.Client(
            headers={"Authorization": f"Bearer {key}"}, timeout=PATIENCE_SECONDS
        )

    def harness(self):
        """Opens the ledger briefly, so that SQLite must recover its log when all others die."""
        return open_harness(self.folder / "home", self.model, self.url)

    def start(self, *arguments, **environment):
        """Starts a command. Only the server has the signing keys; others get an empty home."""
        name = f"{arguments[0]}-{next(self._numbers)}"
        settings = {
            "ONRECORD_HOME": self.folder / ("home" if arguments[0] == "serve" else name),
            "ONRECORD_DATABASE_URL": self.url,
            "ONRECORD_MODEL": self.model,
            "ONRECORD_THREADS": 1,
            "ONRECORD_MAX_BATCH": 4,
        }
        values = {key: str(value) for key, value in (settings | environment).items()}
        process = Process(arguments, values, self.folder / f"{name}.log")
        process.start()
        self.processes.append(process)
        return process

    def serve(self, *options, **environment):
        server = self.start("serve", "--port", "0", *options, **environment)
        self.address = server.wait_for_log(ADDRESS)
        return server

    def upload(self, number):
        return self.client.post(
            f"{self.address}/v1/documents?extractor=bill&reference={number}",
            content=f"{TEXT}No. {number}\n",
            headers={"Idempotency-Key": str(number)},
        )

    def enqueue(self, *words):
        with self.harness() as harness:
            return [harness.send(f"{word} {TEXT}").document_id for word in words]

    def events(self, *types):
        with self.harness() as harness:
            return [each for each in harness.ledger.read(limit=10**9) if each.type in types]

    def count(self, *types):
        return Counter(envelope.subject for envelope in self.events(*types))

    def jobs(self):
        with self.harness() as harness, read_transaction(harness.ledger.database) as connection:
            return queue_of(harness.ledger).extraction_ids(connection)

    def remove_jobs(self):
        extraction_ids = self.jobs()
        with self.harness() as harness, write_transaction(harness.ledger.database) as connection:
            for extraction_id in extraction_ids:
                queue_of(harness.ledger).remove(connection, extraction_id)

    def kill_all(self):
        for process in self.processes:
            process.kill()
        for process in self.processes:
            process.join()

    def assert_consistent(self, acknowledged):
        """Waits for the work to end. Exactly these documents then have one outcome each."""
        eventually(lambda: not self.jobs())
        self.kill_all()
        assert self.count("DocumentReceived") == self.count(*OUTCOMES) == Counter(acknowledged)
        assert len(set(acknowledged)) == len(acknowledged)
        failures = {envelope.event.code for envelope in self.events("ExtractionFailed")}
        assert not failures & NO_DOCUMENTS_FAULT
        assert not list(self.folder.glob("worker-*/keys"))
        with self.harness() as harness:
            ledger, signer = harness.ledger, harness.service.signer
            signer.checkpoint()
            assert verify_ledger(ledger, signer).events_signed == ledger.size()
            with write_transaction(ledger.database) as connection:
                processes.remove_stray_rows(connection)
            live = rebuild(ledger, check=True)
            tables.metadata.drop_all(ledger.database)
            tables.install(ledger.database)
            assert live.drifted == () and rebuild(ledger).digest == live.digest


@contextmanager
def open_deployment(folder, model, url):
    deployment = Deployment(folder, model, url)
    try:
        yield deployment
    finally:
        deployment.kill_all()
        deployment.client.close()
