"""Builds extractors, readings and scripted answers, for tests that need no model."""

import json

from app.extraction.choose.context import Context, Passage
from app.extraction.conclude.parsing import parse
from app.extraction.definition import parse_extractor
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from inference.engine import Answer, Choice, Conditions, Step

ROWS = "{type: list, fields: {name: text, amount: money}}"


def extractor(more="", **fields):
    lines = "".join(f"  {name}: {spec}\n" for name, spec in fields.items())
    return parse_extractor(f"name: test\nfields:\n{lines}{more}".encode(), "test.yaml")


def reading(text, **more):
    return Reading(text=text, media_type="text/plain", reader="test", **more)


def find_values(kind, text, locale=None):
    """The quote and the values of every candidate."""
    document = TypedText(text, locale)
    return [(one.span.of(text), *one.values) for one in document.candidates(kind, document.whole)]


def answer(written, finish_reason="stop"):
    """From a JSON value, raw text, or tokens: each a string or (chosen, runner-up, margin)."""
    if isinstance(written, dict):
        written = json.dumps(written, ensure_ascii=False)
    text, steps = "", []
    for token in [written] if isinstance(written, str) else written:
        chosen, rival, margin = (token, None, None) if isinstance(token, str) else token
        text += chosen
        step = Step(
            chosen=Choice(token_id=0, text=chosen),
            runner_up=rival and Choice(token_id=1, text=rival),
            margin=margin,
            probability=1,
            end=len(text.encode()),
            mask_digest="",
            logits_digest="",
        )
        steps.append(step)
    conditions = Conditions(batch_sizes=(1,), cached_tokens=0, threads=1, queued_ms=0, running_ms=0)
    return Answer(
        text=text,
        finish_reason=finish_reason,
        steps=steps,
        logits_digest="",
        digest_scheme="",
        conditions=conditions,
    )


def conclude(spec, text, written, *, locale=None, finish_reason="stop", **more):
    """The findings of one call that saw the whole text."""
    passages = (Passage(start=0, end=len(text)),)
    context = Context(fields=spec.field_names, method="whole", passages=passages, offered="all")
    outputs = [(context, answer(written, finish_reason))]
    return parse(spec, reading(text, **more), locale=locale, outputs=outputs)


def reason_codes(findings):
    return [(reason.code, reason.field) for reason in findings.reasons]
