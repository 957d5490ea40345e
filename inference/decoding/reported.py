"""An account of an answer that was decoded elsewhere, from its likeliest few tokens at each step.

Some engines report those tokens before the grammar's mask and some after it. So the grammar is
followed again here, byte by byte, which also shows whether the engine followed it at all.
"""

import hashlib
import math
import struct
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from llguidance import LLMatcher, LLTokenizer

from inference.decoding.decoder import SHORT_DIGEST
from inference.decoding.grammar import compile_lark
from inference.engine import Answer, Choice, Comparison, Step
from inference.prefixes import common_prefix

DECODER_VERSION = 1
DIGEST_SCHEME = "sha256-of-top-logprob-sha256s/float64-le"
TOP_TOKENS = 20
"""The most that OpenAI gives, and that vLLM gives by default."""
MASKED = -9999.0
"""JSON has no infinity, so servers write this for a token that could not be chosen."""


class Token(NamedTuple):
    id: int | None
    spelling: bytes
    """Empty for an end token."""
    logprob: float

    @property
    def choice(self) -> Choice:
        return Choice(token_id=self.id, text=self.spelling.decode(errors="replace"))


class Report(NamedTuple):
    """What an engine told of one step."""

    chosen: Token
    top: Sequence[Token]

    @property
    def digest(self) -> bytes:
        """Of the values alone: tokens that tie come in any order."""
        values = sorted((token.logprob for token in self.top), reverse=True)
        values = values or [self.chosen.logprob]
        return hashlib.sha256(struct.pack(f"<{len(values)}d", *values)).digest()


def compile_grammar(grammar: str) -> LLMatcher:
    return compile_lark(grammar, _bytes())


def follows(grammar: LLMatcher, written: bytes, *, whole: bool) -> bool:
    matcher = grammar.deep_copy()
    return matcher.consume_tokens(list(written)) and (not whole or matcher.is_accepting())


def digest_of(reports: Sequence[Report]) -> str:
    return hashlib.sha256(b"".join(report.digest for report in reports)).hexdigest()


def steps_of(reports: Sequence[Report], grammar: LLMatcher | None) -> Iterator[Step]:
    """`grammar` is one that the answer follows."""
    matcher, end = grammar.deep_copy() if grammar else None, 0
    for report in reports:
        chosen = report.chosen
        rivals = [
            token
            for token in report.top
            if token != chosen and token.logprob > MASKED and _allows(matcher, token.spelling)
        ]
        best = max(rivals, key=lambda token: token.logprob, default=None)
        least = None if best else _least_margin(report, matcher)
        top = max(token.logprob for token in (chosen, *rivals))
        shares = [math.exp(token.logprob - top) for token in (chosen, *rivals)]
        end += len(chosen.spelling)
        yield Step(
            chosen=chosen.choice,
            runner_up=best.choice if best else None,
            margin=chosen.logprob - best.logprob if best else None,
            least_margin=least,
            probability=round(shares[0] / sum(shares), 6) if least is None else None,
            end=end,
            mask_digest=None,
            logits_digest=report.digest.hex()[:SHORT_DIGEST],
        )
        if matcher and chosen.spelling:
            matcher.consume_tokens(list(chosen.spelling))


def compare(stored: Answer, again: Answer) -> Comparison:
    """For an engine that can only be asked anew. Past a different choice nothing is comparable."""
    ours, theirs = ([step.chosen for step in answer.steps] for answer in (stored, again))
    parted = None
    if stored.text != again.text or (ours and theirs and ours != theirs):
        parted = common_prefix(ours, theirs)
    ours_digests, their_digests = (
        [step.logits_digest for step in answer.steps[: None if parted is None else parted + 1]]
        for answer in (stored, again)
    )
    numerics_match = None
    if stored.logits_digest and again.logits_digest:
        numerics_match = stored.logits_digest == again.logits_digest
        if parted is not None and ours and theirs:
            numerics_match = ours_digests == their_digests
    differ_at = common_prefix(ours_digests, their_digests)
    return Comparison(
        logits_digest=again.logits_digest,
        numerics_match=numerics_match,
        numerics_differ_at=differ_at if numerics_match is False else None,
        choices_match=parted is None,
        choices_differ_at=parted,
    )


def _allows(matcher: LLMatcher | None, spelling: bytes) -> bool:
    if matcher is None:
        return True
    if not spelling:
        return matcher.is_accepting()
    return not matcher.is_stopped() and matcher.validate_tokens(list(spelling)) == len(spelling)


def _least_margin(report: Report, matcher: LLMatcher | None) -> float | None:
    """By how much a token beat the unreported ones. None if none of them could have been chosen."""
    spelling = report.chosen.spelling
    if matcher and (
        matcher.is_stopped() or (spelling and matcher.compute_ff_bytes().startswith(spelling))
    ):
        return None
    floor = min((token.logprob for token in report.top), default=report.chosen.logprob)
    if floor <= MASKED < report.chosen.logprob:
        return None
    return max(0.0, report.chosen.logprob - floor)


@cache
def _bytes() -> LLTokenizer:
    return LLTokenizer("byte")
