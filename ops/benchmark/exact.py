"""Measures the exact engine inside this process."""

import asyncio
import itertools
import json
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from app.cli import options
from app.extraction.builtin import built_in
from app.extraction.choose.planning import plan
from app.queue.protocol import Job
from app.reading.result import Reading
from app.records.documents.ingest import ExtractionOptions, ingest
from app.records.documents.submission import read_submission
from app.settings import Settings
from inference.engine import Answer, Engine, Parameters, Request, Segment
from onrecord.errors import RefusalError

EXTRACTOR, LOCALE = "receipt", "en_MY"


class Call(NamedTuple):
    request: Request
    answer: Answer


class Rates(NamedTuple):
    """Throughput, in tokens a second."""

    prefill: float
    decode: float


def write_receipts(source: Path, count: int, folder: Path) -> list[Path]:
    paths = []
    with source.open(encoding="utf-8") as lines:
        for number, line in enumerate(itertools.islice(lines, count)):
            paths.append(folder / f"receipt-{number:04}.txt")
            paths[-1].write_text(json.loads(line)["text"], encoding="utf-8")
    return paths


def plan_requests(engine: Engine, paths: Sequence[Path]) -> list[Request]:
    """Plans the receipts' requests without running them."""
    extractor, requests = built_in(EXTRACTOR), []
    for path in paths:
        reading = Reading(text=path.read_text("utf-8"), media_type="text/plain", reader="text/1")
        calls = plan(extractor, reading, locale=LOCALE, precedents=(), engine=engine)
        requests += [call.request for call in calls]
    return requests


def extract_all(settings: Settings, paths: Sequence[Path]) -> tuple[float, list[Call]]:
    """Extracts into a ledger on disk. Returns the seconds to the last conclusion, and the calls."""
    with options.open_for_writing(settings) as (service, actor):
        requested = ExtractionOptions(options.resolve_extractor(service, EXTRACTOR, actor), LOCALE)
        worker, generate = service.prepare_worker(), service.engine.generate
        service.engine.forget()
        requests: list[Request] = []
        answers: dict[int, Answer] = {}

        async def generate_and_record(request: Request) -> Answer:
            requests.append(request)
            return answers.setdefault(id(request), await generate(request))

        def upload(path: Path) -> Job:
            submission = read_submission(path.read_bytes(), file_name=path.name)
            return ingest(service.ledger, submission, requested, actor=actor, worker=worker)

        async def run() -> None:
            async for outcome in service.worker.process(partial(upload, path) for path in paths):
                if isinstance(outcome, RefusalError):
                    raise outcome

        with patch.object(service.engine, "generate", generate_and_record):
            start = time.perf_counter()
            asyncio.run(run())
            seconds = time.perf_counter() - start
    if len(answers) < len(paths):
        raise RuntimeError(f"only {len(answers)} of {len(paths)} receipts were answered")
    return seconds, [Call(request, answers[id(request)]) for request in requests]


def rates(engine: Engine, prompt: Sequence[int], steps: int) -> Rates:
    """Times one sequence. With no text to copy from and no grammar, nothing is drafted."""

    def timed(max_tokens: int) -> tuple[float, Answer]:
        segments = (Segment(text="", token_ids=tuple(prompt)),)
        request = Request(prompt=segments, parameters=Parameters(max_tokens=max_tokens))
        start = time.perf_counter()
        answer = asyncio.run(engine.generate(request))
        return time.perf_counter() - start, answer

    _empty_cache(engine)
    prefill, _ = timed(1)
    decode, answer = timed(steps)
    return Rates(len(prompt) / prefill, len(answer.steps) / decode)


def generate_and_replay(engine: Engine, request: Request) -> tuple[float, float]:
    """Returns the seconds to generate an answer and to replay it, each from an empty cache."""
    _empty_cache(engine)
    start = time.perf_counter()
    answer = asyncio.run(engine.generate(request))
    generating = time.perf_counter() - start

    _empty_cache(engine)
    start = time.perf_counter()
    comparison = asyncio.run(engine.replay(request, answer))
    if not (comparison.numerics_match and comparison.choices_match):
        raise RuntimeError(f"an answer did not replay: {comparison}")
    return generating, time.perf_counter() - start


def _empty_cache(engine: Engine) -> None:
    engine.forget()
    engine.resize(engine.capacity)  # Returns once the engine's thread has got that far.
