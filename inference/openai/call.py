"""Makes one chat completion call. Its answer or error records every attempt."""

import json
import re

from inference.decoding import top_logprobs
from inference.engine import Answer, Conditions, Exchange, Remote, Request
from inference.errors import InferenceError
from inference.openai.client import TIMED_OUT, TRIES, Client, is_retryable
from inference.openai.completion import Completion, error_message
from inference.openai.text import redact_prompt
from onrecord.errors import Code

TOO_LONG = re.compile(r"context.(size|length|window)|maximum context|max_model_len", re.IGNORECASE)
FILTERED_ANSWER = re.compile(r"content.filter|refusal|safety|sensitive", re.IGNORECASE)
"""The finish reasons with which services withhold an answer."""
FILTERED_PROMPT = re.compile(
    r'"code":\s*"(content_filter|content_policy_violation|invalid_prompt)"'
)
MAX_ERROR_CHARACTERS = 100_000
"""Searching a longer one for the prompt would hold up every other call."""


async def ask(
    client: Client, request: Request, options: str, *, queued_ms: int = 0, tries: int = TRIES
) -> Answer:
    grammar = None if request.grammar is None else top_logprobs.compile_grammar(request.grammar)
    body = Remote(options=options, exchanges=()).body(request.prompt)
    exchanges = await client.send("/chat/completions", body, tries=tries)
    last = exchanges[-1]
    completion = None if last.problem else Completion.read(last.response)
    if completion is None and not last.problem:
        exchanges[-1] = last.model_copy(update={"problem": "its response is no chat completion"})
    refusal = _refusal(completion, request) if completion else None
    if refusal:
        exchanges[-1] = last.model_copy(update={"problem": "it withheld its answer"})
    remote = Remote(
        options=options,
        exchanges=tuple(_redacted(exchange, request) for exchange in exchanges),
        model=completion.model if completion else None,
        system_fingerprint=completion.system_fingerprint if completion else None,
    )
    if completion is None:
        error = failure(client, remote.exchanges[-1], len(exchanges))
        raise InferenceError(error.code, error.detail, remote)
    if refusal:
        raise InferenceError(Code.CONTENT_REFUSED, _describe_refusal(client, refusal), remote)
    if (reason := completion.choices[0].finish_reason) not in ("stop", "length", "eos"):
        detail = f"the server at {client.host} ended its answer with the reason {reason!r:.40}."
        raise InferenceError(Code.SERVER_REFUSED, detail, remote)

    # A server may ignore a grammar and say nothing, so the answer has to show that it did not.
    sent = "response_format" not in json.loads(options)
    written, reports = completion.text.encode(), completion.reports
    followed = grammar is None or (
        sent and top_logprobs.follows(grammar, written, whole=reason != "length")
    )
    steps = top_logprobs.build_steps(reports, grammar if followed else None)
    return Answer(
        text=completion.text,
        finish_reason="length" if reason == "length" else "stop",
        steps=tuple(steps) if completion.is_covered_by(reports) else (),
        logits_digest=top_logprobs.answer_digest(reports) if reports else None,
        digest_scheme=top_logprobs.DIGEST_SCHEME if reports else None,
        conditions=Conditions(
            batch_sizes=(),
            cached_tokens=completion.cached_tokens,
            threads=None,
            queued_ms=queued_ms,
            running_ms=last.running_ms,
        ),
        followed_grammar=followed,
        remote=remote,
    )


def failure(client: Client, last: Exchange, tries: int) -> InferenceError:
    message = error_message(last.response) if last.status != 200 else ""
    if last.status in (400, 403, 422) and FILTERED_PROMPT.search(last.response):
        return InferenceError(Code.CONTENT_REFUSED, _describe_refusal(client, message))
    detail = f"the server at {client.host} gave no answer: {last.problem}"
    detail += f" ({message})." if message else "."
    if is_retryable(last):
        advice = f"It was tried {tries} times. {_outage_advice(last)}"
        return InferenceError(Code.SERVER_UNAVAILABLE, f"{detail} {advice}")
    if last.status in (401, 403):
        return InferenceError(Code.SERVER_REFUSED, f"{detail} Check ONRECORD_ENGINE_KEY.")
    if last.status == 400 and TOO_LONG.search(last.response):
        advice = "Give it a longer context, or set ONRECORD_ENGINE_CONTEXT so that prompts fit."
        return InferenceError(Code.PROMPT_TOO_LONG, f"{detail} {advice}")
    if last.status in (400, 422):
        return InferenceError(Code.SERVER_REFUSED, detail)
    advice = "Check ONRECORD_MODEL and ONRECORD_ENGINE_URL, which mostly ends in /v1."
    if last.status and 300 <= last.status < 400:
        advice = "Redirects are not followed: give the final address in ONRECORD_ENGINE_URL."
    return InferenceError(Code.SERVER_REFUSED, f"{detail} {advice}")


def _refusal(completion: Completion, request: Request) -> str | None:
    """Why the model or its provider's filter withheld the answer, if one of them did."""
    [choice, *_] = completion.choices
    if said := choice.message.refusal:
        return error_message(redact_prompt(said[:MAX_ERROR_CHARACTERS], request.prompt))
    reason = choice.finish_reason or ""
    return f"{reason:.40}" if FILTERED_ANSWER.search(reason) else None


def _describe_refusal(client: Client, reason: str) -> str:
    return (
        f"the model at {client.host}, or its content filter, declined this document ({reason}). "
        "Asking again would not help. Change the provider's filter, or use another model."
    )


def _outage_advice(last: Exchange) -> str:
    if last.status == 429:
        return (
            "A rate limit or a quota refused it. Lower ONRECORD_MAX_BATCH, or have the limit "
            "raised. If one prompt is over it, lower the extractor's retrieval.whole_tokens."
        )
    if last.problem == TIMED_OUT:
        return "If it is only slow, raise ONRECORD_ENGINE_TIMEOUT or lower ONRECORD_MAX_BATCH."
    if last.status is not None:
        return "It is reached, but fails. See its log, or its provider's status page."
    return "Check that it runs at ONRECORD_ENGINE_URL."


def _redacted(exchange: Exchange, request: Request) -> Exchange:
    if not exchange.problem:
        return exchange
    response = redact_prompt(exchange.response[:MAX_ERROR_CHARACTERS], request.prompt)
    return exchange.model_copy(update={"response": response})
