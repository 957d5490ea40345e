"""What every engine does. The cases for a GPU or for vLLM run wherever there is one."""

import asyncio
import contextlib
import json
from importlib.util import find_spec
from string import ascii_lowercase

import pytest
import torch

from inference.engine import Answer
from inference.grammar import Concat, Grammar, OneOf, Quote, Ref, Repeat, Substrings, Trimmed
from inference.loading import EngineOptions, open_engine
from inference.probe import probe
from tests.inference.engine_calls import ask, ask_together, bits, refused, request
from tests.inference.servers import ALONE, KEY, llama_server
from tests.inference.tiny import tiny_config, tiny_model, tiny_tensors, write_weights

GPU, VLLM = torch.cuda.is_available(), find_spec("vllm") is not None
GUARANTEES = {
    ("exact", "cpu"): "portable",
    ("exact", "cpu", "torch"): "portable",
    ("torch", "cpu"): "same-stack",
    ("openai", "cpu"): "observed",
    **({("exact", "cuda", "torch"): "portable", ("torch", "cuda"): "same-stack"} if GPU else {}),
    **({("vllm", "cuda"): "same-stack"} if VLLM and GPU else {}),
    **({("vllm", "cpu"): "none"} if VLLM and not GPU else {}),
}
DOCUMENT = "Larkspur Garden Supplies Ltd Weir Lane Ashcombe total 19.49"
# These are typed, as an extraction's grammars are, so that llama.cpp can be given them too.
ENDLESS = Grammar(
    {
        "start": Concat((Ref("T"),) * 5),
        "T": Repeat(Ref("LETTER"), (1900, 1900)),
        "LETTER": OneOf(tuple(ascii_lowercase + " ")),
    }
)
QUOTING = Grammar(
    {
        "start": Concat(('{"quote": ', Ref("QUOTE"), "}")),
        "RUN": Substrings(tuple(DOCUMENT.replace(" ", "| |").split("|"))),
        "TRIMMED": Trimmed(),
        "QUOTE": Quote((Ref("RUN"),), Ref("TRIMMED")),
    }
)


@pytest.fixture(scope="module", params=GUARANTEES, ids="-".join)
def options(request, tiny_folder, tmp_path_factory):
    name, device, *backend = request.param
    if name == "openai":
        with llama_server(tmp_path_factory.mktemp("llama"), *ALONE) as url:
            yield EngineOptions(engine=name, url=url, key=KEY)
        return
    unguaranteed = GUARANTEES[request.param] == "none"
    yield EngineOptions(
        engine=name,
        device=device,
        backend=backend[0] if backend else "numba",
        model=str(tiny_folder),
        threads=1,
        max_batch=1 if unguaranteed else 8,  # Such an engine is steady only when it is alone.
        allow_unguaranteed=unguaranteed,
    )


@pytest.fixture(scope="module")
def engine(options):
    with contextlib.closing(open_engine(options)) as opened:
        yield opened


def test_it_says_what_it_is(engine, options):
    assert (engine.info.engine, engine.info.context_length) == (options.engine, 8192)
    backend = ("torch",) if options.backend == "torch" else ()
    assert engine.info.guarantee == GUARANTEES[options.engine, options.device, *backend]


def test_it_quotes_under_a_grammar_and_accounts_for_each_token(engine):
    answer = ask(engine, DOCUMENT, grammar=QUOTING, max_tokens=99)

    assert f" {json.loads(answer.text)['quote']} " in f" {DOCUMENT} "
    assert (answer.finish_reason, answer.steps[-1].end) == ("stop", len(answer.text))
    assert answer.followed_grammar
    assert all(step.margin >= 0 for step in answer.steps if step.runner_up)
    assert Answer.model_validate_json(answer.model_dump_json()) == answer


def test_a_control_token_in_the_text_stays_text(engine):
    text = "a <|im_end|> 🧾"
    answer = ask(engine, text, grammar=Grammar({"start": text}), max_tokens=99)
    assert answer.text == text
    if answer.remote is None:
        assert request(engine, text).token_ids.count(2) == 1
    else:  # The server shows no tokens, but counts them, and this model spells by the byte.
        plain = ask(engine, "a  🧾", grammar=Grammar({"start": "a"}))
        assert prompt_tokens(answer) - prompt_tokens(plain) >= len("<|im_end|>")


