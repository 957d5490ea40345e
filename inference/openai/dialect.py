"""Builds the request body for each kind of server."""

import json
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from inference.decoding.top_logprobs import TOP_TOKENS
from inference.engine import GRAMMAR_ENFORCED, Request
from inference.errors import InferenceError
from inference.model.control_tokens import without_forced_tokens
from inference.openai.gbnf import to_gbnf
from onrecord.errors import Code

# A server takes whatever a request leaves unsaid from its own flags, or from the model's files.
SAMPLING: dict[str, dict[str, float]] = {
    "llamacpp": {"top_k": 0, "min_p": 0, "repeat_penalty": 1, "dry_multiplier": 0},
    "vllm": {"top_k": -1, "min_p": 0, "repetition_penalty": 1},
    "sglang": {"top_k": -1, "min_p": 0, "repetition_penalty": 1},
}
"""Neutral sampling parameters, keyed by the `owned_by` of a server's models."""

REASONING = re.compile(r"reasoning.effort|think", re.IGNORECASE)
WHOLE_NUMBER = re.compile(r"(?<![\w.-])\d{1,2}(?![\w-]|\.\d)")
USUAL_LOGPROB_CAP = 5
"""That of Azure and of OpenAI's newer models."""


@dataclass(frozen=True)
class Dialect:
    model: str
    kind: str | None
    """A key of SAMPLING. None for any other server, which is sent only what OpenAI defines."""
    grammars: bool = False
    top_logprobs: int = TOP_TOKENS
    """0 if the server gives no logprobs."""
    reasoning_switch: bool = True
    """Whether it accepts `reasoning_effort`. Many models refuse a temperature while they reason."""
    seed: bool = True
    limit: str = "max_tokens"

    def __str__(self) -> str:
        asked = GRAMMAR_ENFORCED if self.grammars else "JSON schema, quotes checked afterwards"
        told = f"top {self.top_logprobs} logprobs" if self.top_logprobs else "no logprobs"
        return f"{self.kind or 'chat API'}, {asked}, {told}"

    def options(self, request: Request, *, cold: bool = False) -> str:
        """Returns the request body without its messages. `cold` bypasses the server's cache."""
        parameters = request.parameters
        options: dict[str, Any] = {
            "model": self.model,
            self.limit: parameters.max_tokens,
            "temperature": parameters.temperature,
            "top_p": 1,
        }
        if self.kind:
            options |= {"frequency_penalty": 0, "presence_penalty": 0, **SAMPLING[self.kind]}
            options["chat_template_kwargs"] = {"enable_thinking": False}
        if cold and self.kind == "llamacpp":
            options["cache_prompt"] = False
        elif cold and self.kind:
            options["cache_salt"] = secrets.token_hex(16)
        if self.seed:
            options["seed"] = parameters.seed
        if self.reasoning_switch:
            options["reasoning_effort"] = "none"
        if self.top_logprobs:
            options |= {"logprobs": True, "top_logprobs": self.top_logprobs}
        return json.dumps(options | self._constraint(request))

    def without_refused_option(self, message: str) -> "Dialect":
        """Gives up the option that an error names, or else the next that might be its cause."""
        if "max_completion_tokens" in message and self.limit == "max_tokens":
            return replace(self, limit="max_completion_tokens")
        if REASONING.search(message) and self.reasoning_switch:
            return replace(self, reasoning_switch=False)
        if "logprobs" in message.lower() and self.top_logprobs:
            caps = [int(number) for number in WHOLE_NUMBER.findall(message)]
            caps = [cap for cap in caps if 1 < cap < self.top_logprobs] or [USUAL_LOGPROB_CAP]
            return replace(self, top_logprobs=max(caps) if max(caps) < self.top_logprobs else 0)
        if "seed" in message and self.seed:
            return replace(self, seed=False)
        if self.reasoning_switch:
            return replace(self, reasoning_switch=False)
        return replace(self, grammars=False)

    def _constraint(self, request: Request) -> dict[str, Any]:
        reason = "the server follows none"
        if request.grammar is not None and self.grammars:
            if self.kind == "vllm":
                return {"structured_outputs": {"grammar": without_forced_tokens(request.grammar)}}
            if self.kind == "sglang":
                return {"ebnf": without_forced_tokens(request.grammar)}
            reason = "llama.cpp's GBNF cannot say it"
            if request.typed_grammar is not None:
                with suppress(ValueError):
                    return {"grammar": to_gbnf(request.typed_grammar)}
        if request.json_schema is not None:
            schema = {"name": "answer", "strict": True, "schema": json.loads(request.json_schema)}
            return {"response_format": {"type": "json_schema", "json_schema": schema}}
        if request.grammar is not None:
            raise InferenceError(Code.BAD_GRAMMAR, f"the grammar cannot be followed: {reason}.")
        return {}
