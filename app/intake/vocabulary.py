"""Scores a text by the words that it shares with each extractor's own file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from app.extraction.spec.extractor import Extractor, FieldSpec

READ_CHARACTERS = 2000
# A title says more than a mention.
TITLE_CHARACTERS = 250
TITLE_FACTOR = 2
# What a word is worth, by where the extractor has it.
IDENTITY, FIELD, HINT, EXAMPLE = 3.0, 1.5, 1.0, 0.7
STEM_LENGTH = 6
# The built-in wording of an extractor, and the grammar of a description.
_FILLER = (
    "and any are but document each extract fields for from has her his how its not that the their "
    "this those was were what when where whether which who whose with"
)


def stems(text: str) -> set[str]:
    words = re.findall(r"[^\W\d_]{3,}", text.casefold())
    return {word.removesuffix("s")[:STEM_LENGTH] for word in words if word not in _FILLER.split()}


class Vocabularies:
    """Each extractor's words. One that several have is shared out among them."""

    def __init__(self, extractors: Sequence[Extractor]) -> None:
        own = {extractor.name: _weights(extractor) for extractor in extractors}
        totals = Counter[str]()
        for weights in own.values():
            totals.update(weights)
        self._weights = {
            name: {word: weight * weight / totals[word] for word, weight in weights.items()}
            for name, weights in own.items()
        }

    def points(self, text: str) -> dict[str, float]:
        words, title = stems(text[:READ_CHARACTERS]), stems(text[:TITLE_CHARACTERS])
        found = {}
        for name, weights in self._weights.items():
            shared = sorted(words & weights.keys())
            total = sum(weights[x] * (TITLE_FACTOR if x in title else 1) for x in shared)
            # A long file shares more words with any text.
            found[name] = round(total / max(1, sum(weights.values()) / 15) ** 0.75, 2)
        return found


def _weights(extractor: Extractor) -> dict[str, float]:
    sources = [
        *((example.text, EXAMPLE) for example in extractor.examples),
        *(source for spec in extractor.fields for source in _field_sources(spec)),
        (f"{extractor.name} {extractor.description} {extractor.instructions}", IDENTITY),
    ]
    sources.sort(key=lambda source: source[1])
    return {word: weight for text, weight in sources for word in sorted(stems(text))}


def _field_sources(spec: FieldSpec) -> Iterator[tuple[str, float]]:
    yield f"{spec.name} {spec.description}", FIELD
    for hint in (*spec.labels, *spec.search, *spec.exclude):
        yield hint, HINT / len(hint.split() or [hint]) ** 2
    for column in spec.fields:
        yield from _field_sources(column)
