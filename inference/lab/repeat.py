"""Asks one question many times under load, and says how the answers differed."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence

from inference.engine import Answer, Engine, EngineInfo, Parameters, Value
from inference.lab.load import OnProgress, make_request, under_load
from inference.lab.sums import Sums, sums
from inference.prefixes import common_prefix

SPLIT_CHARACTERS = 16
"""Characters shown of each side of a split, when a server reports no tokens."""


class Split(Value):
    """Where a completion diverges from the most common one."""

    step: int | None
    """None if the engine reports no tokens."""
    offset: int
    """How many characters the two share."""
    usual: str
    instead: str
    margin: float | None
    """By how much `usual` won in the most common completion."""


class Completion(Value):
    text: str
    runs: int
    split: Split | None


class Cost(Value):
    """The time for the whole load, prompts included, and the tokens that it generated."""

    tokens: int
    seconds: float
    cpu_seconds: float | None
    """None where a server does the work."""


class Repeat(Value):
    engine: EngineInfo
    runs: int
    distinct_completions: int
    distinct_traces: int | None
    """The number of distinct logits digests. None if the engine reports no logits."""
    traces_differ_at: int | None
    """The first step at which any two runs had other logits."""
    bound: float | None
    """If nothing differed: with 95% confidence, a run differs less often than this."""
    completions: tuple[Completion, ...]
    """The most common first."""
    batch_sizes: tuple[int, ...]
    cost: Cost
    sums: Sums


def repeat(
    engine: Engine,
    prompt: str,
    *,
    runs: int,
    tokens: int,
    seed: int = 0,
    on_progress: OnProgress = lambda: None,
) -> Repeat:
    request = make_request(engine, prompt, Parameters(max_tokens=tokens))
    start, cpu_start = time.perf_counter(), time.process_time()
    answers, generated = asyncio.run(under_load(engine, [request] * runs, seed, on_progress))
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start

    found = completions(answers)
    traces = {answer.logits_digest for answer in answers} - {None}
    same = len(found) == 1 and len(traces) <= 1
    # A server's work, or that of vLLM's own processes, is not on this process's clock.
    is_in_process = answers[0].conditions.threads is not None
    return Repeat(
        engine=engine.info,
        runs=runs,
        distinct_completions=len(found),
        distinct_traces=len(traces) or None,
        traces_differ_at=_traces_differ_at(answers),
        bound=min(1, 3 / runs) if same else None,
        completions=found,
        batch_sizes=tuple(sorted({size for a in answers for size in a.conditions.batch_sizes})),
        cost=Cost(
            tokens=generated,
            seconds=round(seconds, 3),
            cpu_seconds=round(cpu_seconds, 3) if is_in_process else None,
        ),
        sums=sums(),
    )


def completions(answers: Sequence[Answer]) -> tuple[Completion, ...]:
    first = {answer.text: answer for answer in reversed(answers)}
    counted = Counter(answer.text for answer in answers).most_common()
    usual = first[counted[0][0]]
    return tuple(
        Completion(text=text, runs=runs, split=_split(usual, first[text]) if rank else None)
        for rank, (text, runs) in enumerate(counted)
    )


def _split(usual: Answer, other: Answer) -> Split:
    offset = common_prefix(usual.text, other.text)
    for step, (ours, theirs) in enumerate(zip(usual.steps, other.steps, strict=False)):
        if ours.chosen != theirs.chosen:
            return Split(
                step=step,
                offset=offset,
                usual=ours.chosen.text,
                instead=theirs.chosen.text,
                margin=ours.margin,
            )
    shown = slice(offset, offset + SPLIT_CHARACTERS)
    return Split(
        step=None, offset=offset, usual=usual.text[shown], instead=other.text[shown], margin=None
    )


def _traces_differ_at(answers: Sequence[Answer]) -> int | None:
    for step, column in enumerate(zip(*(answer.steps for answer in answers), strict=False)):
        if len({each.logits_digest for each in column}) > 1:
            return step
    return None
