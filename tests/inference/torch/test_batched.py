import asyncio
import contextlib

import pytest

from inference.errors import InferenceError
from inference.loading import EngineOptions, open_engine
from inference.probe import probe
from tests.inference.engine_calls import ENDLESS, ask_together, request


@pytest.fixture(scope="module")
def engines(tiny_folder):
    def open_(batched):
        name = "torch-batched" if batched else "torch"
        options = EngineOptions(engine=name, model=str(tiny_folder), threads=1)
        return contextlib.closing(open_engine(options))

    # Long enough for a batch to gather on a busy machine.
    with pytest.MonkeyPatch.context() as patch, open_(False) as single, open_(True) as batched:
        patch.setattr("inference.torch.batched.GATHER_SECONDS", 0.1)
        yield single, batched


def test_the_probe_passes_torch_and_catches_it_batched(engines):
    single, batched = (probe(engine, quick=True) for engine in engines)
    assert (single.passed, single.engine.guarantee) == (True, "same-stack")
    assert (batched.passed, batched.engine.guarantee) == (False, "none")
    assert batched.difference.trial == "among short requests"
    assert batched.difference.cause == "numerics"


def test_padding_changes_only_the_rounding_and_a_bad_call_fails_alone(engines):
    single, batched = engines
    asked = [
        request(single, "pear " * count, grammar=ENDLESS, max_tokens=max_tokens)
        for count, max_tokens in ((1, 9), (40, 2), (7, 14))
    ]

    async def together():
        calls = map(batched.generate, [*asked, request(single, "hi", grammar="start: nowhere")])
        return await asyncio.gather(*calls, return_exceptions=True)

    *answers, error = asyncio.run(together())
    assert isinstance(error, InferenceError)
    assert max(answer.conditions.batch_sizes[0] for answer in answers) > 1
    for found, alone in zip(answers, ask_together(single, asked), strict=True):
        assert found.token_ids == alone.token_ids
        assert [s.margin for s in found.steps] == pytest.approx(
            [s.margin for s in alone.steps], abs=1e-4
        )
