"""Helpers that build requests, call an engine and check its errors."""

import asyncio
import json
from contextlib import contextmanager

import pytest

from inference.engine import Message, Parameters, Request
from inference.errors import InferenceError
from inference.grammar import Grammar, to_lark

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENDLESS = "start: /[a-z ]+/ /\\x00{9999}/"
"""A grammar under which an answer runs to its limit."""


def request(engine, text, *, system=None, max_tokens=12, **fields):
    messages = [Message(role="system", content=system)] if system else []
    prompt = engine.render([*messages, Message(role="user", content=text)])
    if isinstance(grammar := fields.get("grammar"), Grammar):
        fields |= {"grammar": to_lark(grammar), "typed_grammar": grammar}
    return Request(prompt=prompt, parameters=Parameters(max_tokens=max_tokens), **fields)


def ask(engine, text, **options):
    return asyncio.run(engine.generate(request(engine, text, **options)))


def ask_together(engine, requests):
    async def together():
        return await asyncio.gather(*map(engine.generate, requests))

    return asyncio.run(together())


def bits(answer):
    """Everything in an answer that may not depend on its conditions."""
    return answer.model_dump(exclude={"conditions", "remote"})


def literal(text):
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def quoting(document):
    """A grammar for {"quote": ...} with a run of the document's words."""
    chunks = json.dumps({"substring_chunks": [f"{word} " for word in document.split()]})
    opening, closing = literal('{"quote": "'), literal('"}')
    return f"start: {opening} QUOTE {closing}\nQUOTE: WORDS & /.{{12,}}/\nWORDS: %regex {chunks}"


@contextmanager
def refused(code, match=None):
    with pytest.raises(InferenceError, match=match) as caught:
        yield
    assert caught.value.code == code
