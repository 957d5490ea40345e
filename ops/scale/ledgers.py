"""Creates and fills the ledgers that are measured."""

import json
import os
import subprocess
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from app.settings import Settings
from app.wiring import Service, open_service
from ledger.database.connections import autocommit_connection, is_sqlite
from ledger.store.ledger import Ledger
from ops.scale.generator import DocumentGenerator, Transaction
from ops.scale.peer import open_peer
from projections.runner import catch_up

NUM_ORIGINALS = 12
FILL_DOCUMENTS = 1200
COMMAND = str(Path(sys.executable).with_name("onrecord"))


@dataclass(frozen=True)
class Home:
    folder: Path
    database_url: str | None = None

    def open(self) -> AbstractContextManager[Service]:
        settings = Settings(home=self.folder, database_url=self.database_url)
        return open_service(settings, migrate=True)

    @property
    def environment(self) -> dict[str, str]:
        where = {"ONRECORD_HOME": str(self.folder), "ONRECORD_DATABASE_URL": self.database_url}
        return {**os.environ, **{name: value or "" for name, value in where.items()}}


@dataclass(frozen=True)
class Trial:
    """One database at one size: a column of the results."""

    database: str
    events: int
    home: Home
    peer_url: str
    generator: DocumentGenerator
    texts: list[str]
    samples: int
    """How many requests, or documents appended, make up one figure."""

    def __str__(self) -> str:
        return f"{self.database}, {self.events:,} events"


def read_texts(receipts: Path) -> list[str]:
    return [json.loads(line)["text"] for line in receipts.read_text(encoding="utf-8").splitlines()]


def load_generator(folder: Path, texts: list[str]) -> DocumentGenerator:
    """Loads the original extractions. The first run makes them from evenly spaced receipts."""
    if not folder.exists():
        with TemporaryDirectory(dir=folder.parent) as scratch:
            home, files = Home(Path(scratch, "home")), []
            for number, text in enumerate(texts[:: len(texts) // NUM_ORIGINALS or 1]):
                files.append(Path(scratch, f"receipt-{number:04}.txt"))
                files[-1].write_text(text, encoding="utf-8")
            command = [COMMAND, "extract", "--extractor=receipt", "--locale=en_MY"]
            command += map(str, files[:NUM_ORIGINALS])
            subprocess.run(command, env=home.environment, stdout=subprocess.DEVNULL, check=True)
            home.folder.rename(folder)
    with Home(folder).open() as service:
        return DocumentGenerator(service.ledger)


def fill(trial: Trial) -> None:
    """Appends to the ledger and the peer's store until each has the trial's number of events."""
    generator = trial.generator

    def next_batch(size: int) -> list[Transaction]:
        missing = int((trial.events - size) / generator.events_per_document) + 1
        return [each for copy in generator.documents(min(missing, FILL_DOCUMENTS)) for each in copy]

    with trial.home.open() as service, open_peer(trial.peer_url) as peer:
        ledger = service.ledger
        for transaction in generator.catalogs[ledger.size() :]:
            transaction.append_to(ledger)
        while (size := ledger.size()) < trial.events:
            batch = next_batch(size)
            events = [event for each in batch for event in each.events]
            parts = [part for each in batch for part in each.parts]
            parts += generator.template if size == len(generator.catalogs) else []
            ledger.append(events, actor=batch[0].actor, parts=parts)
            if peer.size() < trial.events:
                peer.append(*batch)
        service.signer.checkpoint()
        vacuum(ledger)


def prepare(trial: Trial) -> None:
    """Updates the projections and vacuums, so that no measurement pays for either."""
    with trial.home.open() as service:
        catch_up(service.ledger)
        vacuum(service.ledger)


def vacuum(ledger: Ledger) -> None:
    if not is_sqlite(ledger.database):
        with autocommit_connection(ledger.database) as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
