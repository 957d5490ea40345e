"""An answer depends on its request alone."""

import asyncio
import json
import random

import pytest

from inference.engine import Capacity
from inference.exact.transformer import Transformer
from tests.inference.engine_calls import SMALL_MODEL, ask, ask_together, bits, quoting, request

SYSTEM = "Copy some words from the note, exactly as they stand, into the field named quote."
WORDS = ["total", "12.50", "the", "shop", "on", "Weir", "Lane", "naïve", "合计", "and", "tax"]


def notes(engine, count, longest=150):
    chance = random.Random(1)
    texts = [" ".join(chance.choices(WORDS, k=chance.randint(6, longest))) for _ in range(count)]
    return [
        request(
            engine,
            text,
            system=SYSTEM if index % 4 else None,
            max_tokens=chance.randint(1, 60),
            grammar=quoting(text) if index % 3 else None,
            draft=text,
        )
        for index, text in enumerate(texts)
    ]


def unbatched_uncached(engine, requests):
    answers = []
    for one in requests:
        engine.forget()
        answers += ask_together(engine, [one])
    return [bits(answer) for answer in answers]


@pytest.mark.parametrize(
    ("numerics", "threads", "max_batch"), [(2, 1, 1), (2, 1, 16), (2, 2, 3), (1, 2, 16), (2, 5, 16)]
)
def test_batch_threads_cache_and_order_change_nothing(
    opened, tiny_folder, numerics, threads, max_batch
):
    engine = opened(tiny_folder, numerics=numerics)
    requests = notes(engine, 24)
    expected = unbatched_uncached(engine, requests)
    engine.resize(Capacity(threads=threads, max_batch=max_batch))
    order = random.Random(threads).sample(range(24), 24) * 2

    answers = ask_together(engine, [requests[index] for index in order])

    assert [bits(answer) for answer in answers] == [expected[index] for index in order]
    largest = max(size for answer in answers for size in answer.conditions.batch_sizes)
    assert min(max_batch, 6) <= largest <= max_batch
    assert any(answer.conditions.cached_tokens for answer in answers)
    assert {answer.conditions.threads for answer in answers} == {threads}


def test_48_real_receipts_give_the_same_bits_however_they_are_run(engine, test_data):
    lines = (test_data / "receipts.jsonl").read_text().splitlines()[:48]
    requests = [
        request(engine, text, system=SYSTEM, max_tokens=40, grammar=quoting(text), draft=text)
        for text in (json.loads(line)["text"] for line in lines)
    ]
    engine.resize(Capacity(threads=1, max_batch=1))
    expected = unbatched_uncached(engine, requests)
    engine.resize(Capacity(threads=2, max_batch=16))
    engine.forget()
    order = random.Random(0).sample(range(48), 48)
    answers = ask_together(engine, [requests[index] for index in order])
    assert [bits(answer) for answer in answers] == [expected[index] for index in order]


def test_a_cache_under_pressure_changes_nothing(opened, tiny_folder, engine):
    cramped = opened(tiny_folder, cache_mb=1, max_batch=16)
    requests = notes(engine, 30)
    assert sum(len(one.token_ids) for one in requests) > 5 * cramped.info.context_length
    answers = ask_together(cramped, requests * 2)
    assert [bits(answer) for answer in answers] == unbatched_uncached(engine, requests) * 2


@pytest.mark.parametrize("rows", [1, 7])
def test_the_size_of_a_prefill_chunk_changes_nothing(engine, monkeypatch, rows):
    requests = notes(engine, 6, longest=30)
    expected = unbatched_uncached(engine, requests)
    monkeypatch.setattr(engine._runner, "max_rows", rows)
    engine.forget()
    assert [bits(answer) for answer in ask_together(engine, requests)] == expected


@pytest.fixture
def passes(monkeypatch):
    made, forward = [], Transformer.forward
    monkeypatch.setattr(
        Transformer,
        "forward",
        lambda self, chunks: made.append(0) or forward(self, chunks),
    )
    return made


def test_drafts_save_passes_and_change_nothing(engine, passes):
    options = {"grammar": "start: /[a-z]{60}/", "max_tokens": 70}
    passes.clear()
    plain = ask(engine, "0", **options)
    without = len(passes)
    misleading = ask(engine, "0", draft=plain.text[:20] + "zzz" + plain.text[::-1], **options)
    passes.clear()
    drafted = ask(engine, "0", draft=plain.text, **options)

    assert bits(drafted) == bits(misleading) == bits(plain)
    assert len(passes) < without / 2


def test_forced_tokens_take_no_pass_of_their_own(engine, passes):
    passes.clear()
    answer = ask(engine, "Go on.", grammar='start: "twenty-four bytes, fixed"', max_tokens=40)
    assert (answer.text, len(passes)) == ("twenty-four bytes, fixed", 1)


@pytest.mark.real_model
def test_a_real_model_is_invariant_too(opened):
    engine = opened(SMALL_MODEL)
    requests = notes(engine, 4, longest=12)
    expected = unbatched_uncached(engine, requests)
    engine.resize(Capacity(threads=1, max_batch=16))
    assert [bits(answer) for answer in ask_together(engine, requests[::-1])] == expected[::-1]


def test_the_torch_back_end_gives_numbas_bits_in_any_batch(opened, tiny_folder):
    numba = opened(tiny_folder)
    in_torch = opened(tiny_folder, backend="torch", threads=1, max_batch=16)
    requests = notes(numba, 10, longest=40)
    answers = ask_together(in_torch, requests * 2)

    assert [bits(answer) for answer in answers] == unbatched_uncached(numba, requests) * 2
    assert max(size for answer in answers for size in answer.conditions.batch_sizes) > 3
    assert any(answer.conditions.cached_tokens for answer in answers)
    assert in_torch.info.context_length == numba.info.context_length
    replayed = asyncio.run(numba.replay(requests[1], answers[1]))
    assert replayed.numerics_match and replayed.choices_match
    states = (engine.hidden_states(requests[1].token_ids, [1]) for engine in (numba, in_torch))
    assert len({asyncio.run(one).digest for one in states}) == 1
