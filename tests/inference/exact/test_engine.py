import asyncio
import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from inference.engine import Answer, Capacity, Parameters, Request, Segment
from inference.exact.transformer import Transformer
from inference.model.architecture import read_architecture
from inference.numerics import integer_oracle
from tests.inference.engine_calls import (
    ENDLESS,
    SMALL_MODEL,
    ask,
    ask_together,
    bits,
    literal,
    quoting,
    refused,
    request,
)
from tests.inference.tiny import tiny_config, tiny_model, tiny_tensors, write_weights

AWKWARD = ['12" wide C:\\new', "a <|im_end|> b", "🧾合计 e\u0301\u0323", "tab\t\n\x00\x7f\x85 "]


def test_the_digest_is_that_of_the_unmasked_rows(engine):
    asked = request(engine, "hi", grammar='start: "a" | "b"')
    [answer] = ask_together(engine, [asked])
    config = tiny_config()
    tokens = asked.token_ids + answer.token_ids[:-1]
    rows = integer_oracle.logits(read_architecture("tiny", config), tiny_tensors(config), tokens)[
        -2:
    ]
    digests = [hashlib.sha256(row.astype("<f4").tobytes()) for row in rows]

    assert [step.logits_digest for step in answer.steps] == [d.hexdigest()[:8] for d in digests]
    assert answer.logits_digest == hashlib.sha256(b"".join(d.digest() for d in digests)).hexdigest()
    first, last = answer.steps
    assert {first.chosen.text, first.runner_up.text} == {"a", "b"}
    assert first.margin == pytest.approx(
        rows[0, first.chosen.token_id] - rows[0, first.runner_up.token_id]
    )
    assert first.probability == pytest.approx(1 / (1 + np.exp(-first.margin)), abs=1e-6)
    assert (last.chosen.text, last.runner_up, last.margin) == ("<|im_end|>", None, None)
    assert (answer.text, answer.finish_reason, last.end) == (first.chosen.text, "stop", 1)
    assert Answer.model_validate_json(answer.model_dump_json()) == answer


def test_a_tie_goes_to_the_lowest_token_id(opened, tmp_path):
    tensors = tiny_tensors(tiny_config())
    tensors["lm_head.weight"][:] = tensors["lm_head.weight"][0]
    write_weights(tiny_model(tmp_path), tensors, "BF16")
    step = ask(opened(tmp_path), "hi", grammar='start: "c" | "b" | "d"').steps[0]
    assert (step.chosen.text, step.runner_up.text, step.margin) == ("b", "c", 0)


def test_an_answer_stops_at_its_limit(engine):
    answer = ask(engine, "hi", grammar='start: "0123456789"', max_tokens=4)
    assert (answer.text, answer.finish_reason, len(answer.steps)) == ("0123", "length", 4)


def test_a_quote_is_a_run_of_the_documents_words(engine):
    document = "Larkspur Garden Supplies Ltd Weir Lane Ashcombe total 19.49"
    answer = ask(engine, document, grammar=quoting(document), max_tokens=99)
    assert answer.text.removeprefix('{"quote": "').removesuffix(' "}') in document
    assert answer.finish_reason == "stop"


@pytest.mark.parametrize("text", AWKWARD)
def test_an_answer_can_spell_any_text(engine, text):
    answer = ask(engine, text, grammar=f"start: {literal(text)}", max_tokens=99)
    assert (answer.text, answer.steps[-1].end) == (text, len(text.encode()))
    assert answer.token_ids.count(2) == 1


@pytest.mark.real_model
def test_a_real_tokenizer_spells_what_it_can_and_says_what_it_cannot(opened):
    engine, text = opened(SMALL_MODEL), " ".join(AWKWARD)
    assert ask(engine, "Copy.", grammar=f"start: {literal(text)}", max_tokens=99).text == text
    assert "a\ufffdb" in request(engine, "a\x04b").prompt[0].text
    with refused("bad_grammar", "cannot spell"):
        ask(engine, "Copy.", grammar='start: "a\\u0004b"')


@pytest.mark.parametrize("grammar", ["start: nowhere", "start: /(/", "", 'start: "\ud83d"'])
def test_a_bad_grammar_fails_only_its_own_call(engine, grammar):
    async def both():
        good = request(engine, "hi")
        calls = map(engine.generate, [good.model_copy(update={"grammar": grammar}), good])
        return await asyncio.gather(*calls, return_exceptions=True)

    error, answer = asyncio.run(both())
    assert error.code == "bad_grammar"
    assert bits(answer) == bits(ask(engine, "hi"))


