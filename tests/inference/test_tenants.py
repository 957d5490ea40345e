"""Tenants of one engine take turns, and their answers show nothing of each other."""

import asyncio

from inference.runtime.fairness import BURST_TOKENS, FairQueue, Flow, current_flow
from tests.inference.engine_calls import ENDLESS, bits, request
from tests.inference.test_scheduling import Item

SECRET = "The offer for Quince Cafe is nine million, to be paid in three parts. " * 3


async def generate(engine, tenant, text, **options):
    current_flow.set(Flow(tenant=tenant))
    return await engine.generate(request(engine, text, **options))


def test_tenants_take_turns_whatever_their_flows_and_priorities():
    queue = FairQueue()
    for _ in range(12):
        queue.append(Item(Flow(3, "flood"), BURST_TOKENS // 2, "f"))
    assert [queue.popleft().name for _ in range(6)] == ["f"] * 6
    for _ in range(6):
        queue.append(Item(Flow(0, "small"), BURST_TOKENS // 2, "s"))
    # The newcomer spends what it has saved up, and then gets every other turn.
    assert "".join(queue.popleft().name for _ in range(12)) == "sssfsfsfsfff"


def test_what_a_tenant_used_while_alone_does_not_count_against_it():
    queue = FairQueue()
    for _ in range(5):
        queue.append(Item(Flow(0, "regular"), BURST_TOKENS, "r"))
        queue.popleft()
    for _ in range(8):
        queue.append(Item(Flow(0, "flood"), BURST_TOKENS // 8, "f"))
    queue.popleft()
    queue.append(Item(Flow(0, "regular"), 10, "r"))
    assert queue.popleft().name == "r"


def test_a_prefix_is_cached_for_its_own_tenant_only(engine):
    first, again, other = (asyncio.run(generate(engine, name, SECRET)) for name in "aab")
    assert first.conditions.cached_tokens == other.conditions.cached_tokens == 0
    assert again.conditions.cached_tokens > 30
    assert bits(first) == bits(again) == bits(other)


def test_a_small_call_passes_a_flood_and_shares_no_pass_with_it(engine):
    async def run():
        flood = [
            asyncio.create_task(generate(engine, "a", f"{n}", max_tokens=30, grammar=ENDLESS))
            for n in range(3 * engine.capacity.max_batch)
        ]
        await asyncio.sleep(0)
        small = await generate(engine, "b", SECRET, max_tokens=4)
        num_done = sum(task.done() for task in flood)
        return small, num_done, await asyncio.gather(*flood)

    small, num_done, flood = asyncio.run(run())
    assert small.conditions.batch_sizes == (1,) and num_done <= engine.capacity.max_batch
    assert max(max(each.conditions.batch_sizes) for each in flood) == engine.capacity.max_batch
