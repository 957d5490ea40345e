"""The benchmark's measurements. Each yields table rows: a name and a result."""

import contextlib
import statistics
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from app.settings import Settings
from inference.engine import Engine, Message, Request
from inference.host.disk_cache import cache_folder
from inference.loading import open_engine
from inference.model.architecture import read_architecture
from inference.model.files import ModelFiles
from inference.openai.gbnf import to_gbnf
from inference.prefixes import common_prefix
from ops.benchmark import exact
from ops.benchmark.arithmetic import count_flops, peak_meter
from ops.benchmark.exact import EXTRACTOR, LOCALE, Call, Rates
from ops.benchmark.gguf_file import write_gguf
from ops.benchmark.peer import Peer, PeerRequest, PeerRun, PeerSetting, running_peer, slot_tokens
from ops.benchmark.processes import CommandResult, run_onrecord
from ops.benchmark.search import FIRST_SLOTS, best_setting
from ops.benchmark.stock import transformers_seconds

Rows = Iterator[tuple[str, str]]

PROMPT_TOKENS, DECODED_TOKENS, ROUNDS = 512, 64, 3
# Both must first compute the prompt, so one round's noise would hide the difference between them.
REPLAY_ROUNDS = 7
SINGLE_SLOT = PeerSetting("Q8_0", 1)
PARTS = ("sequence", "float32", "peer", "process", "replay", "stock")


@dataclass(frozen=True)
class Benchmark:
    server: Path
    files: ModelFiles
    settings: Settings
    threads: int
    receipts: Sequence[Path]
    scratch: Path

    def peer(
        self, setting: PeerSetting, context_size: int
    ) -> contextlib.AbstractContextManager[Peer]:
        gguf = self.gguf(setting.weight_format)
        return running_peer(self.server, gguf, setting, context_size, self.threads)

    def gguf(self, weight_format: str) -> Path:
        """Converted once, and kept for later runs."""
        path = cache_folder() / "gguf" / f"{self.files.identity.weights}-{weight_format}.gguf"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            write_gguf(self.files, weight_format, self.scratch / path.name).replace(path)
        return path

    def in_process(self, numerics: int) -> tuple[float, list[Call]]:
        changes = {"home": self.scratch / f"inside-{numerics}", "database_url": None}
        settings = self.settings.model_copy(update=changes | {"numerics": numerics})
        return exact.extract_all(settings, self.receipts)

    def extract(self, home: str, paths: Sequence[Path]) -> CommandResult:
        arguments = "--extractor", EXTRACTOR, "--locale", LOCALE
        return run_onrecord(self.scratch / home, "extract", *paths, *arguments)


def measure(bench: Benchmark, setting: PeerSetting | None, parts: Collection[str]) -> Rows:
    with contextlib.closing(open_engine(bench.settings.engine_options)) as engine:
        yield "model", f"{engine.info.model.name}, {engine.info.backend}"
        yield "machine", f"{engine.info.hardware}, {bench.threads} threads"
        if "peer" in parts:
            yield from _grammars(bench, engine)
        if "sequence" in parts:
            yield from _one_sequence(bench, engine)
    if set(parts) == {"sequence"}:
        return
    ours, calls = bench.in_process(2)
    yield from _receipts(bench, ours, calls)
    if "float32" in parts:
        seconds, earlier = bench.in_process(1)
        same = _num_same([call.answer.text for call in earlier], calls)
        yield "numerics 1", f"{_throughput(len(bench.receipts), seconds)}; {same} answers as ours"
        yield "ratio to numerics 1", f"**{seconds / ours:.2f}x**"
    if "peer" in parts:
        yield from _peer(bench, setting, ours, calls)
    if "process" in parts:
        yield from _whole_process(bench)
        yield from _start_up(bench)
    (typical,) = _typical(calls, 1)
    if "replay" in parts:
        yield from _replay(bench, typical)
    if "stock" in parts:
        seconds = transformers_seconds(bench.files.folder, [typical], bench.threads)
        yield "stock transformers, one receipt", _throughput(1, seconds)


def _grammars(bench: Benchmark, engine: Engine) -> Rows:
    """Checks that llama.cpp accepts every grammar, before anything is timed."""
    tasks = [_peer_request(request) for request in exact.plan_requests(engine, bench.receipts)]
    tasks = [task._replace(tokens=task.tokens[:1], max_tokens=1) for task in tasks]
    with bench.peer(SINGLE_SLOT, slot_tokens(tasks)) as peer:
        for task in tasks:
            peer.complete(task)
    yield "grammars translated, and accepted by llama.cpp", str(len(tasks))


def _one_sequence(bench: Benchmark, engine: Engine) -> Rows:
    notes = " ".join(path.read_text() for path in bench.receipts) * 4
    task = Message(role="user", content=f"{notes}\nWrite a long essay on the history of shops.")
    prompt = engine.render([task])[0].token_ids[-PROMPT_TOKENS:]
    essay = PeerRequest(prompt, DECODED_TOKENS)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(exact.rates(engine, prompt, DECODED_TOKENS))
        with bench.peer(SINGLE_SLOT, slot_tokens([essay])) as peer:
            timings = peer.complete(essay, ignore_eos=True)["timings"]
        theirs.append(Rates(timings["prompt_per_second"], timings["predicted_per_second"]))

    our, their = (Rates(*map(statistics.median, zip(*r, strict=True))) for r in (ours, theirs))
    for name, a, b in zip(("prefill", "decoding one sequence"), our, their, strict=True):
        yield name, f"{a:.1f} tokens/s; llama.cpp Q8_0 {b:.1f}; **{a / b:.2f}x**"
    shape = read_architecture(bench.files.name, bench.files.config)
    reached = count_flops(shape, 0, len(prompt), 1) * our.prefill / len(prompt)
    peak = peak_meter(bench.threads)
    limit = statistics.median(peak() for _ in range(ROUNDS))
    share = (
        f"{reached / 1e9:.0f} GOP/s against {limit / 1e9:.0f} GFLOP/s, **{reached / limit:.2f}x**"
    )
    yield "prefill against the peak of float32", share


