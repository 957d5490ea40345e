"""Starts and queries llama-server. It caches prompts, so each measurement starts a new one."""

import json
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

from ops.benchmark.processes import peak_memory

START_SECONDS, REPLY_SECONDS = 120, 600
# Its defaults, a match of 12 tokens and a draft of 48, are too long for the quotes of a receipt.
MATCH_TOKENS, DRAFT_TOKENS = 3, 8

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class PeerSetting(NamedTuple):
    weight_format: str
    slots: int
    kv_unified: bool = False
    ngram: bool = False

    def __str__(self) -> str:
        words = [self.weight_format, f"{self.slots} slot{'s' * (self.slots > 1)}"]
        return ", ".join(words + ["unified cache"] * self.kv_unified + ["n-grams"] * self.ngram)

    @property
    def arguments(self) -> list[object]:
        # By default a unified cache drops an idle slot's tokens, the shared prefix among them.
        words: list[object] = ["--parallel", self.slots, "--no-cache-idle-slots"]
        words.append("--kv-unified" if self.kv_unified else "--no-kv-unified")
        if self.ngram:
            words += ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", MATCH_TOKENS]
            words += ["--spec-ngram-simple-size-m", DRAFT_TOKENS]
        return words


class PeerRequest(NamedTuple):
    tokens: Sequence[int]
    max_tokens: int
    gbnf: str = ""


class PeerRun(NamedTuple):
    prefix_seconds: float
    answer_seconds: float
    texts: list[str]
    mean_tokens_in: float
    """Prompt tokens that were computed, rather than found in the cache."""
    mean_tokens_out: float
    peak_memory: int

    @property
    def seconds(self) -> float:
        return self.prefix_seconds + self.answer_seconds


@dataclass(frozen=True)
class Peer:
    url: str
    slots: int
    process_id: int

    def complete(self, task: PeerRequest, **options: Any) -> dict[str, Any]:
        body = {"prompt": task.tokens, "n_predict": task.max_tokens, "grammar": task.gbnf}
        return self._post("/completion", **body, temperature=0, top_k=1, **options)

    def answer_all(self, prefix: Sequence[int], tasks: Sequence[PeerRequest]) -> PeerRun:
        start = time.perf_counter()
        self._share_prefix(prefix)
        shared = time.perf_counter()
        # Calls with one prompt go one after the other, so that the later finds it cached.
        groups = [list(same) for _, same in groupby(tasks, key=lambda task: task.tokens)]
        with ThreadPoolExecutor(self.slots) as clients:
            answered = clients.map(lambda group: list(map(self.complete, group)), groups)
            replies = list(chain.from_iterable(answered))
        return PeerRun(
            prefix_seconds=shared - start,
            answer_seconds=time.perf_counter() - shared,
            texts=[reply["content"] for reply in replies],
            mean_tokens_in=sum(reply["timings"]["prompt_n"] for reply in replies) / len(tasks),
            mean_tokens_out=sum(reply["tokens_predicted"] for reply in replies) / len(tasks),
            peak_memory=peak_memory(self.process_id),
        )

    def _share_prefix(self, prefix: Sequence[int]) -> None:
        """Copies the computed prefix to every slot, each of which would otherwise compute it."""
        self.complete(PeerRequest(prefix, 1), id_slot=0)
        if self.slots > 1:
            self._post("/slots/0?action=save", filename="prefix.bin")
        for slot in range(1, self.slots):
            self._post(f"/slots/{slot}?action=restore", filename="prefix.bin")

    def _post(self, path: str, **body: Any) -> dict[str, Any]:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, json.dumps(body).encode(), headers)
        try:
            with _DIRECT.open(request, timeout=REPLY_SECONDS) as response:
                return dict(json.load(response))
        except urllib.error.HTTPError as error:
            raise RuntimeError(f"llama-server refused {path}: {error.read().decode()}") from None


def slot_tokens(tasks: Sequence[PeerRequest]) -> int:
    """A slot's context size: the longest task and a draft, rounded up to the server's 256."""
    longest = max(len(task.tokens) + task.max_tokens for task in tasks)
    return ((longest + DRAFT_TOKENS) // 256 + 1) * 256


@contextmanager
def running_peer(
    server: Path, gguf: Path, setting: PeerSetting, tokens_per_slot: int, threads: int
) -> Iterator[Peer]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [server, "--host", "127.0.0.1", "--port", port, "--model", gguf, *setting.arguments]
    command += ["--ctx-size", setting.slots * tokens_per_slot, "--threads", threads]
    command += ["--slot-save-path", gguf.parent]
    log = gguf.with_suffix(".log")
    with (
        log.open("w") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as process,
    ):
        try:
            peer = Peer(f"http://127.0.0.1:{port}", setting.slots, process.pid)
            deadline = time.monotonic() + START_SECONDS
            while not _is_ready(peer):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{server} did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.05)
            yield peer
        finally:
            process.kill()


def _is_ready(peer: Peer) -> bool:
    try:
        with _DIRECT.open(f"{peer.url}/health", timeout=5):
            return True
    except OSError:
        return False
