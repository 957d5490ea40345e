import asyncio
import itertools

import numpy as np
import pytest

from inference.engine import Capacity, Message
from inference.exact.transformer import Transformer
from inference.probe import Fixture, ProbeReport, probe, rerun


def split_sums(monkeypatch, parts):
    """Adds each logit up from `parts(transformer, spans)` shares, as split-K kernels do."""
    forward = Transformer.forward

    def forward_in_parts(self, chunks):
        logits = forward(self, chunks)
        if self.architecture.context_length < 200:  # The known-answer test is let through.
            return logits
        shares = np.arange(1, parts(self, chunks) + 1, dtype=np.float32)
        return sum(logits * share for share in shares / shares.sum())

    monkeypatch.setattr(Transformer, "forward", forward_in_parts)


def test_the_exact_engine_passes_under_conditions_that_really_varied(engine):
    report = probe(engine)
    conditions = {trial.setting.name: trial.conditions for trial in report.trials}

    assert (report.passed, report.difference) == (True, None)
    assert report.fingerprint == engine.info.fingerprint
    assert len({trial.logits_digest for trial in report.trials}) == 1
    assert conditions["alone"].cached_tokens == 0 < conditions["warm cache"].cached_tokens
    assert conditions["batch size 1"].batch_sizes == (1,)
    assert 2 in conditions["beside a long request"].batch_sizes
    assert max(conditions["batch size 16"].batch_sizes) > 8
    assert {one.threads for one in conditions.values()} == {1, 2, 3}
    assert engine.capacity == Capacity(threads=2, max_batch=8)
    assert ProbeReport.model_validate_json(report.model_dump_json()) == report


def test_a_large_batch_is_tried_if_one_is_configured(opened, tiny_folder, monkeypatch):
    split_sums(monkeypatch, lambda _, chunks: 3 if len(chunks) > 16 else 1)
    assert probe(opened(tiny_folder, max_batch=40)).difference.trial == "batch size 40"


def test_the_seed_settles_the_arrival_order(engine):
    first, again, other = ([t.setting for t in probe(engine, seed=s).trials] for s in (1, 1, 2))
    assert first == again != other


def test_it_can_be_called_under_an_event_loop(engine):
    async def inside():
        return probe(engine, quick=True)

    assert asyncio.run(inside()).passed


@pytest.mark.parametrize("quick", [True, False])
def test_it_fails_an_engine_whose_sums_depend_on_the_batch(opened, tiny_folder, monkeypatch, quick):
    engine = opened(tiny_folder, max_batch=1)
    with monkeypatch.context() as patch:
        split_sums(patch, lambda transformer, chunks: len(chunks))
        report = probe(engine, quick=quick)
        difference = report.difference
        fixture = Fixture.model_validate_json(difference.fixture.model_dump_json())
        assert not rerun(engine, fixture).passed

    assert not report.passed
    assert (difference.trial, difference.cause) == ("among short requests", "numerics")
    assert difference.position == 0
    assert fixture.question.max_tokens == 1
    assert len(fixture.setting.before + fixture.setting.after) == 1
    assert rerun(engine, fixture).passed


@pytest.mark.parametrize(
    ("parts", "trial"),
    [
        (lambda transformer, chunks: transformer.threads, "thread count 1"),
        (lambda transformer, chunks: 1 + (chunks[0].position > 0), "warm cache"),
        (lambda transformer, chunks: max(1, chunks[0].num_wanted), "all tokens in one pass"),
    ],
)
def test_it_fails_an_engine_that_depends_on_threads_cache_or_drafts(
    engine, monkeypatch, parts, trial
):
    split_sums(monkeypatch, parts)
    assert probe(engine, quick=True).difference.trial == trial


def test_it_blames_the_input_when_the_prompt_changes(engine, monkeypatch):
    render, clock = engine.render, itertools.count()

    def render_with_the_time(messages):
        return render([Message(role="system", content=f"{next(clock)}"), *messages[1:]])

    monkeypatch.setattr(engine, "render", render_with_the_time)
    difference = probe(engine, quick=True).difference
    assert (difference.cause, difference.position) == ("input", 8)


def test_it_blames_sampling_when_the_same_logits_give_another_token(engine, monkeypatch):
    generate = engine.generate

    async def generate_runner_up(request):
        answer = await generate(request)
        if answer.conditions.threads == 2:
            return answer
        *steps, last = answer.steps
        last = last.model_copy(update={"chosen": last.runner_up})
        return answer.model_copy(update={"steps": (*steps, last)})

    monkeypatch.setattr(engine, "generate", generate_runner_up)
    difference = probe(engine, quick=True).difference
    assert (difference.cause, difference.position) == ("sampling", 2)
