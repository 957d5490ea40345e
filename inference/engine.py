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

GRAMMAR_ENFORCED = "grammar enforced"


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
    """The answer's JSON schema, for a server that cannot enforce the grammar."""
    parameters: Parameters = Parameters()
    draft: str = ""
    """Text that the answer is likely to copy, for speculative decoding. Changes only speed."""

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
    """The chosen token's logit minus the runner-up's."""
    least_margin: float | None = None
    """A lower bound on the margin, set when the runner-up was not among the reported tokens."""
    probability: float | None
    """The chosen token's share of the softmax over the allowed tokens that were reported."""
    end: int
    """How many bytes of the answer's UTF-8 text have been written after this step."""
    mask_digest: str | None
    """None where the engine does not show its masks."""
    logits_digest: str
    """A short digest of this step's logits alone, which locates a difference on replay."""


class Conditions(Value):
    """The batching, caching and timing of a call. None of them may change the answer.

    Whatever an engine does not report is empty or None.
    """

    batch_sizes: tuple[int, ...]
    """The distinct numbers of sequences that shared a pass with this one."""
    cached_tokens: int | None
    threads: int | None
    queued_ms: int
    running_ms: int


class Exchange(Value):
    """One HTTP attempt at a server."""

    status: int | None
    """The HTTP status. None if no whole response came."""
    response: str
    """Verbatim, but for credentials, and for an error's excess length and echoes of the prompt."""
    problem: str | None
    """Why the attempt failed. None if it succeeded."""
    running_ms: int


class Remote(Value):
    """The HTTP request and responses of one call to a server."""

    options: str
    """The request body without its messages, which are stored with the documents that own them."""
    exchanges: tuple[Exchange, ...]
    model: str | None = None
    system_fingerprint: str | None = None
    """Both as the server returned them."""

    def body(self, prompt: Sequence[Segment]) -> str:
        """Rebuilds the request body, byte for byte."""
        messages = json.dumps([{"role": turn.role, "content": turn.text} for turn in prompt])
        return f'{self.options.removesuffix("}")}, "messages": {messages}}}'


class Answer(Value):
    text: str
    """The generated text. The end token has a step but is not part of it."""
    finish_reason: FinishReason
    steps: tuple[Step, ...]
    """Empty if a server reported no logprobs."""
    logits_digest: str | None
    """A hash of the logits, or of the reported logprobs. `digest_scheme` says which."""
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
        """The key by which a model is retired: the hash of its weights, or else its name."""
        return self.weights_sha256 or f"unknown:{self.name}"


class EngineInfo(Value):
    """An engine's description on record: everything that could affect its answers."""

    engine: str
    engine_version: str
    """Raised by hand when a change to the engine calls for a new probe."""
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
    """The guarantee that the engine claims. It holds only once a probe has passed."""

    @property
    def follows_grammars(self) -> bool:
        """False for a server that takes only a JSON schema, as its `backend` says."""
        return self.engine != "openai" or GRAMMAR_ENFORCED in self.backend

    @property
    def fingerprint(self) -> str:
        """The key under which this engine is registered and probed."""
        described = json.dumps(self.model_dump(mode="json"), sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()

    @property
    def stack(self) -> dict[str, object]:
        """What decides the logits of a given model: the scope of a guarantee short of `portable`.

        It leaves out the model's folder and end tokens, the libraries that compute no logit, and
        the engine's version, to which the first release appended a hash of its source files.
        """
        ignored = {"model", "end_token_ids", "engine_version", "decoder_version"}
        libraries = {"libraries": {"llguidance", "numpy", "tokenizers"}}
        return self.model_dump(exclude={**dict.fromkeys(ignored, True), **libraries})


class Comparison(Value):
    """The result of replaying a stored answer. Each `*_at` is a step of the answer."""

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
    """An inference engine. Safe to call from any thread and any event loop."""

    @property
    def info(self) -> EngineInfo: ...

    def render(self, messages: Sequence[Message]) -> tuple[Segment, ...]:
        """Applies the chat template: a segment per message, the last with the answer's opening."""

    def count_tokens(self, text: str) -> int:
        """Counts the tokens of a text. An estimate where a server does the tokenising."""

    async def generate(self, request: Request) -> Answer:
        """Raises InferenceError. Cancelling the call frees its place in the batch."""

    async def replay(self, request: Request, answer: Answer) -> Comparison: ...

    def forget(self) -> None:
        """Drops and zeroes every cached prefix before the next pass. It does not block.

        A running call's pages are zeroed when it ends. A server's cache cannot be cleared.
        """

    @property
    def capacity(self) -> Capacity: ...

    def resize(self, capacity: Capacity) -> None:
        """Sets threads and batch size from the next pass. A probe checks that no bit changes."""

    @property
    def is_alive(self) -> bool:
        """False once it is closed or has died, and only a restart would help. It never blocks."""

    def close(self) -> None:
        """Calls that are still waiting or running fail with the code `engine_closed`."""
