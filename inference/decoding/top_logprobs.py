"""Builds the steps of an answer from the top logprobs that vLLM or a server reports.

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
LOST = "\ufffd".encode()
"""What some servers report for the bytes of a token that holds part of a character."""


class TokenLogprob(NamedTuple):
    id: int | None
    spelling: bytes
    """Empty for an end token."""
    logprob: float

    @property
    def choice(self) -> Choice:
        return Choice(token_id=self.id, text=self.spelling.decode(errors="replace"))


class StepLogprobs(NamedTuple):
    """The chosen token and the top logprobs of one step."""

    chosen: TokenLogprob
    top: Sequence[TokenLogprob]

    @property
    def digest(self) -> bytes:
        """Hashes the logprobs without their tokens, since tokens that tie come in any order."""
        values = sorted((token.logprob for token in self.top), reverse=True)
        values = values or [self.chosen.logprob]
        return hashlib.sha256(struct.pack(f"<{len(values)}d", *values)).digest()


def compile_grammar(grammar: str) -> LLMatcher:
    return compile_lark(grammar, _bytes())


def follows(grammar: LLMatcher, written: bytes, *, whole: bool) -> bool:
    matcher = grammar.deep_copy()
    return matcher.consume_tokens(list(written)) and (not whole or matcher.is_accepting())


def answer_digest(reports: Sequence[StepLogprobs]) -> str:
    return hashlib.sha256(b"".join(report.digest for report in reports)).hexdigest()


def build_steps(reports: Sequence[StepLogprobs], grammar: LLMatcher | None) -> Iterator[Step]:
    """Yields a step for each token. Pass `grammar` only if the answer follows it."""
    matcher, end = grammar.deep_copy() if grammar else None, 0
    for report in reports:
        chosen = report.chosen
        # Beside part of a character, a token whose bytes were lost may well have been allowed.
        is_partial = not chosen.spelling.isascii()
        alternatives = [
            token
            for token in report.top
            if token != chosen
            and token.logprob > MASKED
            and (_allows(matcher, token.spelling) or (is_partial and LOST in token.spelling))
        ]
        best = max(alternatives, key=lambda token: token.logprob, default=None)
        least = None if best else _least_margin(report, matcher)
        top = max(token.logprob for token in (chosen, *alternatives))
        shares = [math.exp(token.logprob - top) for token in (chosen, *alternatives)]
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


def compare(old: Answer, new: Answer) -> Comparison:
    """Compares a stored answer with a regenerated one, up to their first differing token."""
    old_tokens, new_tokens = ([step.chosen for step in answer.steps] for answer in (old, new))
    have_steps = bool(old_tokens and new_tokens)
    diverged = old.text != new.text or (have_steps and old_tokens != new_tokens)
    diverges_at = common_prefix(old_tokens, new_tokens) if diverged else None
    end = None if diverges_at is None else diverges_at + 1
    old_digests, new_digests = ([step.logits_digest for step in a.steps[:end]] for a in (old, new))
    numerics_match = None
    if old.logits_digest and new.logits_digest:
        numerics_match = old.logits_digest == new.logits_digest
        if diverged and have_steps:
            numerics_match = old_digests == new_digests
    differ_at = common_prefix(old_digests, new_digests)
    return Comparison(
        logits_digest=new.logits_digest,
        numerics_match=numerics_match,
        numerics_differ_at=differ_at if numerics_match is False else None,
        choices_match=diverges_at is None,
        choices_differ_at=diverges_at,
    )


def _allows(matcher: LLMatcher | None, spelling: bytes) -> bool:
    if matcher is None:
        return True
    if not spelling:
        return matcher.is_accepting()
    return not matcher.is_stopped() and matcher.validate_tokens(list(spelling)) == len(spelling)


def _least_margin(report: StepLogprobs, matcher: LLMatcher | None) -> float | None:
    """A lower bound on the margin over unreported tokens. None if none of them was allowed."""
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
