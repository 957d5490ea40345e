import contextlib
import itertools

import pytest

from inference.errors import InferenceError
from inference.lab.repeat import repeat
from inference.lab.stacks import compare
from inference.lab.temperature import PROMPTS, background_temperature
from inference.loading import EngineOptions, open_engine
from tests.inference.engine_calls import literal, refused
from tests.inference.tiny import tiny_model

TEXT = " ".join(PROMPTS) * 8


def opened(folder, **options):
    return contextlib.closing(open_engine(EngineOptions(model=str(folder), threads=1, **options)))


@pytest.fixture(scope="module")
def exact(tiny):
    with opened(tiny) as engine:
        yield engine


class AlteredEngine:
    """The real engine, given other requests than it was asked, or telling less of its answers."""

    def __init__(self, engine, request=lambda request: {}, answer=None):
        self._engine, self._request, self._answer = engine, request, answer

    def __getattr__(self, name):
        return getattr(self._engine, name)

    async def generate(self, request):
        answer = await self._engine.generate(request.model_copy(update=self._request(request)))
        return answer.model_copy(update=self._answer)


def every_third_differs():
    words = itertools.cycle(["it is red", "it is red", "it is tan"])

    def dictate(request):
        is_ours = "Continue" not in request.prompt[-1].text
        return {"grammar": f"start: {literal(next(words))}"} if is_ours else {}

    return dictate


def test_exact_repeats_itself_in_batches_that_really_varied(exact):
    found = repeat(exact, "hi", runs=30, tokens=12)
    assert (found.distinct_completions, found.distinct_traces, found.bound) == (1, 1, 0.1)
    assert (found.traces_differ_at, found.completions[0].runs) == (None, 30)
    assert len(found.batch_sizes) > 2
    assert found.cost.tokens > 30 * 12


def test_batched_torch_moves_the_logits_and_so_earns_no_bound(tiny):
    with opened(tiny, engine="torch-batched") as engine:
        found = repeat(engine, "hi", runs=12, tokens=4)
    assert found.distinct_traces > 1
    assert (found.traces_differ_at, found.bound) == (0, None)


def test_a_split_is_located_by_token_or_failing_that_by_character(exact):
    usual, other = repeat(
        AlteredEngine(exact, every_third_differs()), "hi", runs=9, tokens=20
    ).completions
    assert (usual.text, usual.runs, usual.split, other.runs) == ("it is red", 6, None, 3)
    assert (other.split.step, other.split.usual, other.split.instead) == (5, " ", " t")

    silent = AlteredEngine(exact, every_third_differs(), {"steps": (), "logits_digest": None})
    found = repeat(silent, "hi", runs=9, tokens=20)
    split = found.completions[1].split
    assert (split.step, split.offset, split.usual, split.instead) == (None, 6, "red", "tan")
    assert (found.distinct_traces, found.bound) == (None, None)


def test_an_error_of_the_engine_arrives_as_itself(exact):
    with pytest.raises(InferenceError, match="do not fit"):
        repeat(exact, "hi", runs=5, tokens=9000)


def test_the_other_requests_leave_room_in_the_context_for_their_prompts(exact):
    limits = []

    def note(request):
        if "Continue" in request.prompt[-1].text:
            limits.append(request.parameters.max_tokens)
        return {}

    narrow = AlteredEngine(exact, note, {})
    narrow.info = exact.info.model_copy(update={"context_length": 8})
    repeat(narrow, "hi", runs=12, tokens=7)
    assert max(limits) == 4


def test_a_stack_that_never_varies_has_the_temperature_zero(exact):
    found = background_temperature(exact, exact, PROMPTS[:3], runs=3, tokens=8)
    assert (found.temperature, found.agreement, found.grid) == (0, (1, 1, 1), ())


def test_a_hidden_temperature_is_found(exact):
    seeds = itertools.count(10_000)

    def warm(request):
        changes = {"temperature": 0.03, "seed": next(seeds)}
        return {"parameters": request.parameters.model_copy(update=changes)}

    grid = (0.003, 0.03, 0.3)
    found = background_temperature(AlteredEngine(exact, warm), exact, runs=6, tokens=10, grid=grid)
    assert found.temperature == 0.03


def flips(folder, reference, against, windows=8, tokens=64):
    options = EngineOptions(model=str(folder), threads=1, numerics=1)  # The one in float32.
    return compare(
        options, TEXT, reference=reference, against=against, windows=windows, tokens=tokens
    )


def test_bfloat16_flips_tokens_as_predicted_even_without_a_chat_template(tmp_path):
    found = flips(tiny_model(tmp_path, template=None), "float32", "bfloat16", windows=64)
    assert found.flips > 20
    assert found.predicted == pytest.approx(found.observed, rel=0.4)


@pytest.mark.parametrize("against", ["float32", "torch-batched"])
def test_engines_read_the_same_positions_and_differ_by_rounding_alone(tiny, against):
    found = flips(tiny, "exact", against, windows=3, tokens=16)
    assert (found.tokens, found.flips) == (48, 0)
    assert 0 < found.noise < 1e-5


def test_an_engine_refuses_the_model_before_the_reference_reads_anything(tmp_path):
    options, read = EngineOptions(model=str(tiny_model(tmp_path, template=None)), threads=1), []
    stacks = {"reference": "float32", "against": "exact"}
    with pytest.raises(InferenceError, match="chat template"):
        compare(options, TEXT, **stacks, windows=2, tokens=8, on_progress=lambda: read.append(1))
    assert not read


def test_what_cannot_be_compared_is_refused(tiny, monkeypatch):
    with refused("bad_options", "no engine that shows its logits"):
        flips(tiny, "exact", "openai")
    with refused("bad_options", "Ask for fewer"):
        flips(tiny, "exact", "exact", windows=1000)
    with refused("bad_options", "context of 8192"):
        flips(tiny, "exact", "exact", tokens=9000)
    monkeypatch.setattr("inference.loading.find_spec", lambda name: None)
    with refused("unknown_engine", "pip install"):
        flips(tiny, "float32", "bfloat16")
    assert flips(tiny, "exact", "exact").noise == 0