def _receipts(bench: Benchmark, ours: float, calls: Sequence[Call]) -> Rows:
    prompts = statistics.mean(len(call.request.token_ids) for call in calls)
    answers = statistics.mean(len(call.answer.steps) for call in calls)
    sizes = f"{prompts:.0f} tokens in ({len(_shared_prefix(calls))} shared), {answers:.0f} out"
    yield f"{len(bench.receipts)} receipts, on average", sizes
    yield "exact, in process, with the ledger", _throughput(len(bench.receipts), ours)


def _peer(
    bench: Benchmark, setting: PeerSetting | None, ours: float, calls: Sequence[Call]
) -> Rows:
    calls = sorted(calls, key=lambda call: call.request.token_ids)
    count, tasks = len(bench.receipts), [_peer_request(call.request) for call in calls]
    context_size = slot_tokens(tasks)
    yield "llama.cpp's context", f"{context_size} tokens a slot"

    def run_peer(setting: PeerSetting, tasks: Sequence[PeerRequest]) -> PeerRun:
        with bench.peer(setting, context_size) as peer:
            return peer.answer_all(_shared_prefix(calls), tasks)

    if setting is None:
        # More slots get the same receipts again, all at once, so that no slot has seen them.
        sample = [_peer_request(call.request) for call in _typical(calls, FIRST_SLOTS)]
        setting = yield from best_setting(
            lambda one: run_peer(one, sample * max(1, one.slots // FIRST_SLOTS)), len(tasks)
        )

    run = run_peer(setting, tasks)
    notes = f"{_num_same(run.texts, calls)} answers as ours; {run.peak_memory / 1e9:.2f} GB"
    yield f"llama.cpp ({setting}), grammar", f"{_peer_throughput(count, run)}; {notes}"
    yield "ratio to llama.cpp, grammar", f"**{run.seconds / ours:.2f}x**"
    # Unconstrained, the model can ramble, which would flatter us.
    run = run_peer(setting, [PeerRequest(c.request.token_ids, len(c.answer.steps)) for c in calls])
    yield f"llama.cpp ({setting}), no grammar", _peer_throughput(count, run)
    yield "ratio to llama.cpp, no grammar", f"**{run.seconds / ours:.2f}x**"


def _whole_process(bench: Benchmark) -> Rows:
    count, whole = len(bench.receipts), bench.extract("whole", bench.receipts)
    yield "exact, whole `extract` process", _throughput(count, whole.seconds)
    fewer = bench.receipts[: max(1, count // 3)]
    short = bench.extract("short", fewer)
    yield (
        f"peak memory, batch size {bench.settings.max_batch}",
        f"**{whole.peak_memory / 1e9:.2f} GB** for {count} receipts, "
        f"{short.peak_memory / 1e9:.2f} GB for {len(fewer)}",
    )


def _start_up(bench: Benchmark) -> Rows:
    """Times the start-up of `extract`, for a new receipt in an existing ledger."""
    run = bench.extract("short", bench.receipts[-1:])
    explained = run_onrecord(bench.scratch / "short", "explain", run.items[0]["document_id"])
    calls = explained.items[0]["extractions"][-1]["calls"]
    answering = sum(call["conditions"]["running_ms"] for call in calls) / 1000
    yield (
        "start-up of a warm `extract`",
        f"**{run.seconds - answering:.2f} s** of {run.seconds:.2f} s",
    )


def _replay(bench: Benchmark, call: Call) -> Rows:
    with contextlib.closing(open_engine(bench.settings.engine_options)) as engine:
        exact.rates(engine, call.request.token_ids[:64], 2)  # Maps the weights.
        rounds = [exact.generate_and_replay(engine, call.request) for _ in range(REPLAY_ROUNDS)]
    generating, replaying = map(statistics.median, zip(*rounds, strict=True))
    yield "replaying one answer", f"**{replaying:.2f} s**; generating it {generating:.2f} s"


def _peer_request(request: Request) -> PeerRequest:
    gbnf = to_gbnf(request.typed_grammar) if request.typed_grammar else ""
    return PeerRequest(request.token_ids, request.parameters.max_tokens, gbnf)


def _num_same(texts: Sequence[str], calls: Sequence[Call]) -> int:
    return sum(text in {call.answer.text for call in calls} for text in texts)


def _typical(calls: Sequence[Call], count: int) -> list[Call]:
    """Returns the `count` calls whose prompts are nearest the median length."""
    by_length = sorted(calls, key=lambda call: len(call.request.token_ids))
    return by_length[max(0, len(calls) - count) // 2 :][:count]


def _shared_prefix(calls: Sequence[Call]) -> list[int]:
    first = calls[0].request.token_ids
    return first[: min(common_prefix(first, call.request.token_ids) for call in calls)]


def _peer_throughput(count: int, run: PeerRun) -> str:
    tokens = f"{run.mean_tokens_in:.0f} tokens in past its cache, {run.mean_tokens_out:.0f} out"
    return f"{_throughput(count, run.seconds)}; {tokens}"


def _throughput(count: int, seconds: float) -> str:
    return f"{60 * count / seconds:.1f} documents/min ({seconds:.1f} s)"
