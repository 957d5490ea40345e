"""Measures how like a field's name and description a label is, through misprints and run-ons."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from app.extraction.propose.keywords import content_words
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import UNSPACED, fold

# These name a kind of value and not a field: "Customer number" is little like `invoice_number`.
TYPE_WORDS = frozenset({"amount", "date", "id", "name", "no", "number", "time", "value"})
TYPE_WORD_WEIGHT = 0.3
# A description says more than a label would, so its words count for less than the name's.
DESCRIPTION_WEIGHT = 0.6
# How much a label loses if none of its other words is in the name or the description.
STRAY_WORDS_COST = 0.3
OTHER_KIND_WEIGHT = 0.3
STEM_LENGTH = 5

_KINDS = (
    (re.compile(r"(?i)\b(no|nr|number|id|code|ref)\b|#"), ("identifier", "integer", "number")),
    (re.compile(r"(?i)\b(date|time)\b"), ("date", "time", "duration")),
)


class _Terms(NamedTuple):
    names: tuple[tuple[str, ...], ...]
    """The words of the field's name, and of each `search` phrase."""
    description: tuple[str, ...]


def likeness(spec: FieldSpec, label: str) -> float:
    """From 0, for a label that shares nothing with the field, to 1 for its very name."""
    alike = _likeness(_terms(spec.name, spec.description, spec.search), label)
    return alike * OTHER_KIND_WEIGHT if alike and _names_another_kind(spec, label) else alike


def _names_another_kind(spec: FieldSpec, label: str) -> bool:
    """Whether the label is of a code or a date that belongs to the field, as "Company No." is."""
    own = f"{spec.name} {spec.description}".replace("_", " ")
    return any(
        spec.type not in types and words.search(label) and not words.search(own)
        for words, types in _KINDS
    )


@lru_cache(maxsize=1024)
def _terms(name: str, description: str, search: tuple[str, ...]) -> _Terms:
    names = (tuple(map(fold, content_words(phrase))) for phrase in (name, *search))
    described = (fold(word) for word in content_words(description) if word not in TYPE_WORDS)
    return _Terms(tuple(filter(None, names)), tuple(dict.fromkeys(described)))


@lru_cache(maxsize=16_384)
def _likeness(terms: _Terms, label: str) -> float:
    # A digit between letters is a misread letter, as in T0TAL.
    found = re.findall(r"[^\W\d_]+(?:\d[^\W\d_]+)*", re.sub("(?<=[a-z])(?=[A-Z][a-z])", " ", label))
    words = [fold(word) for word in found]
    if not words:
        return 0.0
    # A space may split a word, as in "sub total".
    spellings = [*words, *(a + b for a, b in pairwise(words))]

    def shown(term: str) -> float:
        return max(_word_likeness(term, word) for word in spellings)

    def coverage(name: tuple[str, ...]) -> float:
        weights = [TYPE_WORD_WEIGHT if term in TYPE_WORDS else 1 for term in name]
        parts = sum(weight * shown(term) for weight, term in zip(weights, name, strict=True))
        return max(parts / sum(weights), float("".join(name) in spellings))

    named = max(map(coverage, terms.names), default=0)
    others = [term for term in terms.description if all(term not in name for name in terms.names)]
    described = min(1, sum(map(shown, others)) / min(2, len(others))) if others else 0
    known = {*terms.description, *(term for name in terms.names for term in name)}
    letters = sum(len(term) * shown(term) for term in known | TYPE_WORDS.intersection(words))
    explained = min(1, letters / sum(map(len, words)))
    best = named + (1 - named) * DESCRIPTION_WEIGHT * described
    return round(best * (1 - STRAY_WORDS_COST * (1 - explained)), 3)


def _word_likeness(term: str, word: str) -> float:
    if word in (term, f"{term}s", f"{term}es") or term == f"{word}s":
        return 1
    if len(term) >= STEM_LENGTH and (term in word or word.startswith(term[: STEM_LENGTH + 1])):
        return 0.9
    if term in word and re.match(f"[{UNSPACED}]", term):
        return 0.9
    if len(term) >= STEM_LENGTH and _one_edit_apart(term, word):
        return 0.8
    if len(term) == STEM_LENGTH - 1 and (word.startswith(term) or word.endswith(term)):
        return 0.6
    # An abbreviation, as in "Serv." and "Subttl".
    letters = iter(term)
    if len(word) >= max(3, len(term) // 2) and term[0] == word[0]:
        is_short_form = term.startswith(word) or not re.search("[aeiou]", word[2:-1])
        is_short_form = is_short_form and (len(word) > 3 or not re.search("[aeiou]", word[1:]))
        return 0.6 * (is_short_form and all(letter in letters for letter in word))
    return 0


def _one_edit_apart(first: str, second: str) -> bool:
    if abs(len(first) - len(second)) > 1:
        return False
    pairs = zip(first, second, strict=False)
    at = next((n for n, (a, b) in enumerate(pairs) if a != b), min(len(first), len(second)))
    return any(first[at + a :] == second[at + b :] for a, b in ((1, 1), (1, 0), (0, 1)))
