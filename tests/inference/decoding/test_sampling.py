import asyncio
import hashlib
import itertools
import math

import numpy as np
import pytest

from inference.decoding.sampling import choose
from inference.engine import Parameters
from inference.numerics.oracle import exp
from tests.inference.engine_calls import ENDLESS, ask_together, bits, quoting, refused, request

SCORES = np.array([1.0, 3.0, -40.0, 2.5, 3.0], np.float32)


def warm(asked, temperature=1.0, seed=0):
    changes = {"temperature": temperature, "seed": seed}
    return asked.model_copy(update={"parameters": asked.parameters.model_copy(update=changes)})


def test_draws_follow_the_softmax_at_the_temperature():
    parameters = Parameters(temperature=0.7)
    drawn = np.bincount([choose(SCORES, parameters, step) for step in range(4000)])
    shares = np.exp(SCORES / 0.7)
    assert drawn / 4000 == pytest.approx(shares / shares.sum(), abs=0.02)
    assert drawn[2] == 0


def test_draws_are_those_of_the_specification():
    scores = np.frombuffer(hashlib.shake_256(b"scores").digest(300), np.int8).astype("f4") / 7
    for temperature, seed, step in itertools.product((0.05, 1.0, 30.0), (0, -5, 2**70), range(9)):
        x = np.array([(float(z) - float(scores.max())) / temperature for z in scores], "f4")
        with np.errstate(all="ignore"):
            weights = [math.floor(float(each) * 2**32) for each in exp(x)]
        u = int(hashlib.sha256(f"{seed} {step}".encode()).hexdigest()[:16], 16)
        sums = enumerate(itertools.accumulate(weights))
        expected = next(i for i, total in sums if total > u * sum(weights) // 2**64)
        assert choose(scores, Parameters(temperature=temperature, seed=seed), step) == expected


def test_the_least_temperature_leaves_only_ties_to_chance():
    assert {choose(SCORES, Parameters(temperature=5e-324), step) for step in range(40)} == {1, 4}


def test_a_draw_depends_on_the_seed_and_not_on_company_or_drafts(engine):
    text = "Larkspur Garden Supplies Ltd Weir Lane Ashcombe total 19.49"
    plain = request(engine, text, grammar=quoting(text), max_tokens=80)
    asked = [warm(plain, seed=seed) for seed in range(6)]
    alone = [ask_together(engine, [one])[0] for one in asked]
    drafted = [
        one.model_copy(update={"draft": a.text}) for one, a in zip(asked, alone, strict=True)
    ]

    assert list(map(bits, ask_together(engine, drafted))) == list(map(bits, alone))
    assert len({answer.text for answer in alone}) > 3
    assert min(step.margin or 0 for answer in alone for step in answer.steps) < 0


def test_a_replay_checks_the_draws(engine):
    asked = warm(request(engine, "hi", grammar=ENDLESS, max_tokens=20))
    [answer] = ask_together(engine, [asked])
    same, other = (asyncio.run(engine.replay(r, answer)) for r in (asked, warm(asked, seed=1)))
    assert (same.numerics_match, same.choices_match) == (True, True)
    assert (other.numerics_match, other.choices_match) == (True, False)


@pytest.mark.parametrize("temperature", [math.nan, math.inf])
def test_a_temperature_must_be_a_number(engine, temperature):
    with refused("bad_request", "temperature"):
        ask_together(engine, [warm(request(engine, "hi"), temperature)])
