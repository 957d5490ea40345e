"""A load generator: sends requests to an engine among random background requests."""

import asyncio
import random
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from inference.engine import Answer, Engine, Message, Parameters, Request
from inference.errors import InferenceError
from inference.probe import WORDS

MAX_CLIENTS = 8
MAX_WORDS = 120
"""The longest background prompt, in words. Most are far shorter."""

OnProgress = Callable[[], None]
"""A progress callback, called after each unit of work."""


class LoadResult(NamedTuple):
    answers: list[Answer]
    """In the order of the requests."""
    tokens: int
    """Tokens generated in all, including those of the background requests."""


def make_request(engine: Engine, text: str, parameters: Parameters) -> Request:
    prompt = engine.render([Message(role="user", content=text)])
    return Request(prompt=prompt, parameters=parameters)


async def under_load(
    engine: Engine, requests: Sequence[Request], seed: int, on_progress: OnProgress
) -> LoadResult:
    """Sends the requests in waves of random concurrency, half of them from an empty cache.

    A client sends its next request when its last is answered. There is no timer, so the engine is
    never idle, and its speed does not decide how many requests share a batch.
    """
    rng, answers, tokens = random.Random(seed), dict[int, Answer](), 0
    left = rng.sample(range(len(requests)), len(requests))

    async def client(wave: deque[tuple[int | None, Request]]) -> None:
        nonlocal tokens
        while wave:
            index, request = wave.popleft()
            answer = await engine.generate(request)
            tokens += len(answer.steps)
            if index is not None:
                answers[index] = answer
                on_progress()

    while left:
        clients = rng.randint(1, MAX_CLIENTS)
        ours, left = left[: clients + 1], left[clients + 1 :]
        wave: list[tuple[int | None, Request]] = [(index, requests[index]) for index in ours]
        # Another request's prompt may be longer than ours, and must still fit with its answer.
        longest = min(requests[ours[0]].parameters.max_tokens, engine.info.context_length // 2)
        wave += [(None, _background_request(engine, longest, rng)) for _ in range(1 + clients // 2)]
        if rng.random() < 0.5:
            engine.forget()
        arrivals = deque(rng.sample(wave, len(wave)))
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(clients):
                    group.create_task(client(arrivals))
        except* InferenceError as failed:
            raise failed.exceptions[0] from None
    return LoadResult([answers[index] for index in range(len(requests))], tokens)


def _background_request(engine: Engine, longest: int, rng: random.Random) -> Request:
    text = "Continue: " + " ".join(rng.choices(WORDS, k=int(MAX_WORDS ** rng.random())))
    return make_request(engine, text, Parameters(max_tokens=rng.randint(1, longest)))
