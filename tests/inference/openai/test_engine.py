"""Tests specific to the openai engine. The contract tests cover the rest."""

import asyncio
import contextlib
import itertools
import json
import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from inference.engine import Capacity
from inference.errors import InferenceError
from inference.loading import DEFAULT_MODEL, FIRST_DEFAULT_MODEL, EngineOptions, open_engine
from inference.openai import client
from inference.probe import probe
from tests.inference.engine_calls import ask, ask_together, refused, request
from tests.inference.servers import ALONE, KEY, Scripted, completion, llama_server

YES_OR_NO = 'start: "It is " ("yes" | "no")'


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between tries, which are noted and not waited for."""
    noted = []

    async def note(seconds):
        noted.append(seconds)

    monkeypatch.setattr(client, "sleep", note)
    return noted


@contextlib.contextmanager
def served(server=None, **options):
    with server or Scripted() as server:
        options = EngineOptions(**{"engine": "openai", "url": server.url, "key": KEY, **options})
        with contextlib.closing(open_engine(options)) as engine:
            server.bodies.clear()
            yield server, engine


def follows_grammar(body):
    """Follows the grammar with which a server is tried."""
    return completion([{"7q": -1.0}] if {"structured_outputs", "ebnf"} & set(body) else "Hello")


def test_the_probe_catches_llama_cpp_under_load(tmp_path):
    with llama_server(tmp_path, "--parallel", "4", "--kv-unified", "--no-cache-prompt") as url:
        options = EngineOptions(engine="openai", url=url, key=KEY)
        with contextlib.closing(open_engine(options)) as engine:
            report = probe(engine)
    assert engine.info.backend == "llamacpp, grammar enforced, top 20 logprobs"
    assert (report.passed, report.difference.cause) == (False, "numerics")
    assert report.difference.fixture.setting.before + report.difference.fixture.setting.after


def test_llama_cpp_under_other_flags_is_another_engine(tmp_path):
    modes = []
    for flags in (ALONE, ("--parallel", "2")):
        with llama_server(tmp_path / flags[1], *flags) as url:
            options = EngineOptions(engine="openai", url=url, key=KEY)
            with contextlib.closing(open_engine(options)) as engine:
                modes.append(engine.info.cache_mode.removeprefix("the server's own, "))
    assert modes == ["slots: 1, nothing shared", "slots: 2, shared prefixes"]


def test_the_request_and_the_response_are_kept_to_the_byte():
    response = b'{ "choices": [{"message": {"content": "caf\xc3\xa9"}, "finish_reason": "stop"}] }'
    with served() as (server, engine):
        server.replies.append((200, response))
        asked = request(engine, 'a "b"\n é\ud800', system="Be brief.")
        [answer] = ask_together(engine, [asked])
    assert [answer.remote.body(asked.prompt)] == server.bodies
    assert "Be brief." not in answer.model_dump_json()
    assert (answer.text, answer.remote.exchanges[0].response) == ("café", response.decode())
    assert server.headers[-1]["Authorization"] == f"Bearer {KEY}"


def test_a_server_without_logprobs_has_no_steps_and_earns_no_guarantee():
    with served() as (server, engine):
        asked = request(engine, "hi")
        [answer] = ask_together(engine, [asked])
        server.replies.append(completion("Bye"))
        other, same = (asyncio.run(engine.replay(asked, answer)) for _ in range(2))
        counter = itertools.count()
        server.usual = lambda _: completion(str(next(counter)))
        assert probe(engine).difference.cause == "text"
    info = engine.info
    assert (info.model.name, info.model.weights_sha256, info.guarantee) == ("m-2026", None, "none")
    assert (answer.steps, answer.logits_digest) == ((), None)
    assert (answer.remote.model, answer.remote.system_fingerprint) == ("m-2026", "fp_1")
    assert (same.numerics_match, same.choices_match, other.choices_match) == (None, True, False)


def test_passing_faults_are_tried_again_ever_later_and_each_is_kept(pauses):
    with served(timeout=3) as (server, engine):
        server.replies += [(429, b"slow", {"Retry-After": "7"}), (503, b"\xff"), "drop", "hang"]
        tries = ask(engine, "hi").remote.exchanges
    assert [one.status for one in tries] == [429, 503, None, None, 200]
    assert [one.response for one in tries[:2]] == ["slow", "\\xff"]
    assert (tries[3].problem, tries[4].problem) == ("it did not answer in time", None)
    assert pauses == [7, *(pytest.approx(seconds, rel=0.26) for seconds in (2, 4, 8))]
    assert len(set(server.bodies)) == 1


@pytest.mark.parametrize(
    ("reply", "code", "tries", "said"),
    [
        ((500, b"down"), "server_unavailable", 6, "down"),
        ((400, {"error": {"message": "No."}}), "server_refused", 1, r"400 \(No.\)"),
        ((401, b""), "server_refused", 1, "ONRECORD_ENGINE_KEY"),
        ((307, b"", {"Location": "/v2/chat/completions"}), "server_refused", 1, "not followed"),
        ((200, b"<html>"), "server_refused", 1, "no chat completion"),
        ({"choices": []}, "server_refused", 1, "no chat completion"),
        (completion([{"a": math.nan}]), "server_refused", 1, "no chat completion"),
        (completion("", finish_reason="tool_calls"), "server_refused", 1, "tool_calls"),
        (completion("Hello", model="m-2027"), "model_changed", 1, "m-2027"),
    ],
)
def test_a_failure_names_its_cause_and_keeps_its_tries(reply, code, tries, said):
    with served() as (server, engine), pytest.raises(InferenceError, match=said) as caught:
        server.usual = lambda _: reply
        ask(engine, "hi")
    assert caught.value.code == code
    assert len(caught.value.remote.exchanges) == len(server.bodies) == tries


@pytest.mark.parametrize("in_url", [False, True])
def test_neither_a_credential_nor_the_prompt_comes_back_in_an_echo(in_url, caplog):
    caplog.set_level(logging.INFO)
    server = Scripted()
    url = server.url.replace("//", "//ann:pw%2F0123456789@")
    options = {"url": url, "key": None} if in_url else {}
    with served(server, **options) as (_, engine):
        sent = server.headers[-1]["Authorization"]
        echo = f"{sent} {'pw/0123456789' if in_url else KEY}"
        server.replies += [(500, json.dumps(echo).replace("/", "\\/").encode()), completion(echo)]
        answer = ask(engine, "hi")
        server.usual = lambda body: (422, {"detail": repr(body["messages"]), "key": echo})
        with pytest.raises(InferenceError) as caught:
            ask(engine, "hi", system="Quince Café\n14 Mar 2023")
    shown = [answer, caught.value, caught.value.remote, engine.info, EngineOptions(**options)]
    everything = repr(shown) + caplog.text
    assert "[credential]" in answer.text
    for secret in ("0123456789", sent.split()[1], "Quince", "14 Mar"):
        assert secret not in everything


@pytest.mark.parametrize("escaped", [False, True])
def test_an_echo_that_is_cut_short_is_taken_out_too(escaped):
    line = "Served at the café by Ottoline Marsh of 4 Weir Lane, Ashcombe"
    error = json.dumps(f"Bad input {line[:36]}...{line[-20:]}.", ensure_ascii=escaped)
    with served() as (server, engine):
        server.replies.append((500, error.encode()))
        failed, _ = ask(engine, line).remote.exchanges
    assert failed.response == '"Bad input [prompt]...[prompt]."'


@pytest.mark.parametrize(
    "url", [None, "localhost:1", "ftp://s3cret@localhost", "http://localhost/v1?key=s3cret"]
)
def test_a_bad_address_is_refused_without_being_repeated(url):
    with pytest.raises(InferenceError, match="ONRECORD_ENGINE_URL") as caught:
        open_engine(EngineOptions(engine="openai", url=url))
    assert (caught.value.code, "s3cret" in caught.value.detail) == ("bad_options", False)


def test_among_several_models_only_the_one_that_is_named_is_taken():
    def serving(*names):
        server = Scripted("vllm")
        server.models = {"data": [{"id": name, "owned_by": "vllm"} for name in names]}
        return server

    for default in (DEFAULT_MODEL, FIRST_DEFAULT_MODEL):
        with served(serving("a", default)) as (server, engine):
            ask(engine, "hi")
        assert json.loads(server.bodies[0])["model"] == default
    with refused("model_unavailable", "It lists a, b"), served(serving("a", "b")):
        pass
    with refused("model_unavailable", "It lists m"), served(Scripted("llamacpp"), model="other"):
        pass


def test_what_a_server_refuses_is_left_out_but_never_the_temperature():
    def refuses_options(body):
        if "max_tokens" in body:
            return 400, {"error": {"message": "Use 'max_completion_tokens' instead."}}
        return (400, b"logprobs are not supported") if "logprobs" in body else completion("Hello")

    with served(Scripted(usual=refuses_options)) as (server, engine):
        ask(engine, "hi", max_tokens=5)
    assert json.loads(server.bodies[0])["max_completion_tokens"] == 5
    hot = Scripted(usual=lambda _: (400, b"temperature must be 1"))
    with refused("server_refused", "temperature must be 1"), served(hot):
        pass


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_a_grammar_counts_as_enforced_only_where_the_answer_shows_it(kind):
    with served(Scripted(kind)) as (_, ignores_grammar):
        assert "quotes checked afterwards" in ignores_grammar.info.backend
    with served(Scripted(kind, follows_grammar)) as (server, engine):
        server.replies += [completion("It is no"), completion("It is so"), completion("It is ")]
        answers = [ask(engine, "hi", grammar=YES_OR_NO) for _ in range(3)]
    assert json.dumps(YES_OR_NO) in server.bodies[0]
    assert [answer.followed_grammar for answer in answers] == [True, False, False]


def test_a_runner_up_is_a_token_that_the_grammar_allowed():
    forced, end = {"It is ": -3.0, "Hello": -0.1}, {"<|end|>": -0.5, "!": -0.1}
    with served(Scripted("vllm", follows_grammar)) as (server, engine):
        for choice in ({"no": -1.0, "maybe": -0.5, "y": -3.0}, {"no": -1.0, "so": -5.0}):
            reply = completion([forced, choice, end])
            reply["choices"][0]["message"]["content"] = "It is no"
            server.replies.append(reply)
        seen, unseen = (ask(engine, "hi", grammar=YES_OR_NO).steps for _ in range(2))
    assert [(s.margin, s.least_margin) for s in seen] == [(None, None), (2, None), (None, None)]
    assert (seen[1].runner_up.text, seen[2].chosen.text, seen[2].end) == ("y", "", 8)
    assert (unseen[1].runner_up, unseen[1].least_margin, unseen[1].probability) == (None, 4, None)


@pytest.mark.parametrize(("kind", "word"), [("llamacpp", "cache_prompt"), ("vllm", "cache_salt")])
def test_after_forgetting_the_next_calls_go_around_the_cache(kind, word):
    with served(Scripted(kind)) as (server, engine):
        engine.forget()
        ask_together(engine, [request(engine, "hi")] * 2)
        ask(engine, "hi")
    assert [word in body for body in server.bodies] == [True, True, False]


def test_only_a_batch_is_in_flight_and_closing_fails_every_call():
    with served() as (server, engine), ThreadPoolExecutor(3) as callers:
        engine.resize(Capacity(threads=1, max_batch=2))
        server.usual = lambda _: "hang"
        calls = [callers.submit(ask, engine, "hi") for _ in range(3)]
        while len(server.bodies) < 2:
            time.sleep(0.01)
        time.sleep(0.1)
        engine.close()
    assert [call.exception().code for call in calls] == ["engine_closed"] * 3
    assert len(server.bodies) == 2
