"""Puts requests to an engine among others, as a busy service would."""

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
"""Of another request's prompt. Most are far shorter."""

Tick = Callable[[], None]
"""Called as each piece of an experiment is done."""


class Served(NamedTuple):
    answers: list[Answer]
    """In the order of the requests."""
    tokens: int
    """How many the engine wrote, for the other requests too."""


def make_request(engine: Engine, text: str, parameters: Parameters) -> Request:
    prompt = engine.render([Message(role="user", content=text)])
    return Request(prompt=prompt, parameters=parameters)


async def under_load(engine: Engine, requests: Sequence[Request], seed: int, tick: Tick) -> Served:
    """In waves, each with its own number of clients, and half of them from an empty cache.

    A client sends its next request when its last is answered. There is no timer, so the engine is
    never idle, and its speed does not decide how much company a request has.
    """
    chance, answers, tokens = random.Random(seed), dict[int, Answer](), 0
    left = chance.sample(range(len(requests)), len(requests))

    async def client(wave: deque[tuple[int | None, Request]]) -> None:
        nonlocal tokens
        while wave:
            index, request = wave.popleft()
            answer = await engine.generate(request)
            tokens += len(answer.steps)
            if index is not None:
                answers[index] = answer
                tick()

    while left:
        clients = chance.randint(1, MAX_CLIENTS)
        ours, left = left[: clients + 1], left[clients + 1 :]
        wave: list[tuple[int | None, Request]] = [(index, requests[index]) for index in ours]
        # Another request's prompt may be longer than ours, and must still fit with its answer.
        longest = min(requests[ours[0]].parameters.max_tokens, engine.info.context_length // 2)
        wave += [(None, _other(engine, longest, chance)) for _ in range(1 + clients // 2)]
        if chance.random() < 0.5:
            engine.forget()
        arrivals = deque(chance.sample(wave, len(wave)))
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(clients):
                    group.create_task(client(arrivals))
        except* InferenceError as failed:
            raise failed.exceptions[0] from None
    return Served([answers[index] for index in range(len(requests))], tokens)


def _other(engine: Engine, longest: int, chance: random.Random) -> Request:
    text = "Continue: " + " ".join(chance.choices(WORDS, k=int(MAX_WORDS ** chance.random())))
    return make_request(engine, text, Parameters(max_tokens=chance.randint(1, longest)))
