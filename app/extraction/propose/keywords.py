"""Matches a field's keywords (its name, description and search words) against text."""

import re
from functools import lru_cache

from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import UNSPACED

# Truncation stems words well enough in most languages, and needs no dictionary.
STEM_LENGTH = 6

_STOP_WORDS = "a an and are as at be by each for from if in is it its not of on or that the this to"


def keywords(spec: FieldSpec) -> tuple[tuple[re.Pattern[str], float], ...]:
    """Patterns for lower-case text, with weights. A description's words count for less."""
    return _keywords(spec.name, spec.description, spec.search + spec.labels)


def relevance(spec: FieldSpec, text: str) -> float:
    folded = text.lower()
    return sum(weight for pattern, weight in keywords(spec) if pattern.search(folded))


def find_phrase(phrases: tuple[str, ...], text: str) -> int | None:
    """The offset of the first match of any of the phrases, if there is one."""
    found = _any_of(phrases).search(text) if phrases else None
    return found.start() if found else None


def matched_phrase(phrases: tuple[str, ...], text: str) -> str | None:
    """The text of the first match of any of the phrases, if there is one."""
    found = _any_of(phrases).search(text) if phrases else None
    return found[0] if found else None


def content_words(text: str) -> list[str]:
    """The lower-case words of a name or a description, without those that carry no meaning."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", text)
    return [word for word in _words(spaced) if word not in _STOP_WORDS.split()]


def remove_phrases(phrases: tuple[str, ...], text: str) -> str:
    return _any_of(phrases).sub("", text) if phrases else text


@lru_cache(maxsize=1024)
def _any_of(phrases: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(_phrase_pattern, phrases)), re.IGNORECASE)


@lru_cache(maxsize=1024)
def _keywords(
    name: str, description: str, search: tuple[str, ...]
) -> tuple[tuple[re.Pattern[str], float], ...]:
    weights = {_pattern([word]): 0.5 for word in content_words(description) if not search}
    weights |= {_pattern([word]): 1.0 for word in content_words(name)}
    weights |= {_phrase_pattern(phrase): 1.0 for phrase in search}
    return tuple((re.compile(pattern), weight) for pattern, weight in weights.items())


def _phrase_pattern(phrase: str) -> str:
    """A phrase with punctuation, such as `/s/`, is matched literally."""
    plain = re.fullmatch(r"[^\W_]+([ -][^\W_]+)*", phrase)
    return _pattern(_words(phrase)) if plain else re.escape(phrase.lower())


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _pattern(words: list[str]) -> str:
    if re.match(f"[{UNSPACED}]", words[0]):
        return r"\W*".join(words)
    stems = [
        word[:STEM_LENGTH] + r"\w{0,20}"
        if len(word) >= STEM_LENGTH
        else (word.removesuffix("s") if len(word) > 3 else word) + r"s?(?![^\W\d])"
        for word in words
    ]
    return r"\b" + r"\W{1,5}".join(stems)
