"""The engine that calls an OpenAI-compatible server."""

import json
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait

from inference.decoding.top_logprobs import compare
from inference.engine import Answer, Capacity, Comparison, EngineInfo, Message, Request, Segment
from inference.errors import InferenceError
from inference.model.control_tokens import escape_control_tokens
from inference.openai.call import ask
from inference.openai.client import Client
from inference.openai.context_window import ContextWindow
from inference.openai.dialect import Dialect
from inference.openai.text import estimate_tokens
from inference.runtime.checks import check_fit, check_parameters
from inference.runtime.event_loop import BackgroundLoop
from onrecord.errors import Code

# However often it is asked about the server, the engine asks the server at most this often.
PING_SECONDS = 2.0
PING_WAIT_SECONDS = 1.0


class OpenAIEngine:
    def __init__(
        self,
        info: EngineInfo,
        client: Client,
        dialect: Dialect,
        window: ContextWindow,
        background: BackgroundLoop,
    ) -> None:
        self.info = info
        self._client, self._dialect, self._background = client, dialect, background
        self._window = window
        self._cold = self._model_changed = False
        self._ping: Future[None] | None = None
        self._next_ping_at, self._is_reachable = 0.0, True

    def render(self, messages: Sequence[Message]) -> tuple[Segment, ...]:
        if not messages:
            raise InferenceError(Code.BAD_REQUEST, "a prompt needs at least one message.")
        return tuple(
            Segment(text=escape_control_tokens(message.content), token_ids=(), role=message.role)
            for message in messages
        )

    def count_tokens(self, text: str) -> int:
        return estimate_tokens(text)

    async def generate(self, request: Request) -> Answer:
        answer = await self._ask(request, self._dialect.options(request, cold=self._cold))
        self._cold = False
        return answer

    async def replay(self, request: Request, answer: Answer) -> Comparison:
        if answer.remote is None:
            raise InferenceError(
                Code.BAD_REQUEST, "no server gave this answer. Replay it on the engine that did."
            )
        # The model may go by another alias here.
        options = json.loads(answer.remote.options) | {"model": self._dialect.model}
        return compare(answer, await self._ask(request, json.dumps(options), replaying=True))

    def forget(self) -> None:
        """Makes the next calls bypass the server's cache, which cannot be cleared.

        Otherwise a server that was probed before would answer every trial from its cache.
        """
        self._cold = True

    @property
    def capacity(self) -> Capacity:
        return self._background.capacity

    def resize(self, capacity: Capacity) -> None:
        self._background.resize(capacity)

    @property
    def is_alive(self) -> bool:
        return self._background.is_alive and not self._model_changed

    def is_server_available(self) -> bool:
        """False if the server is away or hangs. Blocks for up to a second."""
        if self._ping is None or (self._ping.done() and time.monotonic() >= self._next_ping_at):
            self._next_ping_at = time.monotonic() + PING_SECONDS
            self._ping = self._background.submit(self._ping_server)
        # A ping that takes longer counts the next time.
        wait([self._ping], PING_WAIT_SECONDS)
        return self._is_reachable and not self._client.is_hung

    async def _ping_server(self) -> None:
        self._is_reachable = await self._client.is_reachable()

    def close(self) -> None:
        self._background.close(self._client.close)

    async def _ask(self, request: Request, options: str, *, replaying: bool = False) -> Answer:
        if not request.prompt or not all(turn.role for turn in request.prompt):
            raise InferenceError(Code.BAD_REQUEST, "the prompt was not rendered for a server.")
        check_parameters(request.parameters)
        # A turn is a token at least. On the prompt's real length the server has the last word.
        check_fit(len(request.prompt), request.parameters.max_tokens, self.info.context_length)

        async def call(queued_ms: int) -> Answer:
            answer = await ask(self._client, request, options, queued_ms=queued_ms)
            # The first release stored answers to prompts that were cut. They must still replay.
            if answer.remote and not replaying:
                await self._window.require_whole_prompt(request.prompt, answer.remote)
            return answer

        answer = await self._background.call(call)
        # It would go on record as another model's answer, and escape its own model's retirement.
        if answer.remote and answer.remote.model not in (None, self.info.model.name):
            self._model_changed = True
            raise InferenceError(
                Code.MODEL_CHANGED,
                f"the server at {self._client.host} answered as {answer.remote.model!r:.100}, and "
                f"no longer as {self.info.model.name!r}. Restart onrecord to put that on record.",
                answer.remote,
            )
        return answer
