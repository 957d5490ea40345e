"""Measures making and verifying a pack of every document in the ledger."""

import json
import resource
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from onrecord import verifier
from ops.scale.figure import Figure
from ops.scale.ledgers import COMMAND, Trial
from ops.scale.store import run_watched

TERMS = ["--since=2000-01-01", "--sample=60", "--seed=benchmark"]


def pack(trial: Trial) -> Iterator[Figure]:
    with TemporaryDirectory(dir=trial.home.folder) as folder:
        file = Path(folder, "pack.zip")
        output, figures = _measure(
            trial, "`pack`", [COMMAND, "pack", *TERMS, f"-o{file}", "--json"]
        )
        made, size = json.loads(output), file.stat().st_size
        yield Figure("documents in the pack", made["documents"], f"{made['documents']:,}")
        yield Figure("the pack's size", size, f"{size / 1e6:,.0f} MB")
        yield from figures
        given = [str(file), "--key", made["key"]]
        yield from _measure(trial, "`verify` of the pack", [COMMAND, "verify", *given])[1]
        yield from _measure(trial, "`verifier.py`", [sys.executable, verifier.__file__, *given])[1]


def _measure(trial: Trial, name: str, command: list[str]) -> tuple[bytes, list[Figure]]:
    before = _cpu_seconds()
    output, peak = run_watched(trial, command)
    seconds = _cpu_seconds() - before
    return output, [
        Figure(f"{name}, CPU time", seconds, f"{seconds:.1f} s"),
        Figure(f"{name}, peak memory", peak, f"{peak / 1e6:.0f} MB"),
    ]


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
