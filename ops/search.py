"""Times searches among 100,000 documents: python -m ops.search RECEIPTS.jsonl --folder FOLDER

Only the projection tables are of that size. Each search reads them for a page, and then loads,
checks and renders as many real documents from a small ledger, since that part is by primary key.
"""

import argparse
import gc
import logging
import random
import re
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import psycopg

from app.console.pages.documents import PAGE_SIZE
from app.logs import configure_logs
from app.state.index_query import Conditions, Window, next_candidates
from app.state.search import Filter, require_rangeable, select_matches, view_matches
from ledger.database.connections import read_transaction, write_transaction
from ledger.store.ledger import Ledger
from ops.scale import cluster
from ops.scale.generator import DocumentGenerator
from ops.scale.ledgers import Home, load_generator, read_texts, vacuum
from projections import tables
from projections.folds.document import fold_document
from projections.rows import Rows
from projections.runner import advance, projected_position
from projections.search.ranges import keyed_points, parse_range, rank
from projections.search.words import indexed_words
from projections.writes import insert_rows

DOCUMENTS, BATCH, REAL_DOCUMENTS = 100_000, 2000, 200
DAYS = 1826
FIRST_DAY = date(2026, 1, 1)
ENDLESS = Decimal("Infinity")
DIGITS = re.compile("[0-9]")


