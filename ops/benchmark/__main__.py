"""Runs the engine benchmark: python -m ops.benchmark LLAMA_SERVER RECEIPTS.jsonl"""

import argparse
import logging
import tempfile
from pathlib import Path

from app.logs import configure_logs
from app.settings import load_settings
from inference.host.cores import usable_cores
from inference.host.disk_cache import cache_folder
from inference.loading import PINNED_COMMITS
from inference.model.files import find_model
from ops.benchmark.exact import write_receipts
from ops.benchmark.gguf_file import FORMATS
from ops.benchmark.measurements import PARTS, Benchmark, measure
from ops.benchmark.peer import PeerSetting


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m ops.benchmark", description="Prints a Markdown table."
    )
    parser.add_argument("server", type=Path, help="a natively built llama-server")
    parser.add_argument("receipts", type=Path, help="JSON lines, each with a `text`")
    parser.add_argument("--count", type=int, default=48, help="how many receipts (48)")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="what to measure")
    parser.add_argument("--format", choices=FORMATS, help="with --slots, skips the peer's trials")
    parser.add_argument("--slots", type=int, help="the peer's slots")
    parser.add_argument("--kv-unified", action="store_true", help="its slots share one cache")
    parser.add_argument("--ngram", action="store_true", help="it drafts from n-grams")
    arguments = parser.parse_args()
    chosen = arguments.format, arguments.slots, arguments.kv_unified, arguments.ngram
    if any(chosen) and not (arguments.format and arguments.slots and arguments.slots > 0):
        parser.error("to choose the peer's setting, give both --format and --slots (1 or more)")
    if arguments.count < 2:
        parser.error("--count must be 2 or more")
    for path in (arguments.server, arguments.receipts):
        if not path.is_file():
            parser.error(f"{path} is not a file")

    configure_logs(logging.WARNING)
    settings = load_settings()
    files = find_model(settings.model, PINNED_COMMITS.get(settings.model))
    # Not the system's temporary folder: that may be in memory, where the ledger's writes are free.
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="benchmark-", dir=cache_folder()) as folder:
        scratch, threads = Path(folder), settings.threads or usable_cores()
        receipts = write_receipts(arguments.receipts, arguments.count, scratch)
        bench = Benchmark(arguments.server.resolve(), files, settings, threads, receipts, scratch)
        setting = PeerSetting(*chosen) if any(chosen) else None
        print("| measurement | result |\n|---|---|", flush=True)
        for name, result in measure(bench, setting, arguments.only):
            print(f"| {name} | {result} |", flush=True)


if __name__ == "__main__":
    main()