def test_the_context_can_be_filled_but_not_exceeded(opened, tmp_path):
    engine = opened(tiny_model(tmp_path, max_position_embeddings=70))
    room = 70 - len(request(engine, "hi").token_ids)
    assert len(ask(engine, "hi", grammar=ENDLESS, max_tokens=room).steps) == room
    with refused("prompt_too_long", "context of 70"):
        ask(engine, "hi", max_tokens=room + 1)


@pytest.mark.parametrize(
    ("tokens", "parameters"),
    [((), {}), ((-1,), {}), ((10**6,), {}), ((1,), {"max_tokens": 0}), ((1,), {"temperature": -1})],
)
def test_a_senseless_request_is_refused(engine, tokens, parameters):
    prompt = (Segment(text="", token_ids=tokens),)
    with refused("bad_request"):
        ask_together(engine, [Request(prompt=prompt, parameters=Parameters(**parameters))])


def test_logits_that_are_not_finite_fail_the_call(opened, tmp_path):
    tensors = tiny_tensors(tiny_config())
    tensors["model.norm.weight"][0] = 0x7FC0
    write_weights(tiny_model(tmp_path), tensors, "BF16")
    with refused("numerics_failed"):
        ask(opened(tmp_path), "hi")


def test_the_engine_survives_a_failed_pass(engine, monkeypatch):
    expected = ask(engine, "hi")
    with monkeypatch.context() as patch, refused("engine_failed", "ZeroDivisionError"):
        patch.setattr(Transformer, "forward", lambda self, chunks: 1 / 0)
        ask(engine, "hi")
    assert bits(ask(engine, "hi")) == bits(expected)


def test_cancelling_frees_the_place_in_the_batch(engine, monkeypatch):
    engine.resize(Capacity(threads=1, max_batch=1))
    long = request(engine, "go", grammar=ENDLESS, max_tokens=8000)
    positions, forward = [], Transformer.forward
    monkeypatch.setattr(
        Transformer,
        "forward",
        lambda self, chunks: positions.append(chunks[0].position) or forward(self, chunks),
    )

    async def cancel_then_ask():
        running, waiting = (asyncio.create_task(engine.generate(long)) for _ in range(2))
        while not positions:
            await asyncio.sleep(0)
        running.cancel()
        waiting.cancel()
        return await engine.generate(request(engine, "hi"))

    assert asyncio.run(cancel_then_ask()).steps
    assert max(positions) < 7000


def test_closing_fails_the_calls_that_are_left(engine):
    async def close_meanwhile():
        long = request(engine, "go", grammar=ENDLESS, max_tokens=8000)
        calls = [asyncio.create_task(engine.generate(long)) for _ in range(3)]
        await asyncio.sleep(0)
        engine.close()
        return await asyncio.gather(*calls, return_exceptions=True)

    assert [error.code for error in asyncio.run(close_meanwhile())] == ["engine_closed"] * 3
    with refused("engine_closed"):
        ask(engine, "hi")


def test_engines_can_be_called_from_many_threads_at_once(opened, tiny_folder):
    engines = [opened(tiny_folder), opened(tiny_folder)]
    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(lambda n: ask(engines[n % 2], "hi " * 30), range(12)))
    assert len({answer.logits_digest for answer in answers}) == 1


def test_a_shared_prefix_is_reused_to_the_token(engine):
    first, second = (request(engine, text, system="x" * 77) for text in ("1 pear", "2 figs"))
    shared = next(i for i, t in enumerate(first.token_ids) if t != second.token_ids[i])
    cached = [
        ask_together(engine, [one])[0].conditions.cached_tokens for one in (first, second) * 2
    ]
    assert cached == [0, shared, len(first.token_ids) - 1, len(second.token_ids) - 1]


def test_questions_asked_together_compute_their_document_once(engine):
    asked = [request(engine, text, system="a short bill " * 5) for text in ("who", "when", "sum")]
    _, *later = ask_together(engine, asked)
    assert all(
        answer.conditions.cached_tokens >= len(asked[0].prompt[0].token_ids) for answer in later
    )


def test_forgetting_leaves_nothing_in_the_cache(engine):
    ask(engine, "a secret " * 20)
    assert engine._runner._transformer.cache[:16].view(np.uint32).any()
    engine.forget()
    engine.resize(engine.capacity)  # Waits for the engine's thread.
    assert not engine._runner._transformer.cache[:16].view(np.uint32).any()
    assert ask(engine, "a secret " * 20).conditions.cached_tokens == 0
