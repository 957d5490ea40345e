"""The benchmark's measurements. Each gives rows of its table: what was measured, and the result."""

import contextlib
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.settings import Settings
from inference.engine import Engine, Message, Request
from inference.loading import open_engine
from inference.model.architecture import read_architecture
from inference.model.files import ModelFiles
from inference.openai.gbnf import to_gbnf
from inference.prefixes import common_prefix
from ops.benchmark import exact
from ops.benchmark.arithmetic import operations, peak_meter
from ops.benchmark.exact import EXTRACTOR, LOCALE, Call, Rates
from ops.benchmark.gguf_file import write_gguf
from ops.benchmark.peer import Peer, PeerSetting, Task, Turn, running_peer, slot_tokens
from ops.benchmark.processes import Finished, run_onrecord
from ops.benchmark.search import FIRST_SLOTS, best_setting
from ops.benchmark.stock import transformers_seconds

Rows = Iterator[tuple[str, str]]

PROMPT_TOKENS, DECODED_TOKENS, ROUNDS = 512, 64, 3
# Both must first compute the prompt, so one turn's noise would hide the difference between them.
REPLAY_ROUNDS = 7
ALONE = PeerSetting("F16", 1)


@dataclass(frozen=True)
class Bench:
    server: Path
    files: ModelFiles
    settings: Settings
    threads: int
    receipts: Sequence[Path]
    scratch: Path

    def peer(self, setting: PeerSetting, room: int) -> contextlib.AbstractContextManager[Peer]:
        gguf = self.gguf(setting.weight_format)
        return running_peer(self.server, gguf, setting, room, self.threads)

    def gguf(self, weight_format: str) -> Path:
        path = self.scratch / f"{weight_format}.gguf"
        return path if path.exists() else write_gguf(self.files, weight_format, path)

    def extract(self, home: str, paths: Sequence[Path]) -> Finished:
        arguments = "--extractor", EXTRACTOR, "--locale", LOCALE
        return run_onrecord(self.scratch / home, "extract", *paths, *arguments)


def measure(bench: Bench, setting: PeerSetting | None) -> Rows:
    with contextlib.closing(open_engine(bench.settings.engine_options)) as engine:
        yield "model", f"{engine.info.model.name}, {engine.info.backend}"
        yield "machine", f"{engine.info.hardware}, {bench.threads} threads"
        yield from _grammars(bench, engine)
        yield from _one_sequence(bench, engine)
    calls: list[Call] = []
    yield from _receipts(bench, setting, calls)
    yield from _start_up(bench)
    (typical,) = _typical(calls, 1)
    yield from _replay(bench, typical)
    seconds = transformers_seconds(bench.files.folder, [typical], bench.threads)
    yield "stock transformers, one receipt", _pace(1, seconds)


def _grammars(bench: Bench, engine: Engine) -> Rows:
    """A grammar that llama.cpp cannot take ends the run before anything is timed."""
    tasks = [_task(request) for request in exact.planned(engine, bench.receipts)]
    tasks = [task._replace(tokens=task.tokens[:1], max_tokens=1) for task in tasks]
    with bench.peer(ALONE, slot_tokens(tasks)) as peer:
        for task in tasks:
            peer.complete(task)
    yield "grammars translated, and accepted by llama.cpp", str(len(tasks))


def _one_sequence(bench: Bench, engine: Engine) -> Rows:
    notes = " ".join(path.read_text() for path in bench.receipts) * 4
    task = Message(role="user", content=f"{notes}\nWrite a long essay on the history of shops.")
    prompt = engine.render([task])[0].token_ids[-PROMPT_TOKENS:]
    essay = Task(prompt, DECODED_TOKENS)
    peak = peak_meter(bench.threads)
    ours, theirs, peaks = [], [], []
    for _ in range(ROUNDS):
        peaks.append(peak())
        ours.append(exact.rates(engine, prompt, DECODED_TOKENS))
        with bench.peer(ALONE, slot_tokens([essay])) as peer:
            timings = peer.complete(essay, ignore_eos=True)["timings"]
        theirs.append(Rates(timings["prompt_per_second"], timings["predicted_per_second"]))

    our, their = (Rates(*map(statistics.median, zip(*r, strict=True))) for r in (ours, theirs))
    for name, a, b in zip(("prefill", "decoding one sequence"), our, their, strict=True):
        yield name, f"{a:.1f} tokens/s; llama.cpp F16 {b:.1f}; **{a / b:.2f}x**"
    shape = read_architecture(bench.files.name, bench.files.config)
    reached = operations(shape, 0, len(prompt), 1) * our.prefill / len(prompt)
    limit = statistics.median(peaks)
    share = f"{reached / 1e9:.0f} of {limit / 1e9:.0f} GFLOP/s, **{reached / limit:.0%}**"
    yield "prefill against the fma peak", share