class Receipt:
    """A real receipt's words, with new digits, a total, and a date that rises with arrival."""

    def __init__(self, texts: list[str], number: int) -> None:
        self.rng = rng = random.Random(number)
        self.id = f"doc_{rng.getrandbits(96):024x}"
        self.text = DIGITS.sub(lambda _: str(int(rng.random() * 10)), rng.choice(texts))
        self.total = Decimal(rng.randrange(100, 1_000_000)).scaleb(-2)
        self.day = FIRST_DAY + timedelta(number * DAYS // DOCUMENTS)
        self.reference = f"INV-{number:06}"

    def word(self) -> str:
        return str(self.rng.choice(re.findall(r"\b[A-Za-z]{3,}", self.text)))


SEARCHES: dict[str, Callable[[Receipt], tuple[str | None, ...]]] = {
    "one of its words": lambda r: (r.word(),),
    "three of its words": lambda r: (f"{r.word()} {r.word()} {r.word()}",),
    "a word's first two letters": lambda r: (r.word()[:2],),
    "its reference": lambda r: (r.reference,),
    "its amount and currency": lambda r: (f"{r.total} MYR",),
    "a range of amounts": lambda r: (None, f"total={r.total}..{r.total + 50}"),
    "all dates up to its own": lambda r: (None, f"date=..{r.day}"),
    "a word, a month and a least amount": lambda r: (
        r.word(),
        f"date={r.day:%Y-%m}..{r.day:%Y-%m}",
        f"total={r.total}..",
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m ops.search", description="Prints a Markdown table.")
    parser.add_argument("receipts", type=Path, help="JSON lines, each with a `text`")
    parser.add_argument("--folder", type=Path, required=True, help="keeps the tables for next time")
    parser.add_argument("--samples", type=int, default=100, help="searches a figure; 0 only fills")
    parser.add_argument("--cpu", action="store_true", help="processor time, on a shared machine")
    arguments = parser.parse_args()
    configure_logs(logging.WARNING)
    folder, texts = arguments.folder.absolute(), read_texts(arguments.receipts)
    folder.mkdir(parents=True, exist_ok=True)
    if not (binaries := cluster.find_binaries()):
        parser.error("PostgreSQL is not installed")
    generator = load_generator(folder / "originals", texts)
    with cluster.running(binaries, folder / "postgresql") as server, ExitStack() as stack:

        def open_both(name: str) -> list[Ledger]:
            url = cluster.ensure_database(server, name)
            homes = Home(folder / name), Home(folder / f"{name}-postgresql", url)
            return [stack.enter_context(home.open()).ledger for home in homes]

        large, small = open_both("large"), open_both("small")
        _fill_tables(large, texts)
        for ledger in small:
            _fill_ledger(ledger, generator)
        gc.freeze()  # As `serve` does.
        print("| search for | SQLite | PostgreSQL |\n|---|---|---|")
        numbers = random.Random(0).sample(range(DOCUMENTS), arguments.samples)
        for name, search in SEARCHES.items() if numbers else ():
            filters = [_filter(*search(Receipt(texts, number))) for number in numbers]
            clock = _cpu_clock(server) if arguments.cpu else time.perf_counter
            cells = (_measure(*pair, filters, clock) for pair in zip(large, small, strict=True))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _filter(text: str | None, *ranges: str | None) -> Filter:
    return Filter(text=text, ranges=tuple(map(parse_range, filter(None, ranges))))


def _fill_tables(ledgers: list[Ledger], texts: list[str]) -> None:
    done = [projected_position(ledger) for ledger in ledgers]
    for start in range(min(done) + 1, DOCUMENTS, BATCH):
        rows: Rows = {table: [] for table in tables.PROJECTED}
        for number in range(start, start + BATCH):
            made = Receipt(texts, number)
            values = {"total": str(made.total), "date": str(made.day)}
            words = indexed_words([made.text, made.reference, "MYR", *values.values()])
            rows[tables.documents].append((made.id, number, number, "active", 0))
            rows[tables.texts].append((made.id, number, words))
            points = keyed_points(values.items())
            rows[tables.ranks] += [(made.id, key, rank(value), number) for key, value in points]
        for ledger in ledgers:
            with write_transaction(ledger.database) as connection:
                if advance(connection, start - 1, start + BATCH - 1):
                    insert_rows(connection, rows)
    for ledger in ledgers:
        vacuum(ledger)


def _fill_ledger(ledger: Ledger, generator: DocumentGenerator) -> None:
    if ledger.size():
        return
    for transaction in generator.catalogs:
        transaction.append_to(ledger)
    batch = [each for copy in generator.documents(REAL_DOCUMENTS) for each in copy]
    events = [event for each in batch for event in each.events]
    parts = [part for each in batch for part in each.parts]
    ledger.append(events, actor=batch[0].actor, parts=parts + generator.template)


def _cpu_clock(server: str) -> Callable[[], float]:
    """The processor time of this process and of its open connections' backends, on Linux."""
    with psycopg.connect(server) as connection:
        query = "SELECT pid FROM pg_stat_activity WHERE datname IN ('large', 'small')"
        found = connection.execute(f"{query} AND backend_type = 'client backend'").fetchall()
    files = [Path(f"/proc/{pid}/schedstat") for (pid,) in found]
    return lambda: time.process_time() + sum(int(x.read_text().split()[0]) for x in files) / 1e9


def _measure(
    large: Ledger, small: Ledger, filters: list[Filter], clock: Callable[[], float]
) -> str:
    real = [each for each in small.subjects() if each.startswith("doc_")]
    index, whole = [], []
    for wanted in filters[:3] + filters:
        start = clock()
        conditions = Conditions(["active"], [], words=wanted.words, ranges=wanted.ranges)
        window = Window(range(DOCUMENTS), PAGE_SIZE + 1, newest_first=True)
        with read_transaction(large.database) as connection:
            later = range(DOCUMENTS, DOCUMENTS)
            ids, _ = next_candidates(connection, conditions, Conditions([], []), window, later)
        index.append(clock() - start)
        if not ids:
            raise RuntimeError(f"{wanted} found nothing.")
        for each in wanted.ranges:
            require_rangeable(small, each)
        envelopes = small.about_many(random.sample(real, len(ids)))
        documents = list(filter(None, map(fold_document, envelopes.values())))
        # With ends, a range would turn most of these away before their words were checked.
        endless = (replace(each, low=-ENDLESS, high=ENDLESS) for each in wanted.ranges)
        select_matches(small, documents, replace(wanted, ranges=tuple(endless)))
        for view in view_matches(small, documents, wanted):
            view.model_dump_json()
        whole.append(clock() - start)
    return f"{_p95(whole[3:]):.0f} ms ({_p95(index[3:]):.0f})"


def _p95(seconds: list[float]) -> float:
    return 1000 * statistics.quantiles(seconds, n=20, method="inclusive")[-1]


if __name__ == "__main__":
    main()
