"""Asks the model what a document is, and matches its answer to the extractors' descriptions.

A small model that must pick from a list picks badly, and never picks "other". It names a document
well, though. So it is shown each kind once, as an example, and then answers in its own words.
"""

import json
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from app.extraction.choose.context import Context, Passage
from app.extraction.choose.planning import PlannedCall
from app.extraction.spec.extractor import Extractor
from app.intake.vocabulary import stems
from inference.engine import Answer, Engine, Message, Parameters, Request
from inference.grammar import Concat, FreeText, Grammar, to_lark

OPENING_TOKENS = 128
"""How much of a document is read. Its title and its first lines say what it is."""
MAX_NAME_LENGTH = 60
MAX_ANSWER_TOKENS = 40
PROMPT_OWNER = "kinds"
"""Owns the turns that show the kinds, which are stored once for all prompts."""

_SYSTEM = "Name the kind of each document in a few English words."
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
_FIELDS_SHOWN = 6
_EXAMPLES_SHOWN = 2
_SAMPLE_TOKENS = 100


class Kind(NamedTuple):
    extractor: str
    phrase: str
    """What the model is taught to call it: `till receipt`."""
    samples: tuple[str, ...]
    """What the model is shown of it: the extractor's examples, or else a sketch."""

    @classmethod
    def of(cls, extractor: Extractor) -> "Kind":
        description = " ".join(extractor.description.split())
        clause = re.split(r"[,:;(]|\.(?:\s|$)", description)[0]
        phrase = re.sub(r"^(?:an?|the) ", "", clause, flags=re.IGNORECASE).strip()
        phrase = (phrase or _spaced(extractor.name))[:MAX_NAME_LENGTH]
        fields = (_spaced(spec.name) for spec in extractor.fields[:_FIELDS_SHOWN])
        sketch = f"{description[:200] or phrase}\n{', '.join(fields)}"
        examples = [example.text for example in extractor.examples[:_EXAMPLES_SHOWN]]
        return cls(extractor.name, phrase, tuple(examples or [sketch]))


def opening_of(
    text: str, count_tokens: Callable[[str], int], limit: int = OPENING_TOKENS
) -> tuple[str, int]:
    """The start of a text with its spacing made plain, and the offset at which that ends."""
    end = min(len(text), 8 * limit)
    while (count := count_tokens(shown := _plain(text[:end]))) > limit:
        end = end * limit // count
    return shown, end


def plan_naming(kinds: Sequence[Kind], text: str, engine: Engine) -> PlannedCall:
    opening, end = opening_of(text, engine.count_tokens)
    messages = [Message(role="system", content=_SYSTEM)]
    # Later samples come round by round, so that no kind has the last word twice.
    rounds = (
        (kind.samples[index], kind.phrase)
        for index in reversed(range(_EXAMPLES_SHOWN))
        for kind in kinds
        if index < len(kind.samples)
    )
    for sample, name in (*_OTHERS, *rounds):
        shown, _ = opening_of(sample, engine.count_tokens, _SAMPLE_TOKENS)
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


def read_name(answer: Answer) -> str:
    """What the model called the document."""
    found = re.search(r'"kind"\s*:\s*"([^"]*)', answer.text)
    return (found[1] if found else answer.text)[:MAX_NAME_LENGTH].strip()


def match_kind(kinds: Sequence[Kind], name: str) -> str | None:
    """The one extractor that the name fits best, or None."""
    said = stems(name)
    fits = {kind.extractor: _fit(kind, said) for kind in kinds}
    best = [each for each, fit in fits.items() if fit == max(fits.values()) and fit > 0]
    return best[0] if len(best) == 1 else None


def _fit(kind: Kind, said: set[str]) -> float:
    """Zero if they share only a noun: a lease agreement is no confidentiality agreement."""
    names = [stems(each) for each in (kind.extractor, *kind.phrase.split(" or "))]
    own = set().union(*names)
    shared = said & own
    if shared and (said <= own or any(name and name <= said for name in names) or len(shared) > 1):
        return len(shared) + len(shared) / len(own)
    return 0


def _question(text: str) -> Message:
    return Message(role="user", content=f"Document:\n{text}\n\nWhat kind of document is this?")


def _plain(text: str) -> str:
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


def _spaced(name: str) -> str:
    return re.sub(r"[_.-]+", " ", name)
