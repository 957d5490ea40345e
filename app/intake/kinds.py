"""Asks the model what a document is, and matches its answer to the extractors' descriptions.

A small model that must pick from a list never picks "other", and one that is shown an example of
each kind repeats the last. So it is told the kinds, and then answers in its own words.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from app.extraction.choose.context import Context, Passage
from app.extraction.choose.planning import PlannedCall
from app.extraction.spec.extractor import Extractor
from app.intake.vocabulary import TITLE_CHARACTERS, stems
from inference.engine import Answer, Engine, Message, Parameters, Request
from inference.grammar import Concat, FreeText, Grammar, to_lark

OPENING_TOKENS = 128
"""How much of a document is read. Its title and its first lines say what it is."""
MAX_NAME_LENGTH = 60
MAX_ANSWER_TOKENS = 40
PROMPT_OWNER = "kinds"
"""Owns the turns that list the kinds, which are stored once for all prompts."""

_SYSTEM = (
    "Name the kind of each document in a few English words. Common kinds: {}. "
    "It may be of another kind."
)
# Kinds that nobody asked for show that an answer need not be one of the extractors'.
_OTHERS = (
    ("Hi Sam,\nThe files are attached. Call me if anything is missing.\nBest, Ana", "letter"),
    ("Zitronenkuchen\n200 g Mehl\n3 Eier\n40 Minuten backen.", "recipe"),
)
_GRAMMAR = Grammar({"start": Concat(('{"kind": ', FreeText(MAX_NAME_LENGTH), "}"))})
_SCHEMA = {
    "type": "object",
    "properties": {"kind": {"type": "string"}},
    "required": ["kind"],
    "additionalProperties": False,
}


class Kind(NamedTuple):
    extractor: str
    phrase: str
    """What the model is told to call it: `till receipt`."""
    titles: tuple[set[str], ...]
    """The words with which its examples open. A till receipt may call itself a tax invoice."""

    @classmethod
    def of(cls, extractor: Extractor) -> "Kind":
        description = " ".join(extractor.description.split())
        clause = re.split(r"[,:;(]|\.(?:\s|$)", description)[0]
        phrase = re.sub(r"^(?:an?|the) ", "", clause, flags=re.IGNORECASE).strip()
        phrase = (phrase or _spaced(extractor.name))[:MAX_NAME_LENGTH]
        titles = (stems(example.text[:TITLE_CHARACTERS]) for example in extractor.examples)
        return cls(extractor.name, phrase, tuple(titles))

    def fits(self, name: str) -> bool:
        """A shared noun is not enough: a lease agreement is no confidentiality agreement."""
        said = stems(name)
        names = [stems(each) for each in (self.extractor, *self.phrase.split(" or "))]
        own = set().union(*names)
        is_within = bool(said) and any(said <= words for words in (own, *self.titles))
        return is_within or any(each and each <= said for each in names) or len(said & own) > 1


class Name(NamedTuple):
    """What the model called a document."""

    text: str
    probability: float = 1.0


def opening_of(text: str, count_tokens: Callable[[str], int]) -> tuple[str, int]:
    """The start of a text with its spacing made plain, and the offset at which that ends."""
    end = min(len(text), 8 * OPENING_TOKENS)
    while (count := count_tokens(shown := _plain(text[:end]))) > OPENING_TOKENS:
        end = end * OPENING_TOKENS // count
    return shown, end


def plan_naming(kinds: Sequence[Kind], text: str, engine: Engine) -> PlannedCall:
    opening, end = opening_of(text, engine.count_tokens)
    system = _SYSTEM.format("; ".join(kind.phrase for kind in kinds))
    messages = [Message(role="system", content=system)]
    for shown, name in _OTHERS:
        answer = json.dumps({"kind": name}, ensure_ascii=False)
        messages += [_question(shown), Message(role="assistant", content=answer)]
    request = Request(
        prompt=engine.render([*messages, _question(opening)]),
        grammar=to_lark(_GRAMMAR),
        typed_grammar=_GRAMMAR,
        json_schema=json.dumps(_SCHEMA),
        parameters=Parameters(max_tokens=MAX_ANSWER_TOKENS),
    )
    sources = (*[PROMPT_OWNER] * len(messages), "document")
    return PlannedCall(request, sources, opening_context(text, end))


def opening_context(text: str, end: int) -> Context:
    rest = (Passage(start=end, end=len(text)),) if end < len(text) else ()
    return Context(
        fields=("kind",),
        method="retrieved" if rest else "whole",
        passages=(Passage(start=0, end=end),),
        left_out=rest,
        retriever="opening/1",
    )


def read_name(answer: Answer) -> Name:
    """An engine that tells no probabilities is taken at its word."""
    found = re.search(r'"kind"\s*:\s*"([^"]*)', answer.text)
    text = (found[1] if found else answer.text)[:MAX_NAME_LENGTH].strip()
    return Name(text, math.prod(step.probability or 1 for step in answer.steps))


def _question(text: str) -> Message:
    return Message(role="user", content=f"Document:\n{text}\n\nWhat kind of document is this?")


def _plain(text: str) -> str:
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


def _spaced(name: str) -> str:
    return re.sub(r"[_.-]+", " ", name)
