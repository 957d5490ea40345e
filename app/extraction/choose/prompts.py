"""Lays out a prompt's turns: instructions, worked examples, the document, and last the question.

All that comes before the question is the same for each field, so an engine computes it once.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.spec.templates import render
from inference.engine import Message


class WorkedExample(NamedTuple):
    source: str
    """`extractor`, or a precedent's document id."""
    shown: str
    specs: Sequence[FieldSpec]
    answers: Mapping[str, object]


class Turn(NamedTuple):
    source: str
    message: Message


def group_fields(specs: Sequence[FieldSpec], *, singly: bool) -> list[tuple[FieldSpec, ...]]:
    """The fields of each question."""
    return [(spec,) for spec in specs] if singly else [tuple(specs)]


def build_turns(
    extractor: Extractor,
    asked: Sequence[FieldSpec],
    examples: Sequence[WorkedExample],
    shown: str,
    *,
    singly: bool,
) -> list[Turn]:
    # Where each field has its own question, the system turn must not vary with it.
    system = render(extractor.template.system, extractor, extractor.fields if singly else asked)
    turns = [Turn("extractor", Message(role="system", content=system))]
    for example in examples:
        messages = _worked(extractor, example, singly)
        turns += (Turn(example.source, message) for message in messages)
    return [*turns, Turn("document", _user_turn(extractor, asked, shown))]


def _worked(extractor: Extractor, example: WorkedExample, singly: bool) -> Iterator[Message]:
    """The example's text comes with its first question, and the others follow on their own."""
    for index, specs in enumerate(group_fields(example.specs, singly=singly)):
        yield _user_turn(extractor, specs, None if index else example.shown)
        answer = {spec.name: example.answers[spec.name] for spec in specs}
        yield Message(role="assistant", content=json.dumps(answer, ensure_ascii=False))


def _user_turn(extractor: Extractor, specs: Sequence[FieldSpec], shown: str | None) -> Message:
    # With the question in a turn of its own, a small model says null far too often.
    template = extractor.template
    parts = [] if shown is None else [render(template.document, extractor, specs, shown)]
    parts += [render(template.question, extractor, specs)] if template.question else []
    return Message(role="user", content="\n\n".join(parts))
