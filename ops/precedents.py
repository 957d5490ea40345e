"""Measures how the search for a precedent scales: python -m ops.precedents RECEIPTS.jsonl

Each receipt is copied for many imaginary shops, which share its common words and have their own
spelling of its rare ones. The rows go straight into the index of a scratch SQLite ledger.
"""

import json
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from sqlalchemy import Engine

from app.extraction.choose.precedents import index_terms
from ledger.database.connections import connect, read_transaction, write_transaction
from projections.keys import term_key
from projections.precedents import nearest
from projections.tables import install

SIZES = (1_000, 10_000, 100_000)
RECEIPTS_PER_SHOP = 4
COMMON_SHARE = 0.05
SEARCHES = 200


class Shops:
    def __init__(self, texts: list[str]) -> None:
        self._receipts = [index_terms(text) for text in texts]
        counts = Counter(word for words in self._receipts for word in words)
        self._common = {word for word, n in counts.items() if n > COMMON_SHARE * len(texts)}

    def words(self, number: int) -> list[str]:
        shop = number // RECEIPTS_PER_SHOP
        words = self._receipts[shop % len(self._receipts)]
        return [word if word in self._common else f"{word}{shop}" for word in words]


def fill(database: Engine, shops: Shops, numbers: range) -> None:
    with write_transaction(database) as connection:
        connection.exec_driver_sql("PRAGMA cache_size = -2000000")
        for number in numbers:
            id_ = f"{number:08}"
            rows = [(id_, term_key("receipt", word), number) for word in shops.words(number)]
            connection.exec_driver_sql(
                "INSERT INTO precedents VALUES (?, 'receipt', ?)", (id_, number)
            )
            connection.exec_driver_sql("INSERT INTO precedent_terms VALUES (?, ?, ?)", rows)
    # The searches get connections with the usual cache.
    database.dispose()


def search(database: Engine, shops: Shops, number: int) -> tuple[float, bool]:
    """Returns the search's milliseconds, and whether the best match is from the same shop."""
    start = time.perf_counter()
    with read_transaction(database) as connection:
        best = nearest(
            connection, "receipt", shops.words(number), other_than=f"{number:08}", limit=5
        )
    found = int(best[0].document_id) // RECEIPTS_PER_SHOP == number // RECEIPTS_PER_SHOP
    return 1000 * (time.perf_counter() - start), found


def main() -> None:
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    shops, rng = Shops([json.loads(line)["text"] for line in lines]), random.Random(0)
    print("| precedents | median | p95 | same shop first |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        install(database := connect(f"sqlite:///{folder}/ledger.db"))
        for before, size in zip((0, *SIZES), SIZES, strict=False):
            fill(database, shops, range(before, size))
            runs = [search(database, shops, rng.randrange(size)) for _ in range(SEARCHES)]
            times, share = [ms for ms, _ in runs], statistics.mean(found for _, found in runs)
            median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            print(f"| {size:,} | {median:.0f} ms | {p95:.0f} ms | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main()
