"""The in-process engine behind `exact` and `torch`. One thread of its own drives a runner."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Protocol

from inference.decoding.decoder import (
    DIGEST_SCHEME,
    Decoder,
    Logits,
    LogitsCollector,
    LogitsConsumer,
    Replayer,
)
from inference.decoding.grammar import Grammars, Matcher
from inference.decoding.speculation import AcceptanceStats, Drafter
from inference.engine import (
    Answer,
    Capacity,
    Comparison,
    EngineInfo,
    Message,
    Request,
    Segment,
)
from inference.errors import InferenceError, closed_error
from inference.host.cores import ENGINE_THREAD
from inference.model.chat import ChatTemplate
from inference.model.vocabulary import Vocabulary
from inference.runtime.call import Call, QueuedCall
from inference.runtime.checks import check_fit, check_parameters, check_tokens
from inference.runtime.fairness import FairQueue
from inference.runtime.watchdog import Watchdog
from onrecord.errors import Code

MAX_THREADS = 1024


class Runner(Protocol):
    """Computes the logits for queued calls. Only the engine's thread uses it."""

    waiting: FairQueue[Any]
    """The kinds of QueuedCall that its engine submits."""

    @property
    def is_idle(self) -> bool: ...

    @property
    def capacity(self) -> Capacity: ...

    def step(self) -> None:
        """Runs one pass."""

    def fail_running(self, error: InferenceError) -> None: ...

    def resize(self, capacity: Capacity) -> None: ...

    def forget(self) -> None: ...

    def close(self) -> None: ...


class LocalEngine:
    def __init__(
        self,
        info: EngineInfo,
        vocabulary: Vocabulary,
        chat: ChatTemplate,
        runner: Runner,
        capacity: Capacity,
        timeout: float,
    ) -> None:
        self.info = info
        self._vocabulary, self._chat = vocabulary, chat
        self._runner, self._watchdog = runner, Watchdog(timeout)
        self._grammars, self._acceptance = Grammars(vocabulary), AcceptanceStats()
        self._inbox = queue.SimpleQueue[Callable[[], None] | None]()
        self._closing, self._closed = threading.Lock(), False
        self._thread = threading.Thread(target=self._work, name=ENGINE_THREAD, daemon=True)
        self._thread.start()
        try:
            self.resize(capacity)
        except BaseException:
            self.close()
            raise

    def render(self, messages: Sequence[Message]) -> tuple[Segment, ...]:
        return self._chat.render(messages)

    def count_tokens(self, text: str) -> int:
        return len(self._vocabulary.encode(self._vocabulary.readable(text)))

    async def generate(self, request: Request) -> Answer:
        check_parameters(parameters := request.parameters)

        def open_decoder() -> Decoder:
            sources = request.draft, "".join(segment.text for segment in request.prompt)
            drafter = Drafter(self._vocabulary, self._acceptance, sources)
            return Decoder(self._vocabulary, self._matcher(request), drafter, parameters)

        answer: Answer = await self._run(request.token_ids, parameters.max_tokens, open_decoder)
        return answer

    async def replay(self, request: Request, answer: Answer) -> Comparison:
        if answer.digest_scheme != DIGEST_SCHEME:
            raise InferenceError(
                Code.BAD_REQUEST,
                f"the answer's digest scheme is {answer.digest_scheme!r}, not {DIGEST_SCHEME!r}. "
                "Replay it on the engine that gave it.",
            )
        self._check_tokens(answer.token_ids, "the answer")
        check_parameters(parameters := request.parameters)

        def open_replayer() -> Replayer:
            try:
                return Replayer(answer, parameters, self._matcher(request), grammar_failed=False)
            except InferenceError:  # The numerics can be compared all the same.
                return Replayer(answer, parameters, None, grammar_failed=True)

        result: Comparison = await self._run(request.token_ids, len(answer.steps), open_replayer)
        return result

    async def logits(self, tokens: list[int]) -> Logits:
        """Returns the logits after each token of a text."""
        self._check_tokens(tokens, "the text")
        rows: Logits = await self._run(tokens[:1], len(tokens), lambda: LogitsCollector(tokens))
        return rows

    def forget(self) -> None:
        self._inbox.put(self._runner.forget)

    @property
    def capacity(self) -> Capacity:
        return self._runner.capacity

    def resize(self, capacity: Capacity) -> None:
        if not (1 <= capacity.threads <= MAX_THREADS and capacity.max_batch >= 1):
            raise InferenceError(
                Code.BAD_OPTIONS,
                f"cannot run {capacity.threads} threads and batches of {capacity.max_batch}. "
                f"Use 1 to {MAX_THREADS} threads and a batch size of 1 or more.",
            )

        done = Future[None]()

        def apply() -> None:
            try:
                self._runner.resize(capacity)
            except Exception as error:
                done.set_exception(error)
            else:
                done.set_result(None)

        self._send(apply)
        done.result()

    @property
    def is_alive(self) -> bool:
        return not self._closed and self._thread.is_alive() and not self._watchdog.has_expired

    def close(self) -> None:
        with self._closing:
            self._closed = True
            self._inbox.put(None)
        if not self._watchdog.has_expired:
            self._thread.join()

    def _matcher(self, request: Request) -> Matcher | None:
        return None if request.grammar is None else self._grammars.compile(request.grammar)

    async def _run(
        self, prompt: list[int], max_tokens: int, consumer: Callable[[], LogitsConsumer]
    ) -> Any:
        return await self._submit(Call(prompt, max_tokens, consumer))

    async def _submit(self, call: QueuedCall) -> Any:
        check_fit(len(call.prompt), call.max_tokens, self.info.context_length)
        self._check_tokens(call.prompt, "the prompt")
        self._send(lambda: self._runner.waiting.append(call))
        return await self._watchdog.wait_for(call.future)

    def _check_tokens(self, tokens: list[int], name: str) -> None:
        check_tokens(tokens, name, len(self._vocabulary.token_bytes), self.info.model.name)

    def _send(self, command: Callable[[], None]) -> None:
        with self._closing:
            if self._closed:
                raise closed_error()
            self._inbox.put(command)

    def _work(self) -> None:
        runner = self._runner
        while self._run_commands():
            try:
                runner.step()
            except BaseException as cause:  # Even a panic in Rust may leave nobody waiting.
                error = InferenceError(Code.ENGINE_FAILED, f"a pass failed: {cause!r}")
                error.__cause__ = cause
                runner.fail_running(error)
            self._watchdog.note_progress()
        runner.fail_running(closed_error())
        for call in runner.waiting:
            call.resolve(closed_error())
        runner.close()

    def _run_commands(self) -> bool:
        """Runs the commands that have come in, and waits for work. False once the engine closes."""
        while self._runner.is_idle or not self._inbox.empty():
            if not (command := self._inbox.get()):
                return False
            command()
        return True
