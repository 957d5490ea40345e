"""Lists every run of words in a document's passages, as the candidates of a text field."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.extraction.heads.linear.arithmetic import Integers
from app.extraction.text.spans import TextSpan

# These stand here, and not in `text`, because a stored head's scores depend on them.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_PIECE = re.compile(rf"([^\W_{_UNSPACED}]+)|\S")
_BASE, _MODULUS = 0x9E3779B97F4A7C15, 1 << 64

Keys = NDArray[np.uint64]


class Runs(NamedTuple):
    starts: Integers
    ends: Integers
    lengths: Integers
    keys: Keys
    """Equal for runs that differ only in case, spacing and punctuation."""


def find_words(text: str, within: TextSpan) -> list[TextSpan]:
    """Runs of letters and digits with their accents. In unspaced scripts, each letter."""
    words: list[TextSpan] = []
    is_open = False
    for piece in _PIECE.finditer(text, *within):
        category = unicodedata.category(piece[0][0])[0]
        touches = bool(words) and words[-1].end == piece.start()
        if touches and (category == "M" or (is_open and piece[1])):
            words[-1] = TextSpan(words[-1].start, piece.end())
        elif category in "LN":
            words.append(TextSpan(*piece.span()))
            is_open = bool(piece[1])
    return words


def find_runs(text: str, passages: Sequence[TextSpan], max_words: int) -> Runs:
    words = [(n, *word) for n, one in enumerate(passages) for word in find_words(text, one)]
    owners, starts, ends = np.array(words, np.int64).reshape(-1, 3).T
    hashed = [_hash(text[start:end]) for _, start, end in words]
    hashes, shifts = np.array(hashed, np.uint64).reshape(-1, 2).T
    keys, parts = np.zeros(len(words) + 1, np.uint64), []
    for length in range(1, max(1, min(max_words, len(words))) + 1):
        keys = keys[:-1] * shifts[length - 1 :] + hashes[length - 1 :]
        firsts = np.flatnonzero(owners[: len(keys)] == owners[length - 1 :])
        lengths = np.full(len(firsts), length)
        parts.append((starts[firsts], ends[firsts + length - 1], lengths, keys[firsts]))
    return Runs(*map(np.concatenate, zip(*parts, strict=True)))


def key_of(value: str) -> int:
    """The key that a run of words has if it spells this value."""
    return _hash(value)[0]


@lru_cache(maxsize=1 << 14)
def _hash(text: str) -> tuple[int, int]:
    """A polynomial hash of the letters and digits, and the factor that makes room for it."""
    key, shift = 0, 1
    for letter in unicodedata.normalize("NFKD", text).casefold():
        if unicodedata.category(letter)[0] in "LNM":
            code = int.from_bytes(hashlib.sha256(letter.encode()).digest()[:8])
            key, shift = (key * _BASE + code) % _MODULUS, shift * _BASE % _MODULUS
    return key, shift
