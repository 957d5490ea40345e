"""Consumers of logits: they decode an answer, replay a stored one, or collect the rows."""

import hashlib
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from inference.decoding.grammar import Matcher
from inference.decoding.sampling import choose
from inference.decoding.speculation import Drafter
from inference.engine import Answer, Choice, Comparison, Conditions, Parameters, Step
from inference.errors import InferenceError
from inference.model.vocabulary import Vocabulary
from onrecord.errors import Code

DECODER_VERSION = 1
DIGEST_SCHEME = "sha256-of-row-sha256s/float32-le"
SHORT_DIGEST = 8
"""Hex digits kept of a step's digests: enough to locate what the answer's full digest detects."""

Logits = NDArray[np.float32]


class LogitsConsumer(Protocol):
    """Consumes one row of logits for each token of an answer."""

    @property
    def finished(self) -> bool: ...

    def draft(self, limit: int, threshold: float) -> list[int]:
        """Draft tokens, for as long as the chance that all are accepted exceeds `threshold`."""

    def consume(self, logits: Logits) -> int:
        """Consumes one row and returns the next token."""

    def result(self, conditions: Conditions) -> Answer | Comparison | Logits: ...


class Decoder:
    """Samples from the tokens that the grammar allows, and records each choice as a step."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        matcher: Matcher | None,
        drafter: Drafter,
        parameters: Parameters,
    ) -> None:
        self._vocabulary, self._matcher, self._drafter = vocabulary, matcher, drafter
        self._parameters = parameters
        self._steps: list[Step] = []
        self._text = b""
        self._digest = hashlib.sha256()
        self._stopped = False

    @property
    def finished(self) -> bool:
        return self._stopped or len(self._steps) == self._parameters.max_tokens

    def draft(self, limit: int, threshold: float) -> list[int]:
        limit = min(limit, self._parameters.max_tokens - len(self._steps) - 1)
        return self._drafter.draft(self._text, self._matcher, limit, threshold)

    def consume(self, logits: Logits) -> int:
        if not np.isfinite(logits).all():
            raise InferenceError(
                Code.NUMERICS_FAILED,
                f"the logits of step {len(self._steps)} are not finite. Check the model's weights.",
            )
        mask = self._matcher.mask() if self._matcher else None
        allowed = _allowed(mask, len(logits))
        scores = logits[allowed]
        chosen = choose(scores, self._parameters, len(self._steps))
        token, score = int(allowed[chosen]), scores[chosen]
        shares = np.exp(scores - scores.max())
        probability = shares[chosen] / shares.sum(dtype=np.float64)
        scores[chosen] = -np.inf
        second = int(scores.argmax()) if len(allowed) > 1 else None

        self._stopped = token in self._vocabulary.end_token_ids
        if not self._stopped:
            self._text += self._vocabulary.token_bytes[token]
            if self._matcher:
                self._matcher.advance(token)
        self._drafter.observe(token)
        self._digest.update(digest := row_digest(logits))
        self._steps.append(
            Step(
                chosen=self._choice(token),
                runner_up=None if second is None else self._choice(int(allowed[second])),
                margin=None if second is None else float(score) - float(scores[second]),
                probability=round(float(probability), 6),
                end=len(self._text),
                mask_digest=hashlib.sha256(mask or b"").hexdigest()[:SHORT_DIGEST],
                logits_digest=digest.hex()[:SHORT_DIGEST],
            )
        )
        return token

    def result(self, conditions: Conditions) -> Answer:
        return Answer(
            text=self._text.decode(errors="replace"),
            finish_reason="stop" if self._stopped else "length",
            steps=tuple(self._steps),
            logits_digest=self._digest.hexdigest(),
            digest_scheme=DIGEST_SCHEME,
            conditions=conditions,
        )

    def _choice(self, token: int) -> Choice:
        text = self._vocabulary.token_bytes[token].decode(errors="replace")
        return Choice(token_id=token, text=text)


class Replayer:
    """Checks a stored answer. Its tokens are all known, so they can be prefilled like a prompt."""

    def __init__(
        self,
        answer: Answer,
        parameters: Parameters,
        matcher: Matcher | None,
        *,
        grammar_failed: bool,
    ) -> None:
        self._parameters = parameters
        self._answer, self._tokens, self._matcher = answer, answer.token_ids, matcher
        self._step = 0
        self._digest = hashlib.sha256()
        self._numerics_differ_at: int | None = None
        self._choices_differ_at = 0 if grammar_failed else None

    @property
    def finished(self) -> bool:
        return self._step == len(self._tokens)

    def draft(self, limit: int, threshold: float) -> list[int]:
        return self._tokens[self._step : -1][:limit]

    def consume(self, logits: Logits) -> int:
        stored, token = self._answer.steps[self._step], self._tokens[self._step]
        self._digest.update(digest := row_digest(logits))
        if self._numerics_differ_at is None and digest.hex()[:SHORT_DIGEST] != stored.logits_digest:
            self._numerics_differ_at = self._step
        if self._choices_differ_at is None and not self._wins(token, logits):
            self._choices_differ_at = self._step
        self._step += 1
        return token

    def result(self, conditions: Conditions) -> Comparison:
        digest = self._digest.hexdigest()
        return Comparison(
            logits_digest=digest,
            numerics_match=self._numerics_differ_at is None
            and digest == self._answer.logits_digest,
            numerics_differ_at=self._numerics_differ_at,
            choices_match=self._choices_differ_at is None,
            choices_differ_at=self._choices_differ_at,
        )

    def _wins(self, token: int, logits: Logits) -> bool:
        try:
            allowed = _allowed(self._matcher.mask() if self._matcher else None, len(logits))
            if allowed[choose(logits[allowed], self._parameters, self._step)] != token:
                return False
            if self._matcher and self._step + 1 < len(self._tokens):
                self._matcher.advance(token)
        except InferenceError:
            return False
        return True


class LogitsCollector:
    """Collects the logits after each token of a text. The first token serves as the prompt."""

    def __init__(self, tokens: list[int]) -> None:
        self._tokens = tokens
        self._rows: list[Logits] = []

    @property
    def finished(self) -> bool:
        return len(self._rows) == len(self._tokens)

    def draft(self, limit: int, threshold: float) -> list[int]:
        return self._tokens[len(self._rows) + 1 :][:limit]

    def consume(self, logits: Logits) -> int:
        self._rows.append(logits.copy())
        return self._tokens[len(self._rows) % len(self._tokens)]  # The last is never run.

    def result(self, conditions: Conditions) -> Logits:
        return np.stack(self._rows)


def row_digest(logits: Logits) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(logits, "<f4").data).digest()


def _allowed(mask: bytes | None, size: int) -> NDArray[np.intp]:
    if mask is None:
        return np.arange(size)
    bits = np.unpackbits(np.frombuffer(mask, np.uint8), count=size, bitorder="little")
    return np.flatnonzero(bits.view(np.bool_))
