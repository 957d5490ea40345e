"""Tries the torch back end on a device: python -m ops.numerics.device cuda RECEIPTS.jsonl

It probes the engine there, answers receipts, replays every answer with Numba on the CPU, and times
stock transformers on the same device. The exit status is 1 if any bit differs.
"""

import argparse
import asyncio
import contextlib
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from inference.engine import Engine, Request
from inference.errors import InferenceError
from inference.loading import DEFAULT_MODEL, EngineOptions, open_engine
from inference.model.files import find_model
from inference.probe import probe
from ops.benchmark.exact import Call, plan_requests, write_receipts
from ops.benchmark.stock import transformers_seconds

STOCK_CALLS = 4
"""It answers one at a time, so a few give its rate."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", help="as torch names it: cuda, cuda:1 or cpu")
    parser.add_argument("receipts", type=Path, help="JSON lines, each with a `text`")
    parser.add_argument("--count", type=int, default=48, help="how many receipts (48)")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    given = parser.parse_args()
    on_cpu = EngineOptions(model=given.model, numerics=2)
    on_device = replace(
        on_cpu, backend="torch", device=given.device, max_batch=given.count, cache_mb=2048
    )

    with (
        contextlib.closing(open_engine(on_device)) as engine,
        tempfile.TemporaryDirectory() as folder,
    ):
        print(f"{engine.info.backend} on {engine.info.hardware}: the known-answer test passed")
        is_steady = probe(engine, quick=True).passed
        print("the probe", "passed" if is_steady else "FAILED")
        requests = plan_requests(engine, write_receipts(given.receipts, given.count, Path(folder)))
        start = time.perf_counter()
        calls = asyncio.run(_answer(engine, requests))
        ours = len(calls) / (time.perf_counter() - start)
        threads, files = engine.capacity.threads, find_model(given.model, engine.info.model.commit)

    with contextlib.closing(open_engine(on_cpu)) as engine:
        same = asyncio.run(_count_identical(engine, calls))
        print(f"{same} of {len(calls)} answers replay bit for bit on {engine.info.backend}")

    sample = calls[:STOCK_CALLS]
    stock = len(sample) / transformers_seconds(files.folder, sample, threads, given.device)
    print(f"{60 * ours:.1f} answers/min; stock transformers {60 * stock:.1f}; {ours / stock:.2f}x")
    return int(not is_steady or same < len(calls))


async def _answer(engine: Engine, requests: Sequence[Request]) -> list[Call]:
    return list(map(Call, requests, await asyncio.gather(*map(engine.generate, requests))))


async def _count_identical(engine: Engine, calls: Sequence[Call]) -> int:
    replays = await asyncio.gather(*(engine.replay(*call) for call in calls))
    return sum(bool(found.numerics_match and found.choices_match) for found in replays)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InferenceError as error:
        sys.exit(error.detail)
