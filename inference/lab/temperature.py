"""Background temperature, after Messina and Scotta (TMLR, 2026).

It is the temperature at which a deterministic reference varies as much as a stack does at 0.
"""

import asyncio
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from inference.engine import Answer, Engine, EngineInfo, Parameters, Value
from inference.lab.load import OnProgress, make_request, under_load

GRID = (0.003, 0.01, 0.02, 0.03, 0.05, 0.1, 0.3)
PROMPTS = (
    "Why is the sky blue?",
    "Describe a harbour town in winter.",
    "How does a bicycle stay upright?",
    "Give me three ideas for a rainy weekend.",
    "What caused the fall of the Roman Empire?",
    "Explain interest rates to a child.",
    "Write the opening of a story about a lighthouse.",
    "How do I make a good vegetable soup?",
    "What should I look for in a used car?",
    "Compare cats and dogs as pets.",
    "Write a short letter to ask for a refund.",
    "What happens when we sleep?",
    "Suggest a name for a bakery, and say why.",
    "How were the pyramids built?",
    "What makes a poem memorable?",
    "Plan a day in a city that you like.",
)


class Match(Value):
    temperature: float
    agreement: tuple[float, ...]
    distance: float
    """Kolmogorov-Smirnov, between these agreements and those of the stack."""


class BackgroundTemperature(Value):
    engine: EngineInfo
    runs: int
    agreement: tuple[float, ...]
    """For each prompt, the share of runs that gave its most common answer."""
    temperature: float
    """The mean of the grid's best matches."""
    reference: EngineInfo
    grid: tuple[Match, ...]
    """Empty if the stack never varied. Its temperature is then 0."""


def background_temperature(
    engine: Engine,
    reference: Engine,
    prompts: Sequence[str] = PROMPTS,
    *,
    runs: int,
    tokens: int,
    grid: Sequence[float] = GRID,
    seed: int = 0,
    on_progress: OnProgress = lambda: None,
) -> BackgroundTemperature:
    texts = [prompt for prompt in prompts for _ in range(runs)]
    greedy = [make_request(engine, text, Parameters(max_tokens=tokens)) for text in texts]
    measured = agreement(asyncio.run(under_load(engine, greedy, seed, on_progress)).answers, runs)

    async def sample(temperature: float) -> list[Answer]:
        async def one(index: int, text: str) -> Answer:
            # The same draws at every temperature, so that the grid differs in nothing else.
            own = seed * len(texts) + index
            parameters = Parameters(max_tokens=tokens, temperature=temperature, seed=own)
            answer = await reference.generate(make_request(reference, text, parameters))
            on_progress()
            return answer

        return await asyncio.gather(*map(one, range(len(texts)), texts))

    matches = []
    for temperature in grid if min(measured) < 1 else ():
        sampled = agreement(asyncio.run(sample(temperature)), runs)
        distance = ks_distance(measured, sampled)
        matches.append(Match(temperature=temperature, agreement=sampled, distance=distance))
    least = min((match.distance for match in matches), default=0)
    best = [match.temperature for match in matches if match.distance == least]
    return BackgroundTemperature(
        engine=engine.info,
        reference=reference.info,
        runs=runs,
        agreement=measured,
        temperature=fmean(best or [0]),
        grid=tuple(matches),
    )


def agreement(answers: Sequence[Answer], runs: int) -> tuple[float, ...]:
    """For each group of `runs` answers, the share that gave its most common text."""
    groups = (answers[start : start + runs] for start in range(0, len(answers), runs))
    return tuple(max(Counter(a.text for a in group).values()) / runs for group in groups)


def ks_distance(left: Sequence[float], right: Sequence[float]) -> float:
    """The Kolmogorov-Smirnov distance, computed in integers so that ties are exact."""
    left, right = sorted(left), sorted(right)
    gaps = (
        abs(bisect_right(left, value) * len(right) - bisect_right(right, value) * len(left))
        for value in {*left, *right}
    )
    return max(gaps) / (len(left) * len(right))