def _receipts(bench: Bench, setting: PeerSetting | None, calls: list[Call]) -> Rows:
    """The two engines take turns. Adds the calls that the receipts led to to `calls`."""
    count = len(bench.receipts)
    home = bench.settings.model_copy(
        update={"home": bench.scratch / "inside", "database_url": None}
    )
    ours, made = exact.extract_all(home, bench.receipts)
    calls += made
    tasks, prefix = [_task(call.request) for call in calls], _shared_prefix(calls)
    room = slot_tokens(tasks)
    prompts = statistics.mean(len(task.tokens) for task in tasks)
    answers = statistics.mean(len(call.answer.steps) for call in calls)
    sizes = f"{prompts:.0f} tokens in ({len(prefix)} shared), {answers:.0f} out"
    yield f"{count} receipts, on average", sizes
    yield "exact, in process, with the ledger", _pace(count, ours)
    yield "llama.cpp's context", f"{room} tokens a slot"

    def turn(setting: PeerSetting, tasks: Sequence[Task]) -> Turn:
        with bench.peer(setting, room) as peer:
            return peer.answer_all(prefix, tasks)

    if setting is None:
        # More slots get the same receipts again, all at once, so that no slot has seen them.
        sample = [_task(call.request) for call in _typical(calls, FIRST_SLOTS)]
        setting = yield from best_setting(
            lambda one: turn(one, sample * max(1, one.slots // FIRST_SLOTS)), len(tasks)
        )

    strict = turn(setting, tasks)
    same = sum(text == call.answer.text for text, call in zip(strict.texts, calls, strict=True))
    yield f"llama.cpp ({setting}), grammar", f"{_peer_pace(count, strict)}; {same} answers as ours"
    yield "ratio, in process", f"**{strict.seconds / ours:.2f}x**"

    whole = bench.extract("whole", bench.receipts)
    yield "exact, whole `extract` process", _pace(count, whole.seconds)
    # Unconstrained, the model can ramble, which would flatter us.
    free = turn(setting, [Task(call.request.token_ids, len(call.answer.steps)) for call in calls])
    yield f"llama.cpp ({setting}), no grammar", _peer_pace(count, free)
    yield "ratio, whole process", f"**{free.seconds / whole.seconds:.2f}x**"

    fewer = bench.receipts[: max(1, count // 3)]
    short = bench.extract("short", fewer)
    yield (
        f"peak memory, batch size {bench.settings.max_batch}",
        f"**{whole.peak_memory / 1e9:.2f} GB** for {count} receipts, "
        f"{short.peak_memory / 1e9:.2f} GB for {len(fewer)}; "
        f"llama.cpp {strict.peak_memory / 1e9:.2f} GB",
    )


def _start_up(bench: Bench) -> Rows:
    """A new receipt, in the ledger that holds the first third of them."""
    run = bench.extract("short", bench.receipts[-1:])
    explained = run_onrecord(bench.scratch / "short", "explain", run.items[0]["document_id"])
    calls = explained.items[0]["extractions"][-1]["calls"]
    answering = sum(call["conditions"]["running_ms"] for call in calls) / 1000
    yield (
        "start-up of a warm `extract`",
        f"**{run.seconds - answering:.2f} s** of {run.seconds:.2f} s",
    )


def _replay(bench: Bench, call: Call) -> Rows:
    with contextlib.closing(open_engine(bench.settings.engine_options)) as engine:
        exact.rates(engine, call.request.token_ids[:64], 2)  # Maps the weights.
        turns = [exact.generate_and_replay(engine, call.request) for _ in range(REPLAY_ROUNDS)]
    generating, replaying = map(statistics.median, zip(*turns, strict=True))
    yield "replaying one answer", f"**{replaying:.2f} s**; generating it {generating:.2f} s"


def _task(request: Request) -> Task:
    gbnf = to_gbnf(request.typed_grammar) if request.typed_grammar else ""
    return Task(request.token_ids, request.parameters.max_tokens, gbnf)


def _typical(calls: Sequence[Call], count: int) -> list[Call]:
    """Those whose prompts are of middling length."""
    by_length = sorted(calls, key=lambda call: len(call.request.token_ids))
    return by_length[max(0, len(calls) - count) // 2 :][:count]


def _shared_prefix(calls: Sequence[Call]) -> list[int]:
    first = calls[0].request.token_ids
    return first[: min(common_prefix(first, call.request.token_ids) for call in calls)]


def _peer_pace(count: int, turn: Turn) -> str:
    tokens = f"{turn.mean_tokens_in:.0f} tokens in past its cache, {turn.mean_tokens_out:.0f} out"
    return f"{_pace(count, turn.seconds)}; {tokens}"


def _pace(count: int, seconds: float) -> str:
    return f"{60 * count / seconds:.1f} documents/min ({seconds:.1f} s)"
