"""Runs the ledger benchmark: python -m ops.scale RECEIPTS.jsonl --folder FOLDER"""

import argparse
import logging
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from app.logs import configure_logs
from ops.scale import cluster, packs, serving, sizing, store
from ops.scale.ledgers import Home, Trial, fill, load_generator, prepare, read_texts

# In this order: the first makes the projections, and the last two add to the ledgers.
MEASUREMENTS = {
    "rebuild": store.rebuild,
    "verify": store.verify,
    "size": store.size,
    "pack": packs.pack,
    "queries": serving.queries,
    "appends": store.appends,
    "ingestion": serving.ingestion,
}
BY_DEFAULT = [name for name in MEASUREMENTS if name != "pack"]
DATABASES = {"sqlite": "SQLite", "postgresql": "PostgreSQL"}


def main() -> None:
    arguments = _parse()
    configure_logs(logging.WARNING)
    with ExitStack() as stack:
        trials = _trials(arguments, stack)
        for trial in trials:
            print(f"Filling {trial}", file=sys.stderr)
            fill(trial)
            if arguments.only and "rebuild" not in arguments.only:
                prepare(trial)
        if arguments.only:
            _report(trials, arguments.only)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m ops.scale", description="Prints Markdown tables.")
    add = parser.add_argument
    add("receipts", type=Path, help="JSON lines, each with a `text`")
    add("--folder", type=Path, required=True, help="keeps the ledgers, for the next run too")
    add("--events", type=int, nargs="+", default=[100_000, 1_000_000], help="the ledgers' sizes")
    add("--databases", choices=DATABASES, nargs="+", default=list(DATABASES))
    add("--postgresql", metavar="URL", help="a server to create databases on; or one is started")
    add("--only", choices=MEASUREMENTS, nargs="*", default=BY_DEFAULT, help="none: only fill")
    add("--samples", type=int, default=200, help="requests or documents for each figure (200)")
    arguments = parser.parse_args()
    if not arguments.receipts.is_file():
        parser.error(f"{arguments.receipts} is not a file")
    if arguments.samples < 2 or min(arguments.events) < 200:
        parser.error("--samples must be 2 or more, and --events 200 or more")
    return arguments


def _trials(arguments: argparse.Namespace, stack: ExitStack) -> list[Trial]:
    folder, server = arguments.folder.absolute(), arguments.postgresql
    folder.mkdir(parents=True, exist_ok=True)
    if "postgresql" in arguments.databases and not server:
        if not (binaries := cluster.find_binaries()):
            sys.exit("PostgreSQL is not installed. Give --postgresql URL, or --databases sqlite.")
        server = stack.enter_context(cluster.running(binaries, folder / "postgresql"))
    texts = read_texts(arguments.receipts)
    shared = load_generator(folder / "originals", texts), texts, arguments.samples
    trials = []
    for database in arguments.databases:
        for events in sorted(arguments.events):
            home = Home(folder / f"{database}-{events}")
            peer_url = f"sqlite:///{home.folder}/peer.db"
            if database == "postgresql":
                home = Home(home.folder, cluster.ensure_database(server, f"scale_{events}"))
                peer_url = cluster.ensure_database(server, f"scale_{events}_peer")
            trials.append(Trial(DATABASES[database], events, home, peer_url, *shared))
    return trials


def _report(trials: list[Trial], chosen: Iterable[str]) -> None:
    # The last of each database is its largest.
    largest = {trial.database: trial for trial in trials}
    measured: dict[str, dict[str, float]] = {database: {} for database in largest}
    _heading("", *trials)
    for measure in (each for name, each in MEASUREMENTS.items() if name in chosen):
        for figures in zip(*(list(measure(trial)) for trial in trials), strict=True):
            _row(figures[0].name, *(figure.text for figure in figures))
            for trial, figure in zip(trials, figures, strict=True):
                measured[trial.database][figure.name] = figure.value
    print()
    _heading(f"projected for {sizing.DOCUMENTS:,} receipts", *largest)
    columns = (sizing.project(trial, measured[name]) for name, trial in largest.items())
    for cells in zip(*columns, strict=True):
        _row(cells[0][0], *(text for _, text in cells))


def _heading(*cells: object) -> None:
    _row(*cells)
    print("|---" * len(cells) + "|")


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
