import asyncio
import random

import numpy as np
import pytest

from inference.engine import Capacity
from inference.errors import InferenceError
from inference.hidden_states import StatesEngine
from tests.inference.engine_calls import ask_together, bits, request
from tests.inference.tiny import VOCABULARY_SIZE, tiny_model

TOKENS = random.Random(0).choices(range(3, VOCABULARY_SIZE), k=450)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    # A width that fills no whole panel.
    return tiny_model(tmp_path_factory.mktemp("deep"), num_hidden_layers=4, hidden_size=72)


def states(engine, tokens, layers):
    return asyncio.run(engine.hidden_states(tokens, layers))


def test_states_are_those_of_transformers(opened, folder):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        expected = model(torch.tensor([TOKENS]), output_hidden_states=True).hidden_states

    expected = np.concatenate([expected[1], expected[3]])
    exact, rounded = (states(opened(folder, numerics=n), TOKENS, [1, 3]).values for n in (1, 2))

    np.testing.assert_allclose(exact, expected, atol=2e-3)
    assert np.linalg.norm(rounded - expected) < 0.1 * np.linalg.norm(expected)


@pytest.mark.parametrize(("threads", "max_batch"), [(1, 1), (2, 16), (3, 4)])
def test_states_and_answers_do_not_depend_on_their_company(opened, folder, threads, max_batch):
    engine = opened(folder)
    asked = request(engine, "the total " * 30, max_tokens=20)
    calls = [(TOKENS[:n], (1, 3) if n % 2 else (2,)) for n in (5, 450, 33, 64, 1, 201, 7)]
    # The answer's own prompt: pages that lack the later layers must not be reused for it.
    calls.insert(0, (asked.token_ids, (1,)))
    alone = [states(engine, *call).digest for call in calls]
    answer = bits(*ask_together(opened(folder), [asked]))
    engine.resize(Capacity(threads=threads, max_batch=max_batch))

    async def together():
        reads = [engine.hidden_states(*call) for call in calls]
        return await asyncio.gather(reads[0], engine.generate(asked), *reads[1:])

    first, generated, *rest = asyncio.run(together())

    assert [one.digest for one in (first, *rest)] == alone
    assert bits(generated) == answer
    assert len(set(alone)) == len(calls)


def test_a_layer_is_the_same_whichever_others_are_taken(opened, folder):
    engine = opened(folder)
    several = states(engine, TOKENS, [1, 2, 3]).values
    assert several[2].tobytes() == states(engine, TOKENS, [3]).values.tobytes()
    assert several[:, :9].tobytes() == states(engine, TOKENS[:9], [1, 2, 3]).values.tobytes()


@pytest.mark.parametrize(
    ("tokens", "layers"),
    [([5], []), ([5], [0]), ([5], [4]), ([5], [2, 2]), ([], [1]), ([999], [1]), ([5] * 9000, [1])],
)
def test_a_bad_request_is_refused(opened, folder, tokens, layers):
    with pytest.raises(InferenceError) as refusal:
        states(opened(folder), tokens, layers)
    assert refusal.value.code in ("bad_request", "prompt_too_long")


def test_tokens_say_where_they_end(engine):
    assert isinstance(engine, StatesEngine)
    tokens = engine.tokenize("the 合<|im_end|>")
    assert tokens.ends[:5] == [3, 4, 5, 5, 5]
    assert tokens.ends[-1] == 15
    assert min(tokens.ids) > 2
