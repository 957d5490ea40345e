"""Finds a server's context length, and notices an answer to a prompt that was cut to fit it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from inference.engine import Remote, Segment
from inference.errors import InferenceError
from inference.openai.call import TOO_LONG
from inference.openai.client import Client
from inference.openai.completion import Completion, Usage
from onrecord.errors import Code

ASSUMED_LENGTH = 8192
"""For a server that tells none, unless ONRECORD_ENGINE_CONTEXT does."""
TURN_TOKENS = 64
"""More than a chat template adds to a message."""


@dataclass(frozen=True)
class ContextWindow:
    client: Client
    model: str
    is_ollama: bool
    reported: int | None
    configured: int | None

    @property
    def length(self) -> int:
        return min(filter(None, (self.reported, self.configured)), default=ASSUMED_LENGTH)

    async def require_whole_prompt(self, prompt: Sequence[Segment], remote: Remote) -> None:
        """Refuses an answer whose record would list text that the model never saw."""
        completion = Completion.read(remote.exchanges[-1].response)
        if completion and completion.usage and (sign := await self._cut(prompt, completion.usage)):
            raise InferenceError(
                Code.PROMPT_TOO_LONG,
                f"the server at {self.client.host} cut the prompt short and answered all the same: "
                f"{sign}. Give it a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH), or set "
                "ONRECORD_ENGINE_CONTEXT lower so that prompts are made to fit.",
                remote,
            )

    async def _cut(self, prompt: Sequence[Segment], usage: Usage) -> str | None:
        if not (counted := usage.prompt_tokens):
            return None
        # A word is a token at least. Some servers leave cached tokens out of their count.
        words = sum(len(turn.text.split()) for turn in prompt)
        if counted + (usage.cached_tokens or 0) < words:
            return f"it counted {counted} tokens in {words} words"
        # Ollama may have been restarted with another context since the engine opened.
        loaded = await _ollama_length(self.client, self.model) if self.is_ollama else None
        if not (limit := loaded or self.reported or self.configured):
            return None
        # The last token of an answer is never read, so it needs no room.
        total = counted + max(usage.completion_tokens or 0, 2) - 1
        if total > limit:
            return f"the prompt and the answer overran its context of {limit} tokens"
        # A turn is dropped only if it does not fit, and has no more tokens than bytes.
        longest = max(len(turn.text.encode()) for turn in prompt) + TURN_TOKENS
        if self.is_ollama and counted + longest > limit and await self._ollama_refuses(prompt):
            return f"only {counted} of its tokens fitted the context of {limit}"
        return None

    async def _ollama_refuses(self, prompt: Sequence[Segment]) -> bool:
        """Only Ollama's own API can be told to refuse a long prompt instead of cutting it."""
        body = {
            "model": self.model,
            "messages": [{"role": turn.role, "content": turn.text} for turn in prompt],
            "truncate": False,
            "think": False,
            "stream": False,
            "options": {"num_predict": 1},
        }
        [reply] = await self.client.send("/../api/chat", json.dumps(body), tries=1)
        return bool(reply.problem and TOO_LONG.search(reply.response))


async def find_context_window(
    client: Client, listed: dict[str, Any], greeted: Remote, configured: int | None
) -> ContextWindow:
    """`listed` is the model's entry in the server's list. The greeting has made it load."""
    is_ollama = greeted.system_fingerprint == "fp_ollama"
    sizes = [listed.get(key) for key in ("max_model_len", "context_length", "context_window")]
    sizes.append(_lookup(listed, "meta", "n_ctx"))
    if is_ollama:
        sizes.insert(0, await _ollama_length(client, listed["id"]))
    elif listed.get("owned_by") == "llamacpp" and not _first_size(sizes):
        properties = await _get_json(client, "/../props")
        sizes.append(_lookup(properties, "default_generation_settings", "n_ctx"))
    return ContextWindow(client, listed["id"], is_ollama, _first_size(sizes), configured)


async def _ollama_length(client: Client, model: str) -> int | None:
    """The context that the model was loaded with, which is often far below its own."""
    loaded = _lookup(await _get_json(client, "/../api/ps"), "models")
    names = model.lower(), f"{model.lower()}:latest"
    return _first_size(
        [
            _lookup(one, "context_length")
            for one in (loaded if isinstance(loaded, list) else ())
            if str(_lookup(one, "name")).lower() in names
        ]
    )


async def _get_json(client: Client, path: str) -> object:
    [reply] = await client.send(path, tries=1)
    try:
        return json.loads(reply.response)
    except (ValueError, RecursionError):
        return None


def _lookup(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _first_size(values: Sequence[object]) -> int | None:
    return next((value for value in values if isinstance(value, int) and value > 0), None)
