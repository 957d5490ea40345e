"""Measures whether an engine's answer depends on anything but its request.

One question is asked alone, and then again under other conditions. The bits of the logits are
compared, because text often survives a difference that a nearer tie would have shown.
"""

import asyncio
import random
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple

from inference.engine import (
    Answer,
    Capacity,
    Comparison,
    Conditions,
    Engine,
    EngineInfo,
    Message,
    Parameters,
    Request,
    Value,
)
from inference.prefixes import common_prefix

Cause = Literal["input", "sampling", "numerics", "text"]

WORDS = "amber bridge cloud delta ember field glass harbour island lantern meadow river".split()  # noqa: SIM905
LONG_PROMPT_TOKENS = 600
"""Several chunks of prefill, so that the question's steps share passes with a prompt."""
LARGEST_BATCH = 256
MAX_SHRINK_QUESTIONS = 16
"""The most background questions to shrink. Shrinking n of them takes n squared requests."""
FULL_PROBE_ENGINES = ("openai", "vllm")
"""Engines that always get the full probe: llama.cpp can pass a quick one by luck."""


class Question(Value):
    text: str
    max_tokens: int


class Setting(Value):
    """The circumstances in which the question is asked."""

    name: str
    capacity: Capacity
    cache: Literal["cold", "warm"] = "cold"
    """`warm` keeps the cache that the previous trial left."""
    replay: bool = False
    """Runs the baseline's answer all at once, the way that drafts and replays are run."""
    before: tuple[Question, ...] = ()
    """The other questions, in the order in which they arrive."""
    after: tuple[Question, ...] = ()


class Fixture(Value):
    """A minimal case that reproduces a difference."""

    question: Question
    baseline: Setting
    setting: Setting


class Trial(Value):
    setting: Setting
    conditions: Conditions
    """What really happened: batch shapes, cached tokens and threads."""
    logits_digest: str | None
    matches: bool


class Difference(Value):
    trial: str
    position: int
    """The first token that differs: in the prompt if the cause is input, else in the answer."""
    cause: Cause
    fixture: Fixture


class ProbeReport(Value):
    passed: bool
    quick: bool
    seed: int
    fingerprint: str
    engine: EngineInfo
    trials: tuple[Trial, ...]
    """The first is the baseline."""
    difference: Difference | None


class _Outcome(NamedTuple):
    prompt: list[int]
    answer: Answer
    replayed: Comparison | None = None


def probe(engine: Engine, *, quick: bool = False, seed: int = 0) -> ProbeReport:
    """Probes an otherwise idle engine. Empties its cache, and restores its capacity."""
    quick = quick and engine.info.engine not in FULL_PROBE_ENGINES
    if quick:
        question = Question(text="Who was Feynman?", max_tokens=3)
    else:
        text = (
            "Tell me about Richard Feynman: where he grew up, what he did at Los Alamos, "
            "why he won the Nobel Prize, and how he taught physics to his students at Caltech."
        )
        question = Question(text=text, max_tokens=24)
    settings = list(_settings(engine, question, quick, random.Random(seed)))
    return _run_blocking(engine, _report(engine, question, settings, quick=quick, seed=seed))


def rerun(engine: Engine, fixture: Fixture) -> ProbeReport:
    settings = [fixture.baseline, fixture.setting]
    return _run_blocking(engine, _report(engine, fixture.question, settings, quick=True, seed=0))