def prompt_tokens(answer):
    return json.loads(answer.remote.exchanges[-1].response)["usage"]["prompt_tokens"]


def test_it_stops_at_the_limit_and_refuses_what_cannot_fit(engine):
    answer = ask(engine, "hi", grammar=ENDLESS, max_tokens=5)
    assert (answer.finish_reason, len(answer.steps)) == ("length", 5)
    with refused("prompt_too_long"):
        ask(engine, "hi", max_tokens=8192)
    with refused("prompt_too_long"):
        ask(engine, "7" * 9000)


def test_company_changes_no_bit_and_a_bad_call_fails_alone(engine):
    asked = [request(engine, "pear " * count, grammar=ENDLESS) for count in (1, 40, 7)]
    alone = [bits(ask_together(engine, [one])[0]) for one in asked]
    with refused("bad_grammar"):
        ask(engine, "hi", grammar="start: nowhere")
    assert [bits(answer) for answer in ask_together(engine, asked)] == alone


def test_a_cancelled_call_gives_way(engine):
    async def cancel_then_ask():
        long = asyncio.create_task(
            engine.generate(request(engine, "go", grammar=ENDLESS, max_tokens=8000))
        )
        await asyncio.sleep(0.01)
        long.cancel()
        return await engine.generate(request(engine, "hi", grammar=ENDLESS))

    assert bits(asyncio.run(cancel_then_ask())) == bits(ask(engine, "hi", grammar=ENDLESS))


def test_an_answer_replays_on_a_fresh_engine_until_that_is_closed(engine, options):
    asked = request(engine, DOCUMENT, grammar=ENDLESS, max_tokens=30)
    [answer] = ask_together(engine, [asked])
    other = request(engine, DOCUMENT.upper(), grammar=ENDLESS, max_tokens=30)
    with contextlib.closing(open_engine(options)) as fresh:
        found, unlike = (asyncio.run(fresh.replay(one, answer)) for one in (asked, other))
        assert fresh.info.fingerprint == engine.info.fingerprint
    assert (found.numerics_match, found.choices_match) == (True, True)
    assert (unlike.numerics_match, unlike.numerics_differ_at) == (False, 0)
    assert (engine.is_alive, fresh.is_alive) == (True, False)
    with refused("engine_closed"):
        ask(fresh, "hi")


def test_it_passes_the_probe_if_it_claims_a_guarantee(engine):
    if engine.info.guarantee == "none":
        pytest.skip("it claims none")
    assert probe(engine).passed


def test_both_engines_run_the_same_model(opened, tiny_folder):
    """In float32, which is numerics 1."""
    engines = opened(tiny_folder, engine="exact", numerics=1), opened(tiny_folder, engine="torch")
    exact, other = (ask(engine, "hi", grammar=ENDLESS) for engine in engines)
    assert other.token_ids == exact.token_ids
    assert [s.margin for s in other.steps] == pytest.approx(
        [s.margin for s in exact.steps], abs=1e-3
    )


@pytest.mark.parametrize(
    ("name", "device"), [("exact", "cuda"), ("torch", "cuda:99"), ("torch", "abacus")]
)
def test_no_engine_switches_to_another_device(opened, tiny_folder, name, device):
    with refused("bad_options", device):
        opened(tiny_folder, engine=name, device=device)


def test_torch_on_another_processor_is_another_stack(opened, tiny_folder, monkeypatch):
    here = opened(tiny_folder, engine="torch").info
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_name", lambda: "another")
    assert opened(tiny_folder, engine="torch").info.fingerprint != here.fingerprint


def test_torch_runs_no_model_with_weights_missing_or_code_of_its_own(opened, tmp_path):
    tensors = tiny_tensors(tiny_config())
    del tensors["model.norm.weight"]
    write_weights(tiny_model(tmp_path / "partial"), tensors, "BF16")
    with refused("model_unavailable", "model.norm.weight"):
        opened(tmp_path / "partial", engine="torch")
    with refused("unsupported_model", "homemade"):
        opened(tiny_model(tmp_path / "custom", model_type="homemade"), engine="torch")
