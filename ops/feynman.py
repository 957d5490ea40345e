"""Asks one question a thousand times under random mixed load, and counts the distinct answers.

python -m ops.feynman [--runs 1000] [--tokens 128] [--model NAME]

The load is harsher than that of `onrecord lab repeat`, which any engine must be able to take:
threads and batch sizes change, and requests are cancelled.
"""

import argparse
import asyncio
import contextlib
import random
import sys
import time

from rich.console import Console
from rich.progress import Progress

from inference.engine import Answer, Capacity, Engine, Parameters, Request
from inference.lab.load import make_request
from inference.loading import EngineOptions, open_engine
from inference.probe import WORDS

QUESTION = "Tell me about Richard Feynman"
BATCH_SIZES = (2, 5, 8, 16, 24, 32)


async def _ask_under_load(
    engine: Engine, question: Request, count: int, rng: random.Random
) -> list[Answer]:
    """Sends copies of the question at random times among other requests, some cancelled."""

    async def ask_later(delay: float) -> Answer:
        await asyncio.sleep(delay)
        return await engine.generate(question)

    async def send_other(delay: float, request: Request, timeout: float | None) -> None:
        await asyncio.sleep(delay)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(engine.generate(request), timeout)

    others = []
    for _ in range(1 + count // 3):
        text = "Continue: " + " ".join(rng.choices(WORDS, k=int(300 ** rng.random())))
        request = make_request(engine, text, Parameters(max_tokens=rng.randint(1, 48)))
        timeout = rng.random() if rng.random() < 0.2 else None
        others.append(send_other(rng.uniform(0, count / 4), request, timeout))
    ours = [ask_later(rng.uniform(0, count / 8)) for _ in range(count)]
    answers, _ = await asyncio.gather(asyncio.gather(*ours), asyncio.gather(*others))
    return answers


def repeat(engine: Engine, runs: int, tokens: int, seed: int) -> list[Answer]:
    rng, cores = random.Random(seed), engine.capacity.threads
    question = make_request(engine, QUESTION, Parameters(max_tokens=tokens))
    answers = [asyncio.run(engine.generate(question))]
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Asking", total=runs)
        while len(answers) < runs:
            threads = rng.choice([1, cores + 1, *[cores] * 6])
            engine.resize(Capacity(threads=threads, max_batch=(size := rng.choice(BATCH_SIZES))))
            if rng.random() < 0.5:
                engine.forget()
            count = min(runs - len(answers), rng.randint(size, 2 * size))
            answers += asyncio.run(_ask_under_load(engine, question, count, rng))
            bar.update(task, completed=len(answers))
    return answers


def main() -> int:
    parser = argparse.ArgumentParser("python -m ops.feynman", description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    start = time.perf_counter()
    with contextlib.closing(open_engine(EngineOptions(model=arguments.model))) as engine:
        answers = repeat(engine, arguments.runs, arguments.tokens, arguments.seed)
    completions = {tuple(answer.token_ids) for answer in answers}
    digests = {str(answer.logits_digest) for answer in answers}
    conditions = [answer.conditions for answer in answers]
    seconds = time.perf_counter() - start
    print(f"{len(answers)} runs of {len(answers[0].steps)} tokens in {seconds:.0f} s")
    print("batch sizes:", *sorted({size for one in conditions for size in one.batch_sizes}))
    print("threads:", *sorted({one.threads or 0 for one in conditions}))
    print("cached tokens:", *sorted({one.cached_tokens or 0 for one in conditions}))
    print(f"distinct completions: {len(completions)}")
    print(f"distinct logits digests: {len(digests)}", *sorted(digests)[:3])
    return int(len(completions) > 1 or len(digests) > 1)


if __name__ == "__main__":
    sys.exit(main())