def _settings(
    engine: Engine, question: Question, quick: bool, rng: random.Random
) -> Iterator[Setting]:
    threads, max_batch = engine.capacity.threads, max(engine.capacity.max_batch, 4)
    usual = Capacity(threads=threads, max_batch=max_batch)

    def other(words: int) -> Question:
        text = "Continue: " + " ".join(rng.choices(WORDS, k=words))
        return Question(text=text, max_tokens=question.max_tokens + rng.randrange(2))

    def under_load(name: str, capacity: Capacity, count: int) -> Setting:
        # Prompts of equal length would hide a fault that comes from padding.
        others = [other(words) for words in rng.sample(range(1, 2 * count), count)]
        place = rng.randrange(1, count)
        before, after = tuple(others[:place]), tuple(others[place:])
        return Setting(name=name, capacity=capacity, before=before, after=after)

    yield Setting(name="alone", capacity=usual)
    yield Setting(name="warm cache", capacity=usual, cache="warm")
    yield Setting(name="all tokens in one pass", capacity=usual, cache="warm", replay=True)
    yield under_load("among short requests", usual, 2 if quick else 5)
    for count in [1 if threads > 1 else 2] if quick else sorted({1, 2, threads + 1} - {threads}):
        capacity = Capacity(threads=count, max_batch=max_batch)
        yield Setting(name=f"thread count {count}", capacity=capacity)
    if quick:
        return

    tokens = min(LONG_PROMPT_TOKENS, engine.info.context_length // 2)
    long = other(tokens * len(WORDS) // engine.count_tokens(" ".join(WORDS)))
    yield Setting(name="beside a long request", capacity=usual, after=(long,))
    warm = under_load("warm cache among short requests", usual, 3)
    yield warm.model_copy(update={"cache": "warm"})
    # Kernels are chosen by the size of the batch, so the largest that will occur is tried too.
    largest = min(max_batch, LARGEST_BATCH, engine.info.context_length // 16)
    for size, count in [(1, 2), (2, 3), (16, 15)] + [(largest, largest - 1)] * (largest > 16):
        yield under_load(f"batch size {size}", Capacity(threads=threads, max_batch=size), count)


async def _report(
    engine: Engine, question: Question, settings: Sequence[Setting], *, quick: bool, seed: int
) -> ProbeReport:
    baseline = await _ask(engine, question, settings[0])
    if baseline.answer.conditions.threads is None:  # The threads are not ours to set.
        threads = settings[0].capacity.threads
        settings = [each for each in settings if each.capacity.threads == threads]
    outcomes = [baseline]
    for setting in settings[1:]:
        outcomes.append(await _ask(engine, question, setting, baseline.answer))
        # One difference settles it, and a server may be slow or charge for each request.
        if baseline.answer.remote and _compare(baseline, outcomes[-1]):
            break
    trials, difference = [], None
    for setting, outcome in zip(settings, outcomes, strict=False):
        found = _compare(baseline, outcome)
        trials.append(
            Trial(
                setting=setting,
                conditions=outcome.answer.conditions,
                logits_digest=(outcome.replayed or outcome.answer).logits_digest,
                matches=found is None,
            )
        )
        if found and not difference:
            fixture = Fixture(question=question, baseline=settings[0], setting=setting)
            position, cause = found
            needed = {"input": 1, "text": question.max_tokens}.get(cause, position + 1)
            fixture = await _shrink(engine, fixture, needed)
            difference = Difference(
                trial=setting.name, position=position, cause=cause, fixture=fixture
            )
    return ProbeReport(
        passed=difference is None,
        quick=quick,
        seed=seed,
        fingerprint=engine.info.fingerprint,
        engine=engine.info,
        trials=tuple(trials),
        difference=difference,
    )


async def _ask(
    engine: Engine, question: Question, setting: Setting, baseline: Answer | None = None
) -> _Outcome:
    engine.resize(setting.capacity)
    if setting.cache == "cold":
        engine.forget()
    system = Message(role="system", content="Be brief.")
    requests = [
        Request(
            prompt=engine.render([system, Message(role="user", content=asked.text)]),
            parameters=Parameters(max_tokens=asked.max_tokens),
        )
        for asked in (*setting.before, question, *setting.after)
    ]
    if setting.replay and baseline:
        own = requests[len(setting.before)]
        return _Outcome(own.token_ids, baseline, await engine.replay(own, baseline))
    answers = await asyncio.gather(*map(engine.generate, requests))
    return _Outcome(requests[len(setting.before)].token_ids, answers[len(setting.before)])


def _compare(expected: _Outcome, found: _Outcome) -> tuple[int, Cause] | None:
    if found.prompt != expected.prompt:
        return common_prefix(found.prompt, expected.prompt), "input"
    if found.replayed and found.replayed.numerics_match is False:
        return found.replayed.numerics_differ_at or 0, "numerics"
    if found.replayed and not found.replayed.choices_match:
        return found.replayed.choices_differ_at or 0, "sampling"
    steps = zip(expected.answer.steps, found.answer.steps, strict=False)
    for position, (first, second) in enumerate(steps):
        if first.logits_digest != second.logits_digest:
            return position, "numerics"
        if first.chosen != second.chosen:
            return position, "sampling"
    if expected.answer.token_ids != found.answer.token_ids:
        return common_prefix(expected.answer.token_ids, found.answer.token_ids), "sampling"
    if expected.answer.text != found.answer.text:
        return 0, "text"
    return None if expected.answer.logits_digest == found.answer.logits_digest else (0, "numerics")


async def _shrink(engine: Engine, fixture: Fixture, max_tokens: int) -> Fixture:
    """Shortens the answer and drops other questions, wherever the difference survives that."""

    async def if_it_differs(**changes: Value) -> Fixture:
        smaller = fixture.model_copy(update=changes)
        expected = await _ask(engine, smaller.question, smaller.baseline)
        found = await _ask(engine, smaller.question, smaller.setting, expected.answer)
        return smaller if _compare(expected, found) else fixture

    shorter = Question(text=fixture.question.text, max_tokens=max_tokens)
    fixture = await if_it_differs(question=shorter)
    if len(fixture.setting.before + fixture.setting.after) > MAX_SHRINK_QUESTIONS:
        return fixture
    for side in ("after", "before"):
        for index in reversed(range(len(getattr(fixture.setting, side)))):
            others = getattr(fixture.setting, side)
            fewer = fixture.setting.model_copy(update={side: others[:index] + others[index + 1 :]})
            fixture = await if_it_differs(setting=fewer)
    return fixture


def _run_blocking(engine: Engine, report: Coroutine[Any, Any, ProbeReport]) -> ProbeReport:
    capacity = engine.capacity
    try:
        with ThreadPoolExecutor(1) as thread:  # The caller's thread may be running an event loop.
            return thread.submit(asyncio.run, report).result()
    finally:
        engine.resize(capacity)
