"""Splits text into the words that a search goes by.

Documents and queries are split here and not by the database, so both databases find the same.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from onrecord.errors import Code, RefusalError

# Longer words are cut, in documents and queries alike.
MAX_WORD_LENGTH = 40
MAX_QUERY_WORDS = 50

# Letters whose accent Unicode does not take apart, and ligatures.
_PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"}
_ZERO_WIDTH_SPACE = "\u200b"
# Thai, Lao, Burmese, Khmer, kana and Han, which have no spaces between words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
# These hold an amount, a date or a time together, and all become a full stop.
_NUMBER_MARK = re.compile(r"(?<=[0-9])[.,:/'’_\-‐–](?=[0-9])")
_SEPARATOR = re.compile(r"[^0-9a-z.\x80-\U0010ffff]+|(?<![0-9])\.|\.(?![0-9])")
_RUN = re.compile(f"([{_UNSPACED}]+)|[^ {_UNSPACED}]+")
# A number's later groups, and the amount in `RM9.00`.
_INNER_START = re.compile(r"(?<=\.)|(?<=[^0-9.])(?=[0-9]+\.)")
_NON_ASCII = re.compile(r"[^\x00-\x7f]")


def indexed_words(texts: Iterable[str]) -> str:
    """The distinct words of the texts, sorted, with a space between them."""
    return " ".join(sorted(_findable(_fold(" ".join(texts)))))


def query_words(text: str) -> tuple[str, ...]:
    """A document matches if each of these starts one of its words."""
    words = tuple(dict.fromkeys(map(_stored, _split(_fold(text)))))
    if len(words) > MAX_QUERY_WORDS:
        detail = f"The search has {len(words):,} words. Give at most {MAX_QUERY_WORDS}."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    return words


def missing_words(texts: Iterable[str], query: Sequence[str]) -> list[str]:
    """Those of the query's words that start none of the texts' `indexed_words`."""
    # Splitting is the slow step, and a match holds the word as it is, up to its first escape.
    starts = {word.partition("~")[0] for word in query}
    pieces = set(_fold(" ".join(texts)).split())
    likely = {piece for start in starts for piece in pieces if start in piece}
    spaced = f" {' '.join(_findable(' '.join(likely)))}"
    return [word for word in query if f" {word}" not in spaced]


def _findable(folded: str) -> set[str]:
    words = set(_split(folded))
    words |= {
        word[start.end() : start.end() + MAX_WORD_LENGTH]
        for word in words
        if "." in word
        for start in _INNER_START.finditer(word)
    }
    return set(map(_stored, words))


def _fold(text: str) -> str:
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    joined = _NUMBER_MARK.sub(".", folded)
    if not joined.isascii():
        joined = joined.translate({ord(x): _plain(x) for x in set(_NON_ASCII.findall(joined))})
    return joined


def _split(folded: str) -> Iterator[str]:
    for run in _RUN.finditer(_SEPARATOR.sub(" ", folded)):
        if unspaced := run[1]:
            # A word may start at any character, so each pair of neighbours is one.
            yield from (unspaced[start : start + 2] for start in range(len(unspaced)))
        else:
            yield run[0]


def _plain(character: str) -> str:
    """Drops accents and soft hyphens, and keeps letters, digits and the vowel signs of a script."""
    category = unicodedata.category(character)
    if unicodedata.combining(character) or (category == "Cf" and character != _ZERO_WIDTH_SPACE):
        return ""
    return _PLAIN_LETTERS.get(character, character) if category[0] in "LMN" else " "


def _stored(word: str) -> str:
    """ASCII, which a database of any encoding takes. Escaping keeps a prefix a prefix."""
    return word[:MAX_WORD_LENGTH].encode("ascii", "backslashreplace").decode().replace("\\", "~")
