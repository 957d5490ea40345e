"""An engine that keeps its answers and hidden states on disk, with the time that each took."""

import argparse
import contextlib
import hashlib
import json
import time
from collections.abc import Awaitable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from inference.engine import Answer, Conditions, Request
from inference.exact.engine import ExactEngine
from inference.hidden_states import HiddenStates, Tokens
from inference.loading import DEFAULT_MODEL, EngineOptions, open_engine

T = TypeVar("T")


class CachingEngine:
    """Wraps `exact`, whose results depend on the request alone and so can be kept."""

    def __init__(self, engine: ExactEngine, folder: Path) -> None:
        self._engine, self._folder = engine, folder
        self.info, self.num_layers = engine.info, engine.num_layers
        self.cached_seconds = 0.0
        """The CPU time that the results which came from the disk had taken."""
        self._num_running, self._charged_until = 0, 0.0
        folder.mkdir(parents=True, exist_ok=True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def tokenize(self, text: str) -> Tokens:
        return self._engine.tokenize(text)

    async def generate(self, request: Request) -> Answer:
        path = self._path(request.token_ids, request.grammar, request.parameters.model_dump())
        if kept := self._read(path):
            return Answer.model_validate(kept["answer"])
        answer, seconds = await self._timed(self._engine.generate(request))
        _write(path, seconds=seconds, answer=answer.model_dump(mode="json"))
        return answer

    async def hidden_states(self, tokens: Sequence[int], layers: Sequence[int]) -> HiddenStates:
        path = self._path(list(tokens), list(layers))
        if kept := self._read(path):
            return HiddenStates(np.load(path.with_suffix(".npy")), Conditions(**kept["conditions"]))
        states, seconds = await self._timed(self._engine.hidden_states(tokens, layers))
        np.save(path.with_suffix(".npy"), states.values)
        _write(path, seconds=seconds, conditions=states.conditions.model_dump())
        return states

    def _path(self, *request: object) -> Path:
        key = json.dumps([self.info.model.weights, self.info.numerics_version, *request])
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()}.json"

    def _read(self, path: Path) -> dict[str, Any]:
        kept: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
        self.cached_seconds += kept.get("seconds", 0)
        return kept

    async def _timed(self, call: Awaitable[T]) -> tuple[T, float]:
        """Calls that run together share their time, so that their seconds add up to it."""
        if not self._num_running:
            self._charged_until = time.process_time()
        self._num_running += 1
        try:
            result = await call
        finally:
            self._num_running -= 1
        since, self._charged_until = self._charged_until, time.process_time()
        return result, self._charged_until - since


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    """The arguments that every accuracy benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public documents")
    parser.add_argument("cache", type=Path, help="where answers and hidden states are kept")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--numerics", type=int, default=1)
    return parser


@contextlib.contextmanager
def open_cached(given: argparse.Namespace) -> Iterator[CachingEngine]:
    # One thread, since a waiting thread spins and would count as CPU time.
    options = EngineOptions(model=given.model, numerics=given.numerics, threads=1)
    with contextlib.closing(open_engine(options)) as exact:
        assert isinstance(exact, ExactEngine)
        yield CachingEngine(exact, given.cache)


def _write(path: Path, **content: object) -> None:
    """Writes the whole file or none of it, so that a run can be interrupted."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(content))
    partial.replace(path)
