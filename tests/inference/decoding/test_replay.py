import asyncio

import pytest

from tests.inference.engine_calls import ask_together, request
from tests.inference.tiny import tiny_model


def replay(engine, asked, answer):
    return asyncio.run(engine.replay(asked, answer))


@pytest.fixture
def stored(engine):
    asked = request(engine, "hi", grammar="start: /[a-f]{300}/", max_tokens=400)
    return asked, ask_together(engine, [asked])[0]


def test_a_stored_answer_replays_on_a_fresh_engine(opened, tiny_folder, stored):
    comparison = replay(opened(tiny_folder, threads=1), *stored)
    assert (comparison.numerics_match, comparison.choices_match) == (True, True)
    assert comparison.logits_digest == stored[1].logits_digest


def test_replay_locates_a_changed_token(engine, stored):
    asked, answer = stored
    steps = list(answer.steps)
    steps[5] = steps[5].model_copy(update={"chosen": steps[5].runner_up})
    comparison = replay(engine, asked, answer.model_copy(update={"steps": tuple(steps)}))
    assert (comparison.choices_match, comparison.choices_differ_at) == (False, 5)
    assert (comparison.numerics_match, comparison.numerics_differ_at) == (False, 6)


def test_replay_notices_other_weights(opened, tmp_path, stored):
    comparison = replay(opened(tiny_model(tmp_path, seed=1)), *stored)
    assert (comparison.numerics_match, comparison.numerics_differ_at) == (False, 0)


@pytest.mark.parametrize("grammar", ['start: "z"', "start: nowhere"])
def test_replay_tells_numerics_from_choices(engine, stored, grammar):
    asked, answer = stored
    comparison = replay(engine, asked.model_copy(update={"grammar": grammar}), answer)
    assert (comparison.numerics_match, comparison.choices_differ_at) == (True, 0)
