"""A prompt that a server cuts short is never answered on record."""

import asyncio
import contextlib
import json

import pytest

from inference.engine import Message, Parameters, Request
from inference.errors import InferenceError
from inference.loading import EngineOptions, open_engine
from tests.inference.engine_calls import ask, ask_together, refused, request
from tests.inference.openai.test_engine import served
from tests.inference.servers import KEY, Scripted, completion, llama_server, ollama


@pytest.fixture(scope="module")
def on_ollama(tmp_path_factory):
    with ollama(tmp_path_factory.mktemp("ollama"), context_length=512) as url:
        options = EngineOptions(engine="openai", url=url, model="tiny")
        with contextlib.closing(open_engine(options)) as engine:
            yield engine


def converse(engine, num_examples, *, max_tokens=2):
    """Each turn is some 110 of the tiny model's tokens, and a single word."""
    roles = ["user", "assistant"] * num_examples + ["user"]
    prompt = engine.render([Message(role=role, content="x" * 100) for role in roles])
    return ask_together(
        engine, [Request(prompt=prompt, parameters=Parameters(max_tokens=max_tokens))]
    )


def test_ollama_tells_the_context_that_it_loaded_the_model_with(on_ollama):
    assert on_ollama.info.context_length == 512


def test_turns_that_ollama_drops_fail_the_call(on_ollama):
    with pytest.raises(InferenceError, match="fitted the context of 512") as caught:
        converse(on_ollama, 4)
    assert (caught.value.code, caught.value.remote.exchanges[-1].status) == ("prompt_too_long", 200)


@pytest.mark.parametrize(("characters", "max_tokens"), [(2000, 1), (480, 40)])
def test_a_turn_that_ollama_cuts_or_shifts_fails_the_call(on_ollama, characters, max_tokens):
    schema = json.dumps({"const": "yes" * 17})
    with refused("prompt_too_long", "cut the prompt short"):
        ask(on_ollama, "x" * characters, max_tokens=max_tokens, json_schema=schema)


def test_a_prompt_that_only_just_fits_ollama_is_answered(on_ollama):
    assert len(ask(on_ollama, "x" * 490, max_tokens=2).steps) == 2


def test_characters_that_ollama_splits_keep_their_steps(on_ollama):
    answer = ask(on_ollama, "hi", max_tokens=40, json_schema=json.dumps({"const": "Łódź ₹"}))
    assert answer.text == '"Łódź ₹"'
    assert [step.end for step in answer.steps] == list(range(1, 14))


def test_llama_cpp_tells_the_context_of_one_slot_and_keeps_split_characters(tmp_path):
    with llama_server(tmp_path, "--parallel", "2") as url:
        options = EngineOptions(engine="openai", url=url, key=KEY)
        with contextlib.closing(open_engine(options)) as engine:
            schema = json.dumps({"const": "Łódź ₹"})
            answer = ask(engine, "hi", max_tokens=60, json_schema=schema)
    assert engine.info.context_length == 4096
    assert answer.steps[-1].end == len(answer.text.encode())


@pytest.mark.parametrize(
    ("listed", "configured", "length"),
    [(None, None, 8192), (None, 100_000, 100_000), (4000, 2000, 2000), (4000, 9000, 4000)],
)
def test_the_setting_stands_in_for_the_server_but_never_exceeds_it(listed, configured, length):
    server = Scripted()
    server.models["data"][0]["context_length"] = listed
    with served(server, context=configured) as (_, engine):
        assert engine.info.context_length == length


def counting(prompt_tokens, **more):
    return completion("Hello", usage={"prompt_tokens": prompt_tokens, **more})


def test_any_server_that_counts_too_few_tokens_fails_the_call():
    cached = counting(9, prompt_tokens_details={"cached_tokens": 95})
    with served(context=500) as (server, engine):
        server.replies += [counting(100), cached, counting(0), counting(99), counting(500)]
        assert [ask(engine, "word " * 100).text for _ in range(3)] == ["Hello"] * 3
        with refused("prompt_too_long", "counted 99 tokens in 100 words"):
            ask(engine, "word " * 100)
        with refused("prompt_too_long", "overran its context of 500"):
            ask(engine, "word " * 100)


def test_a_stored_answer_to_a_cut_prompt_still_replays():
    with served() as (server, engine):
        asked = request(engine, "word " * 100)
        [answer] = ask_together(engine, [asked])
        server.replies.append(counting(10))
        assert asyncio.run(engine.replay(asked, answer)).choices_match
