"""The habits of hosted services, on a scripted server."""

import json

import pytest

from inference.errors import InferenceError
from inference.loading import EngineOptions, open_engine
from tests.inference.engine_calls import ask, refused
from tests.inference.openai.test_engine import follows_grammar, served
from tests.inference.servers import Scripted, completion

HELLO = completion([{"Hello": -0.1, "Hi": -2.1}])


def error(message, **more):
    return 400, {"error": {"message": message, **more}}


def test_reasoning_is_turned_off_for_a_model_that_needs_it_off():
    def reasons(body):
        is_off = body.get("reasoning_effort") == "none"
        return HELLO if is_off else error("'temperature' does not support 0 with this model.")

    with served(Scripted(usual=reasons)) as (_, engine):
        assert json.loads(ask(engine, "hi").remote.options)["reasoning_effort"] == "none"


@pytest.mark.parametrize("message", ["Unrecognized argument: reasoning_effort", "Bad request."])
def test_a_server_that_refuses_the_reasoning_switch_loses_nothing_else(message):
    def strict(body):
        return error(message) if "reasoning_effort" in body else follows_grammar(body)

    with served(Scripted("vllm", strict)) as (_, engine):
        assert engine.info.backend == "vllm, grammar enforced, top 20 logprobs"


@pytest.mark.parametrize(
    ("message", "cap"),
    [
        ("Invalid value for 'top_logprobs': must be less than or equal to 5.", 5),
        ("Requested sample logprobs of 20, which is greater than max allowed: 8", 8),
        ("top_logprobs is too large for model-4.1-7b", 5),
    ],
)
def test_logprobs_are_asked_for_up_to_the_servers_cap(message, cap):
    capped = Scripted(usual=lambda body: error(message) if body["top_logprobs"] > cap else HELLO)
    with served(capped) as (_, engine):
        assert f"top {cap} logprobs" in engine.info.backend
        assert ask(engine, "hi").steps[0].margin == 2


REFUSAL = {"message": {"content": None, "refusal": "No: Ottoline Marsh"}, "finish_reason": "stop"}


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ({"choices": [REFUSAL]}, r"No: \[prompt\]"),
        (completion('{"a', finish_reason="content_filter"), "content_filter"),
        ({"choices": [{"finish_reason": "content_filter"}]}, "content_filter"),
        (error("The prompt was filtered.", code="content_filter"), "was filtered"),
    ],
)
def test_a_refusal_of_the_content_is_named_and_not_tried_again(reply, said):
    with served() as (server, engine), pytest.raises(InferenceError, match=said) as caught:
        server.usual = lambda _: reply
        ask(engine, "Ottoline Marsh")
    assert (caught.value.code, len(server.bodies)) == ("content_refused", 1)
    assert "Ottoline" not in repr(caught.value.remote)


def test_azures_dated_address_is_answered_with_the_one_that_works():
    url = "http://127.0.0.1:1/openai/deployments/d/chat/completions?api-version=2024-10-21"
    with refused("bad_options", "/openai/v1, and give the deployment's name"):
        open_engine(EngineOptions(engine="openai", url=url))


@pytest.mark.parametrize(
    ("text", "tokens", "ends"),
    [
        ("a₹b", ["a", "\ufffd\ufffd", "\ufffdb"], [1, 3, 5]),
        ("a😀", ["a\ufffd", "\ufffd"], [4, 5]),
        ("\ufffd.Ł", ["\ufffd", ".", "\ufffd", "\ufffd", "<end>"], [3, 4, 5, 6, 6]),
        ("abc", ["a", "\ufffd", "c"], []),
    ],
)
def test_the_bytes_of_a_split_character_are_read_from_the_text(text, tokens, ends):
    reply = completion([{token: -0.5, "z": -3.5} for token in tokens])
    reply["choices"][0]["message"]["content"] = text
    with served() as (server, engine):
        server.replies.append(reply)
        steps = ask(engine, "hi").steps
    assert [(step.end, step.margin) for step in steps] == [(end, 3) for end in ends]
