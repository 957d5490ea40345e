"""Measurements of the store: its size, appends, `rebuild` and `verify`."""

import json
import os
import statistics
import subprocess
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile

from sqlalchemy import func, select, text

from ledger.database.connections import is_sqlite, read_transaction
from ledger.database.tables import events, parts
from ledger.format.parts import SALT_BYTES
from ops.benchmark.processes import peak_memory_with_children
from ops.scale.figure import Figure
from ops.scale.generator import Transaction
from ops.scale.ledgers import COMMAND, Trial, prepare
from ops.scale.peer import MAX_WRITERS, open_peer
from projections import tables

ROUNDS = 5

PAYLOAD = "envelopes, parts and salts per extraction, beyond the file"
GROWTH = "the whole database per extraction, beyond the file"
APPENDS = {1: "appends, 1 writer", MAX_WRITERS: f"appends, {MAX_WRITERS} writers"}

_SQLITE_BYTES = text("""
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
""")
_POSTGRESQL_BYTES = text("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")


def size(trial: Trial) -> Iterator[Figure]:
    queries = [
        select(func.sum(func.length(events.c.envelope))),
        select(func.sum(func.length(parts.c.content) + SALT_BYTES)),
        select(func.count()).select_from(tables.documents),
    ]
    with trial.home.open() as service, read_transaction(service.ledger.database) as connection:
        envelopes, contents, documents = (connection.execute(each).scalar_one() for each in queries)
        whole = connection.scalar(_SQLITE_BYTES if is_sqlite(connection) else _POSTGRESQL_BYTES)
    for name, total in {PAYLOAD: envelopes + contents, GROWTH: whole}.items():
        each = float(total) / documents - trial.generator.file_bytes
        yield Figure(name, each, f"{each / 1000:.1f} kB")


def appends(trial: Trial) -> Iterator[Figure]:
    flush = 1000 * _flush_seconds(trial.home.folder)
    yield Figure("one flush of the folder's disk", flush, f"{flush:.2f} ms")
    with trial.home.open() as service, open_peer(trial.peer_url) as peer:
        stores = (lambda transaction: transaction.append_to(service.ledger)), peer.append
        for writers, name in APPENDS.items():
            rounds = [[_rate(trial, store, writers) for store in stores] for _ in range(ROUNDS)]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            yield Figure(name, ours, f"{ours:,.0f} events/s")
            ratio = statistics.median(a / b for a, b in rounds)
            yield Figure(f"{name}, against `eventsourcing`", ratio, f"{ratio:.2f} of {theirs:,.0f}")
        service.signer.checkpoint()


def _flush_seconds(folder: Path) -> float:
    """Times one fdatasync. The faster the disk, the more the append ratios reflect CPU time."""

    def flush() -> None:
        os.pwrite(file.fileno(), bytes(4096), 0)
        os.fdatasync(file.fileno())

    with TemporaryFile(dir=folder) as file:
        return statistics.median(timeit.repeat(flush, number=1, repeat=51))


def _rate(trial: Trial, store: Callable[[Transaction], None], writers: int) -> float:
    def write(transactions: list[Transaction]) -> None:
        for transaction in transactions:
            store(transaction)

    documents = list(trial.generator.documents(trial.samples))
    shares = [[each for copy in documents[n::writers] for each in copy] for n in range(writers)]
    start = time.perf_counter()
    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(write, shares))
    seconds = time.perf_counter() - start
    return sum(len(each.events) for share in shares for each in share) / seconds


def rebuild(trial: Trial) -> Iterator[Figure]:
    with trial.home.open() as service:
        tables.metadata.drop_all(service.ledger.database)
    yield from _time_command(trial, "rebuild")
    prepare(trial)


def verify(trial: Trial) -> Iterator[Figure]:
    yield from _time_command(trial, "verify")


def _time_command(trial: Trial, name: str) -> Iterator[Figure]:
    start = time.perf_counter()
    output, peak = run_watched(trial, [COMMAND, name, "--json"])
    rate = json.loads(output)["events"] / (time.perf_counter() - start)
    yield Figure(f"`{name}`", rate, f"{rate:,.0f} events/s")
    yield Figure(f"`{name}`, peak memory", peak, f"{peak / 1e6:.0f} MB")


def run_watched(trial: Trial, command: list[str]) -> tuple[bytes, int]:
    """Returns what the command printed, and its peak memory."""
    peak = 0
    with subprocess.Popen(command, env=trial.home.environment, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            peak = max(peak, peak_memory_with_children(process.pid))
            time.sleep(0.05)
        output = process.communicate()[0]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return output, peak
