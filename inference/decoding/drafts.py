"""Guesses at an answer's next tokens, which the engine then checks in the same pass.

A guess is either forced by the grammar, or continues the place in a source (the request's draft or
its prompt) that the answer is repeating. A wrong guess costs a row of arithmetic and nothing else.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inference.decoding.grammar import Matcher
from inference.errors import InferenceError
from inference.model.vocabulary import Vocabulary

MAX_GUESSES = 32
MAX_MATCH = 32
"""Bytes. A longer match is no better evidence."""
SPELLED_AHEAD = 24
"""Bytes. Enough to settle how the next token is spelled."""


class Kind(NamedTuple):
    """What tells likely guesses from unlikely ones. It holds none of the text."""

    source: int
    match_bits: int
    """The length of the match, on a scale of powers of two."""
    is_only_match: bool
    starts_with: str


class Guess(NamedTuple):
    token: int
    kind: Kind | None
    """None if the grammar forces it."""


class TrackRecord:
    """How often each kind of guess has been right on this engine."""

    def __init__(self) -> None:
        self._made, self._right = Counter[Kind](), Counter[Kind]()

    def chance(self, kind: Kind | None) -> float:
        if kind is None:
            return 1.0
        prior = min(0.9, 0.17 * kind.match_bits)
        return (self._right[kind] + 2 * prior) / (self._made[kind] + 2)

    def note(self, kind: Kind, right: bool) -> None:
        self._made[kind] += 1
        self._right[kind] += right


class Drafter:
    def __init__(self, vocabulary: Vocabulary, record: TrackRecord, sources: Sequence[str]) -> None:
        self._vocabulary, self._record = vocabulary, record
        self._sources = [source.encode(errors="replace") for source in sources]
        self._unsettled = deque[Guess]()

    def guess(
        self, text: bytes, matcher: Matcher | None, limit: int, threshold: float
    ) -> list[int]:
        self._unsettled.clear()
        tokens: list[int] = []
        chance = 1.0
        try:
            for guess in self._guesses(text, matcher and matcher.fork()):
                # The first guess left out is judged too, so an unlucky kind can recover.
                self._unsettled.append(guess)
                chance *= self._record.chance(guess.kind)
                # An end token needs no row of its own: nothing follows it.
                is_end = guess.token in self._vocabulary.end_token_ids
                if is_end or chance <= threshold or len(tokens) >= min(limit, MAX_GUESSES):
                    break
                tokens.append(guess.token)
        except InferenceError:
            pass  # Only a path that the model really takes may fail the request.
        return tokens

    def observe(self, token: int) -> None:
        """Learns from the token that was really chosen."""
        if self._unsettled:
            guess = self._unsettled.popleft()
            if guess.kind:
                self._record.note(guess.kind, guess.token == token)
            if guess.token != token:
                self._unsettled.clear()

    def _guesses(self, text: bytes, matcher: Matcher | None) -> Iterator[Guess]:
        while True:
            if matcher and (forced := matcher.forced()):
                guesses = [Guess(token, None) for token in forced]
            else:
                allowed = [g for g in self._copies(text) if not matcher or matcher.allows(g.token)]
                if not allowed:
                    return
                guesses = [max(allowed, key=lambda guess: self._record.chance(guess.kind))]
            for guess in guesses:
                yield guess
                text += self._vocabulary.token_bytes[guess.token]
                if matcher:
                    matcher.advance(guess.token)

    def _copies(self, text: bytes) -> Iterator[Guess]:
        """From each source, what follows the longest ending of `text` that occurs in it."""
        for number, source in enumerate(self._sources):
            length = 0
            while length < min(len(text), MAX_MATCH) and text[-length - 1 :] in source:
                length += 1
            if not length:
                continue
            start = source.find(text[-length:])
            ahead = source[start + length : start + length + SPELLED_AHEAD]
            if tokens := self._vocabulary.spell(ahead.decode(errors="ignore")):
                is_only_match = source.find(text[-length:], start + 1) < 0
                kind = Kind(number, length.bit_length(), is_only_match, _sort_of(ahead[:1]))
                yield Guess(tokens[0], kind)


def _sort_of(byte: bytes) -> str:
    """A quote tends to end before an escaped line break, and seldom inside a word."""
    if byte.isalnum():
        return "word"
    return {b" ": "space", b"\\": "escape", b"\n": "line"}.get(byte, "mark")
