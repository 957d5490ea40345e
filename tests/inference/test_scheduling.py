"""Fair queueing and timeouts, on a local engine and on a server."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import closing
from typing import NamedTuple

import pytest

from inference.engine import Capacity
from inference.errors import InferenceError
from inference.loading import EngineOptions, open_engine
from inference.openai import client
from inference.runtime.event_loop import BackgroundLoop
from inference.runtime.fairness import FairQueue, FairSemaphore, Flow
from inference.runtime.watchdog import Watchdog
from tests.inference.engine_calls import ask, refused
from tests.inference.servers import Scripted, completion


class Item(NamedTuple):
    flow: Flow
    cost: int
    name: str


def test_flows_take_turns_by_cost_and_a_higher_priority_goes_first():
    queue, first, second = FairQueue(), Flow(), Flow()
    queue.append(Item(Flow(-1), 1, "low"))
    for flow, name in ((first, "a"), (second, "b")):
        for number in range(3):
            queue.append(Item(flow, 100, f"{name}{number}"))
    queue.append(Item(Flow(), 10, "short"))
    queue.append(Item(Flow(1), 9999, "high"))
    order = [queue.popleft().name for _ in range(len(queue))]
    assert order == ["high", "short", "a0", "b0", "a1", "b1", "a2", "b2", "low"]


def test_a_stream_of_short_flows_does_not_starve_a_long_one():
    queue, order = FairQueue(), []
    queue.append(Item(Flow(), 100, "long"))
    for _ in range(12):
        queue.append(Item(Flow(), 10, "short"))
        order.append(queue.popleft().name)
    assert order.index("long") == 9


def test_a_cancelled_waiter_takes_no_slot_with_it():
    async def run():
        semaphore = FairSemaphore(1)

        async def use():
            async with semaphore.slot(Flow()):
                return "done"

        async with semaphore.slot(Flow()):
            waiting, granted, last = (asyncio.create_task(use()) for _ in range(3))
            await asyncio.sleep(0)
            waiting.cancel()
        granted.cancel()
        return await asyncio.wait_for(last, 60)

    assert asyncio.run(run()) == "done"


def test_a_long_wait_is_no_hang_while_the_engine_makes_progress(monkeypatch):
    watchdog, checks = Watchdog(0.01), iter(range(100))
    future, wait = Future(), asyncio.wait

    async def check(*arguments, **options):
        if (number := next(checks, 0)) % 9 == 0:
            watchdog.note_progress()
        if number == 50:
            future.set_result("done")
        return await wait(*arguments, **options)

    monkeypatch.setattr(asyncio, "wait", check)
    assert asyncio.run(watchdog.wait_for(future)) == "done" and not watchdog.has_expired


def test_a_local_engine_that_hangs_dies_and_still_closes(tiny, monkeypatch):
    released = threading.Event()
    try:
        with closing(open_engine(EngineOptions(model=str(tiny), threads=1, timeout=0.2))) as engine:
            monkeypatch.setattr(engine._runner, "step", released.wait)
            with refused("engine_closed", "no progress.*ONRECORD_ENGINE_TIMEOUT"):
                ask(engine, "hi")
            assert not engine.is_alive
    finally:
        released.set()


def test_an_engine_on_its_own_loop_that_hangs_dies_and_still_closes():
    loop = BackgroundLoop(Capacity(threads=1, max_batch=1), 0.1)
    with refused("engine_closed", "no progress"):
        asyncio.run(loop.call(lambda _: asyncio.Event().wait()))
    assert not loop.is_alive
    loop.close(lambda: asyncio.sleep(0))


@pytest.mark.parametrize(
    ("reply", "tries", "advice"),
    [
        ("hang", 2, "raise ONRECORD_ENGINE_TIMEOUT"),
        ((429, b"too many tokens"), 6, "rate limit"),
        ((500, b""), 6, "See its log"),
        ("drop", 6, "Check that it runs"),
    ],
)
def test_a_call_that_keeps_failing_gets_the_advice_for_its_cause(reply, tries, advice, monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE_SECONDS", 0)
    with Scripted() as server:
        options = EngineOptions(engine="openai", url=server.url, timeout=1)
        with closing(open_engine(options)) as engine:
            server.usual = lambda _: reply
            with pytest.raises(InferenceError, match=advice) as caught:
                ask(engine, "hi")
    assert (caught.value.code, len(caught.value.remote.exchanges)) == ("server_unavailable", tries)


def test_a_server_is_unavailable_while_calls_hang_or_it_is_away(monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr("inference.openai.engine.PING_SECONDS", 0)
    monkeypatch.setattr("inference.openai.engine.PING_WAIT_SECONDS", 60)
    seen = []
    with Scripted() as server:
        options = EngineOptions(engine="openai", url=server.url, timeout=1)
        with closing(open_engine(options)) as engine:
            server.replies.append("hang")
            server.usual = lambda _: seen.append(engine.is_server_available()) or completion("Hi")
            ask(engine, "hi")
            seen.append(engine.is_server_available())
            server.models = 503, b"loading"
            seen.append(engine.is_server_available())
    assert seen == [False, True, False]
