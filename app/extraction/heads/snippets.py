"""Makes up labelled documents from an extractor alone, for heads that have few reviews or none.

A snippet puts each typed field's name beside a random value, among unrelated lines. Heads fitted
to snippets suit values that stand beside a label, and not prose.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from app.extraction.evidence.fields import quoting_maker
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from ledger.format.fields import Field

NUM_SNIPPETS = 32
ENOUGH_REVIEWS = 30
"""From this many reviewed documents, snippets add nothing to a head."""
TYPES = ("identifier", "date", "money", "number", "integer", "duration")

_THINGS = ("Blue folder", "Lemon tea", "Cable 2m", "Soup", "Garden hose", "Notebook", "Lamp")
_LABELS = ("Ref", "Tel", "Table", "Page", "Printed", "Other", "Code", "Card", "Discount", "Qty")
_MONTHS = ("January", "Feb", "March", "Apr", "June", "Sep", "October", "Dec")

T = TypeVar("T")


class Snippet(NamedTuple):
    reading: Reading
    fields: dict[str, Field]
    """The fields of TYPES that are not lists."""


def make_snippets(extractor: Extractor, num_reviews: int) -> list[Snippet]:
    """Always the same ones for an extractor, or none if they would not help."""
    if num_reviews >= ENOUGH_REVIEWS or all(spec.type not in TYPES for spec in extractor.fields):
        return []
    snippets = []
    for seed in range(NUM_SNIPPETS):
        text, quotes = _write(extractor, seed)
        reading = Reading(text=text, media_type="text/plain", reader="snippet")
        make = quoting_maker(reading, TypedText(text, None))
        fields = {n: make(extractor.field(n), quote, n, None) for n, quote in quotes.items()}
        snippets.append(Snippet(reading, fields))
    return snippets


def _write(extractor: Extractor, seed: int) -> tuple[str, dict[str, str | None]]:
    """A text, and what it prints for each field."""
    chance = _Chance(seed)
    specs = [spec for spec in extractor.fields if spec.type in TYPES]
    separator, style = chance.pick([" ", " ", ": ", "\t", " : "]), chance.below(4)
    case = chance.pick([str.upper, str.title, str.capitalize])
    quotes: dict[str, str | None] = {}
    lines = []
    for spec in specs:
        is_present = chance.below(10) < (9 if spec.required else 5)
        quotes[spec.name] = quote = _value(spec.type, style, chance) if is_present else None
        if quote:
            lines.append(f"{case(_label(spec, chance))}{separator}{quote}")
    for _ in range(chance.below(4)):
        value = _value(chance.pick(specs).type, style, chance)
        label = chance.pick([one for one in _LABELS if not _is_taken(one, specs)] or ["*"])
        lines.insert(chance.below(len(lines) + 1), f"{case(label)}{separator}{value}")
    at = chance.pick([0, 0, 0, chance.below(len(lines) + 1)])
    for _ in range(1 + chance.below(3)):
        count, thing = 1 + chance.below(4), case(chance.pick(_THINGS))
        item = chance.pick([f"{count} {thing}", f"{thing} {count}", thing])
        lines.insert(at, f"{item} {_value('money', style, chance)}")
    return "\n".join(lines), quotes


class _Chance:
    """Draws only with `random()`, whose sequence is the same in every version of Python."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed).random

    def below(self, limit: int) -> int:
        return int(self._random() * limit)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]


def _label(spec: FieldSpec, chance: _Chance) -> str:
    name = spec.name.replace("_", " ")
    description = " ".join(spec.description.split()[:8]).removeprefix("the ") or name
    return chance.pick([name, name, description, chance.pick(spec.labels or [name])])


def _is_taken(label: str, specs: Sequence[FieldSpec]) -> bool:
    return any(label.lower() in f"{spec.name} {spec.description}".lower() for spec in specs)


def _value(kind: str, style: int, chance: _Chance) -> str:
    number = 1 + chance.below(chance.pick([30, 300, 900]))
    day, month, year = 13 + chance.below(16), 1 + chance.below(12), 2012 + chance.below(14)
    cents = f"{chance.below(100):02}"
    forms = {
        "identifier": [f"{year}{number:04}", f"A-{number:05}", f"{number:03}/{year}", f"KX{year}"],
        "date": [
            f"{day}/{month:02}/{year}",
            f"{year}-{month:02}-{day}",
            f"{month:02}/{day}/{year}",
            f"{day} {chance.pick(_MONTHS)} {year}",
        ],
        "money": [f"{number}.{cents}", f"${number}.{cents}", f"{number},{cents}", f"{number},500"],
        "number": [f"{number}.{cents}", str(number)] * 2,
        "integer": [str(number)] * 4,
        "duration": [f"{month + 1} {unit}" for unit in ("months", "days", "years", "weeks")],
    }
    return forms[kind][style]
