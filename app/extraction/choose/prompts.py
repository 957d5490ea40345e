"""Lays out a prompt's turns: instructions, worked examples, the document, and last the question.

All that comes before the question is the same for each field, so an engine computes it once.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.spec.templates import render
from inference.engine import Message

# Some chat templates refuse two turns of the user in a row.
ACKNOWLEDGEMENT = "OK."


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
    turns += (Turn("document", one) for one in _document(extractor, asked, shown, singly))
    if singly:
        turns.append(Turn("extractor", _question(extractor, asked)))
    return turns


def _worked(extractor: Extractor, example: WorkedExample, singly: bool) -> Iterator[Message]:
    yield from _document(extractor, example.specs, example.shown, singly)
    for specs in group_fields(example.specs, singly=singly):
        if singly:
            yield _question(extractor, specs)
        answer = {spec.name: example.answers[spec.name] for spec in specs}
        yield Message(role="assistant", content=json.dumps(answer, ensure_ascii=False))


def _document(
    extractor: Extractor, specs: Sequence[FieldSpec], shown: str, singly: bool
) -> Iterator[Message]:
    content = render(extractor.template.document, extractor, specs, shown)
    if extractor.template.question and not singly:
        content += "\n\n" + _question(extractor, specs).content
    yield Message(role="user", content=content)
    if singly:
        yield Message(role="assistant", content=ACKNOWLEDGEMENT)


def _question(extractor: Extractor, specs: Sequence[FieldSpec]) -> Message:
    return Message(role="user", content=render(extractor.template.question, extractor, specs))
