"""The protocol that every engine follows, and the values that cross it.

Stored answers are read back as these types, so this module imports no numerical library.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field, InstanceOf

from inference.grammar import Grammar

Role = Literal["system", "user", "assistant"]
Guarantee = Literal["portable", "same-stack", "observed", "none"]
FinishReason = Literal["stop", "length"]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Message(Value):
    role: Role
    content: str


class Segment(Value):
    """One chat turn as the model receives it, control tokens included."""

    text: str
    token_ids: tuple[int, ...]
    """Empty where a server does the tokenising."""
    role: Role | None = None
    """Set where a server applies the chat template. The text is then the message alone."""


class Parameters(Value):
    """Every sampling parameter. The defaults are written out, so a record never relies on them."""

    max_tokens: int = 256
    temperature: float = 0.0
    seed: int = 0
    """Fixes the draws above temperature 0, which only the lab asks for."""


class Request(Value):
    prompt: tuple[Segment, ...]
    grammar: str | None = None
    """An llguidance grammar in Lark syntax."""
    typed_grammar: InstanceOf[Grammar] | None = Field(default=None, exclude=True)
    """The rules that `grammar` was printed from, for a server that takes another syntax.

    They are not stored: replay of a remote call sends the stored request body again.
    """
    json_schema: str | None = None
    """The answer's shape alone, for a server that cannot follow the grammar."""
    parameters: Parameters = Parameters()
    draft: str = ""
    """Text that the answer is likely to repeat, spelled as the answer would. Changes only speed."""

    @property
    def token_ids(self) -> list[int]:
        return [token for segment in self.prompt for token in segment.token_ids]


class Choice(Value):
    """A token that the grammar allowed at a step."""

    token_id: int | None
    """None where a server does the tokenising."""
    text: str
    """For display: part of a character shows as U+FFFD."""


class Step(Value):
    """How one token of an answer was chosen."""

    chosen: Choice
    runner_up: Choice | None
    """The best other allowed token; None if there was none, or the engine did not report it."""
    margin: float | None
    """The chosen token's logit less the runner-up's."""
    least_margin: float | None = None
    """In place of `margin`, where the runner-up was not among the tokens reported: a bound."""
    probability: float | None
    """The chosen token's share of the softmax over the allowed tokens that were reported."""
    end: int
    """How many bytes of the answer's UTF-8 text have been written after this step."""
    mask_digest: str | None
    """None where the engine does not show its masks."""
    logits_digest: str
    """A short digest of this step's logits alone, which locates a difference on replay."""


class Conditions(Value):
    """The circumstances of a call. None of them may change the answer.

    What an engine does not tell is empty or None.
    """

    batch_sizes: tuple[int, ...]
    """The distinct numbers of sequences that shared a pass with this one."""
    cached_tokens: int | None
    threads: int | None
    queued_ms: int
    running_ms: int


class Exchange(Value):
    """One try at a server."""

    status: int | None
    """The HTTP status. None if no whole response came."""
    response: str
    """Verbatim, but for credentials, and for an error's excess length and echoes of the prompt."""
    problem: str | None
    """Why it gave no answer."""
    running_ms: int


class Remote(Value):
    """What passed between an engine and its server in one call."""

    options: str
    """The body of the request without its messages, which are stored each with its owner."""
    exchanges: tuple[Exchange, ...]
    model: str | None = None
    system_fingerprint: str | None = None
    """Both as the server returned them."""

    def body(self, prompt: Sequence[Segment]) -> str:
        """The body of the request, to the byte."""
        messages = json.dumps([{"role": turn.role, "content": turn.text} for turn in prompt])
        return f'{self.options.removesuffix("}")}, "messages": {messages}}}'


class Answer(Value):
    text: str
    """Without the end token, which does have a step."""
    finish_reason: FinishReason
    steps: tuple[Step, ...]
    """Empty if a server told nothing of its tokens."""
    logits_digest: str | None
    """Of the logits, or of as much as the engine reports of them: the scheme says which."""
    digest_scheme: str | None
    conditions: Conditions
    followed_grammar: bool = True
    """False if the request's grammar was not in force."""
    remote: Remote | None = None

    @property
    def token_ids(self) -> list[int]:
        return [token for step in self.steps if (token := step.chosen.token_id) is not None]


class ModelIdentity(Value):
    name: str
    """The hub name or the folder that the model was loaded from, or the id that a server gave."""
    commit: str | None
    weights_sha256: str | None
    """None, as are the other hashes, for a model on a server."""
    config_sha256: str | None
    tokenizer_sha256: str | None
    chat_template_sha256: str | None

    @property
    def weights(self) -> str:
        """What a model is retired by: the hash of its weights, or failing that its name."""
        return self.weights_sha256 or f"unknown:{self.name}"


class EngineInfo(Value):
    """Everything about an engine that could bear on its answers."""

    engine: str
    engine_version: str
    numerics_version: int
    decoder_version: int
    model: ModelIdentity
    context_length: int
    """The most tokens, prompt and answer together, that one request may take."""
    end_token_ids: tuple[int, ...] = ()
    backend: str
    cache_mode: str
    libraries: dict[str, str]
    hardware: str
    guarantee: Guarantee
    """What the engine is built to give. It holds only once a probe has passed."""

    @property
    def fingerprint(self) -> str:
        described = json.dumps(self.model_dump(mode="json"), sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()


class Comparison(Value):
    """A stored answer against the same request run again. Each `*_at` is a step of the answer."""

    logits_digest: str | None
    numerics_match: bool | None
    """None if there are no logits to compare."""
    numerics_differ_at: int | None
    choices_match: bool
    """Whether each stored token won under its mask."""
    choices_differ_at: int | None


class Capacity(Value):
    threads: int
    max_batch: int
    """The most sequences that may share a pass."""


class Engine(Protocol):
    """Safe to call from any thread and any event loop."""

    @property
    def info(self) -> EngineInfo: ...

    def render(self, messages: Sequence[Message]) -> tuple[Segment, ...]:
        """One segment per message; the last also holds the opening of the model's turn."""

    def count_tokens(self, text: str) -> int:
        """An estimate, where a server does the tokenising."""

    async def generate(self, request: Request) -> Answer:
        """Raises InferenceError. Cancelling the call frees its place in the batch."""

    async def replay(self, request: Request, answer: Answer) -> Comparison: ...

    def forget(self) -> None:
        """Has every cached prefix dropped and zeroed before the next pass, without waiting for it.

        What a running call holds goes when that call ends. A server's cache is out of reach.
        """

    @property
    def capacity(self) -> Capacity: ...

    def resize(self, capacity: Capacity) -> None:
        """Takes effect from the next pass. Changes only speed, which is what a probe checks."""

    @property
    def is_alive(self) -> bool:
        """False once it is closed or has died, and only a restart would help. It never blocks."""

    def close(self) -> None:
        """Calls that are still waiting or running fail with the code `engine_closed`."""
