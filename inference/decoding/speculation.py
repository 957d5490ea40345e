"""Speculative decoding: drafts the next tokens, which the engine verifies in the same pass.

A draft token is forced by the grammar, or continues the place in a source (the request's draft or
its prompt) that the answer is copying. A rejected one costs a row of arithmetic and nothing else.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from inference.decoding.grammar import Matcher
from inference.errors import InferenceError
from inference.model.vocabulary import Vocabulary

MAX_DRAFT_TOKENS = 32
MAX_MATCH = 32
"""Bytes. A longer match is no better evidence."""
LOOKAHEAD_BYTES = 24
"""Bytes. Enough to decide how the next token is tokenised."""


class DraftKind(NamedTuple):
    """The features that predict whether a draft token is accepted. They hold none of the text."""

    source: int
    match_bits: int
    """The length of the match, on a scale of powers of two."""
    is_only_match: bool
    starts_with: str


class DraftToken(NamedTuple):
    token: int
    kind: DraftKind | None
    """None if the grammar forces it."""


class AcceptanceStats:
    """How often each kind of draft token has been accepted on this engine."""

    def __init__(self) -> None:
        self._proposed, self._accepted = Counter[DraftKind](), Counter[DraftKind]()

    def chance(self, kind: DraftKind | None) -> float:
        if kind is None:
            return 1.0
        prior = min(0.9, 0.17 * kind.match_bits)
        return (self._accepted[kind] + 2 * prior) / (self._proposed[kind] + 2)

    def count(self, kind: DraftKind, accepted: bool) -> None:
        self._proposed[kind] += 1
        self._accepted[kind] += accepted


class Drafter:
    def __init__(
        self, vocabulary: Vocabulary, stats: AcceptanceStats, sources: Sequence[str]
    ) -> None:
        self._vocabulary, self._stats = vocabulary, stats
        self._sources = [source.encode(errors="replace") for source in sources]
        self._unverified = deque[DraftToken]()

    def draft(
        self, text: bytes, matcher: Matcher | None, limit: int, threshold: float
    ) -> list[int]:
        self._unverified.clear()
        tokens: list[int] = []
        chance = 1.0
        try:
            for draft in self._drafts(text, matcher and matcher.fork()):
                # The first draft token left out is scored too, so an unlucky kind can recover.
                self._unverified.append(draft)
                chance *= self._stats.chance(draft.kind)
                # An end token needs no row of its own: nothing follows it.
                is_end = draft.token in self._vocabulary.end_token_ids
                if is_end or chance <= threshold or len(tokens) >= min(limit, MAX_DRAFT_TOKENS):
                    break
                tokens.append(draft.token)
        except InferenceError:
            pass  # Only a path that the model really takes may fail the request.
        return tokens

    def observe(self, token: int) -> None:
        """Updates the acceptance statistics with the token that was chosen."""
        if self._unverified:
            draft = self._unverified.popleft()
            if draft.kind:
                self._stats.count(draft.kind, draft.token == token)
            if draft.token != token:
                self._unverified.clear()

    def _drafts(self, text: bytes, matcher: Matcher | None) -> Iterator[DraftToken]:
        while True:
            if matcher and (forced := matcher.forced()):
                drafts = [DraftToken(token, None) for token in forced]
            else:
                allowed = [g for g in self._look_up(text) if not matcher or matcher.allows(g.token)]
                if not allowed:
                    return
                drafts = [max(allowed, key=lambda draft: self._stats.chance(draft.kind))]
            for draft in drafts:
                yield draft
                text += self._vocabulary.token_bytes[draft.token]
                if matcher:
                    matcher.advance(draft.token)

    def _look_up(self, text: bytes) -> Iterator[DraftToken]:
        """Prompt lookup: the token after the longest suffix of `text` found in each source."""
        for number, source in enumerate(self._sources):
            length = 0
            while length < min(len(text), MAX_MATCH) and text[-length - 1 :] in source:
                length += 1
            if not length:
                continue
            start = source.find(text[-length:])
            ahead = source[start + length : start + length + LOOKAHEAD_BYTES]
            if tokens := self._vocabulary.encode_continuation(ahead.decode(errors="ignore")):
                is_only_match = source.find(text[-length:], start + 1) < 0
                kind = DraftKind(
                    number, length.bit_length(), is_only_match, _character_class(ahead[:1])
                )
                yield DraftToken(tokens[0], kind)


def _character_class(byte: bytes) -> str:
    """A quote tends to end before an escaped line break, and seldom inside a word."""
    if byte.isalnum():
        return "word"
    return {b" ": "space", b"\\": "escape", b"\n": "line"}.get(byte, "mark")
