"""Connects to a server and detects its capabilities with trial requests."""

import json
import re
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from inference.decoding.top_logprobs import DECODER_VERSION
from inference.engine import (
    Answer,
    Capacity,
    EngineInfo,
    ModelIdentity,
    Parameters,
    Request,
    Segment,
)
from inference.errors import InferenceError
from inference.grammar import Grammar, to_lark
from inference.loading import DEFAULT_MODEL, FIRST_DEFAULT_MODEL, EngineOptions
from inference.openai.call import ask, failure
from inference.openai.client import Client, is_retryable
from inference.openai.completion import error_message
from inference.openai.context_window import ContextWindow, find_context_window
from inference.openai.dialect import SAMPLING, Dialect
from inference.openai.engine import OpenAIEngine
from inference.runtime.event_loop import BackgroundLoop
from onrecord.errors import Code

ENGINE_VERSION = "1.0"
TRIES = 3
"""Fewer attempts than a call gets, so that a wrong address is reported in seconds."""

GREETING = (Segment(text="Say hello in one word.", token_ids=(), role="user"),)
# No model would write this unless it were made to. Only llguidance knows substring_chunks.
GBNF_TRIAL = Grammar({"start": "7q"})
LARK_TRIAL = 'start: "7" Q\nQ: %regex {"substring_chunks": ["q"]}'


def open_openai(options: EngineOptions, capacity: Capacity) -> OpenAIEngine:
    if not options.url:
        detail = "the openai engine needs ONRECORD_ENGINE_URL, such as http://localhost:8080/v1."
        raise InferenceError(Code.BAD_OPTIONS, detail)
    client, background = Client(options.url, options.key, options.timeout), BackgroundLoop(capacity)
    try:
        info, dialect, window = background.submit(
            lambda: _describe_server(client, options)
        ).result()
    except BaseException:
        background.close(client.close)
        raise
    return OpenAIEngine(info, client, dialect, window, background)


async def _describe_server(
    client: Client, options: EngineOptions
) -> tuple[EngineInfo, Dialect, ContextWindow]:
    model, models = options.model, await _list_models(client)
    # A default that the server lacks gives way to the other default, or to the server's only model.
    defaults = DEFAULT_MODEL, FIRST_DEFAULT_MODEL
    served = next((name for name in (model, *defaults) if name in models), None)
    listed = _select_model(client, models, served if model in defaults else model)
    kind = str(listed.get("owned_by"))
    dialect = Dialect(listed["id"], kind if kind in SAMPLING else None)
    dialect, answer = await _negotiate(client, dialect)
    assert answer.remote
    fingerprint = answer.remote.system_fingerprint
    window = await find_context_window(client, listed, answer.remote, options.context)
    info = EngineInfo(
        engine="openai",
        engine_version=ENGINE_VERSION,
        numerics_version=0,
        decoder_version=DECODER_VERSION,
        model=ModelIdentity(
            name=answer.remote.model or dialect.model,
            commit=None,
            weights_sha256=None,
            config_sha256=None,
            tokenizer_sha256=None,
            chat_template_sha256=None,
        ),
        context_length=window.length,
        backend=str(dialect),
        cache_mode=await _cache_mode(client, dialect),
        libraries={"llguidance": version("llguidance")}
        | ({"system_fingerprint": fingerprint} if fingerprint else {}),
        hardware=f"the server at {client.host}",
        # Text mostly survives a change of the logits, so comparing it alone vouches for nothing.
        guarantee="observed" if dialect.top_logprobs else "none",
    )
    return info, dialect, window


async def _list_models(client: Client) -> dict[str, dict[str, Any]]:
    """Lists the server's models by id. Empty if it has no list, or shows none to this key."""
    *earlier, last = await client.send("/models", tries=TRIES)
    if is_retryable(last) or last.status == 401:
        raise failure(client, last, len(earlier) + 1)
    try:
        return {str(one["id"]): dict(one) for one in json.loads(last.response)["data"]}
    except (ValueError, TypeError, KeyError, RecursionError):
        return {}


def _select_model(
    client: Client, models: dict[str, dict[str, Any]], model: str | None
) -> dict[str, Any]:
    if model is None and len(models) == 1:
        [model] = models
    # llama.cpp would answer to any name. A hosted service may know aliases that it does not list.
    complete = any(str(one.get("owned_by")) in SAMPLING for one in models.values())
    if model is None or (complete and model not in models):
        some = ", ".join(sorted(models)[:10]) + ", ..." * (len(models) > 10)
        raise InferenceError(
            Code.MODEL_UNAVAILABLE,
            f"set ONRECORD_MODEL to a model of the server at {client.host}. "
            + (f"It lists {some}." if models else "It lists none: does its URL end in /v1?"),
        )
    return models.get(model, {}) | {"id": model}


async def _negotiate(client: Client, dialect: Dialect) -> tuple[Dialect, Answer]:
    """Sends a trial request, and drops each option that is refused, except the temperature."""
    typed = GBNF_TRIAL if dialect.kind == "llamacpp" else None
    grammar = to_lark(typed) if typed else LARK_TRIAL
    dialect = replace(dialect, grammars=dialect.kind is not None)
    while True:
        request = Request(
            prompt=GREETING,
            grammar=grammar if dialect.grammars else None,
            typed_grammar=typed,
            parameters=Parameters(max_tokens=16),
        )
        try:
            answer = await ask(client, request, dialect.options(request), tries=TRIES)
        except InferenceError as error:
            last = error.remote.exchanges[-1] if error.remote else None
            if not last or last.status not in (400, 403, 422):
                raise
            reduced = dialect.without_refused_option(error_message(last.response))
            if reduced == dialect:
                raise
            dialect = reduced
            continue
        grammars = dialect.grammars and answer.followed_grammar
        top_logprobs = dialect.top_logprobs if answer.logits_digest else 0
        return replace(dialect, grammars=grammars, top_logprobs=top_logprobs), answer


async def _cache_mode(client: Client, dialect: Dialect) -> str:
    """Describes the two flags that decide llama.cpp's invariance, so a change forces a probe."""
    if dialect.kind != "llamacpp":
        return "the server's own"
    [*_, properties] = await client.send("/../props", tries=TRIES)
    slots = re.search(r'"total_slots": ?(\d+)', properties.response)
    _, again = await _negotiate(client, dialect)
    shared = "shared prefixes" if again.conditions.cached_tokens else "nothing shared"
    return f"the server's own, slots: {slots[1] if slots else 'unknown'}, {shared}"
