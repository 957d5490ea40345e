"""The page pool, over a cache whose pages hold token ids in place of keys and values."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from inference.exact.kv_cache import PagePool
from inference.exact.target import PAGE_TOKENS

PAGES = 12


def new_pool(pages=PAGES):
    cache = np.zeros((pages, PAGE_TOKENS), np.float32)
    return PagePool(cache), cache


def compute(pool, cache, allocation, prompt, start, end):
    """Like keys, what is written at a position depends on every token up to it."""
    pages = pool.grow(allocation, end)
    for position in range(start, end):
        cache[pages[position // PAGE_TOKENS], position % PAGE_TOKENS] = mark(prompt, position)
    pool.cache_prefix(allocation, prompt, end)


def mark(prompt, position):
    return 1 + hash(tuple(prompt[: position + 1])) % 2**23


def holds(cache, allocation, prompt, length):
    found = cache[[page.number for page in allocation.pages]].ravel()[:length]
    return found.tolist() == [mark(prompt, position) for position in range(length)]


prompts = st.lists(st.integers(0, 1), min_size=1, max_size=7).map(
    lambda runs: [token for token in runs for _ in range(PAGE_TOKENS // 2)]
)
actions = st.tuples(st.sampled_from(["lease"] * 3 + ["run"] * 5 + ["release"] * 2 + ["forget"]))


@given(st.lists(st.tuples(actions, prompts, st.integers(0, 50)), min_size=20, max_size=80))
def test_every_sequence_keeps_its_own_prefix_and_no_page_is_lost(script):
    pool, cache = new_pool()
    running = {}
    for number, ((action,), prompt, amount) in enumerate(script):
        chosen = list(running)[amount % len(running)] if running else None
        if action == "lease" and (allocation := pool.allocate(prompt, len(prompt) + amount)):
            running[number] = allocation, prompt, allocation.cached_tokens
        elif action == "forget":
            pool.forget()
        elif action == "run" and running:
            allocation, prompt, done = running[chosen]
            compute(pool, cache, allocation, prompt, done, end := min(len(prompt), done + amount))
            running[chosen] = allocation, prompt, end
        elif action == "release" and running:
            pool.release(running.pop(chosen)[0])
        assert all(holds(cache, *sequence) for sequence in running.values())

    pool.forget()
    for allocation, _, _ in running.values():
        pool.release(allocation)
    assert not cache.any()
    whole = pool.allocate([1], PAGES * PAGE_TOKENS)
    assert sorted(pool.grow(whole, PAGES * PAGE_TOKENS)) == list(range(PAGES))
    assert pool.allocate([1], 1) is None


def test_a_long_queue_touches_no_more_memory_and_keeps_the_shared_prefix():
    pool, cache = new_pool(100)
    for document in range(200):
        prompt = [0] * 2 * PAGE_TOKENS + [document + 1] * 3 * PAGE_TOKENS
        allocation = pool.allocate(prompt, len(prompt) + 50 * PAGE_TOKENS)
        assert allocation.cached_tokens == (2 * PAGE_TOKENS if document else 0)
        compute(pool, cache, allocation, prompt, allocation.cached_tokens, len(prompt))
        pool.release(allocation)
    assert cache.any(axis=1).sum() <= 25 + 5
