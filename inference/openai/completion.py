"""Parses a chat completion response. The response itself is stored whole."""

import json
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError

from inference.decoding.top_logprobs import MASKED, StepLogprobs, TokenLogprob
from inference.engine import Value
from inference.model.vocabulary import REPLACEMENT, SURROGATES
from inference.openai.alignment import align

Text = Annotated[str, AfterValidator(lambda text: SURROGATES.sub(REPLACEMENT, text))]


class _Token(Value):
    token: Text
    logprob: float | None = Field(default=None, le=1)
    bytes: list[Annotated[int, Field(ge=0, le=255)]] | None = None

    def read(self) -> TokenLogprob:
        spelling = self.token.encode() if self.bytes is None else bytes(self.bytes)
        return TokenLogprob(
            None, spelling, MASKED if self.logprob is None else max(self.logprob, MASKED)
        )


class _Step(_Token):
    top_logprobs: list[_Token] | None = None


class _Logprobs(Value):
    content: list[_Step] | None = None


class _Message(Value):
    content: Text | None = None
    refusal: Text | None = None


class _Choice(Value):
    message: _Message = _Message()
    """Azure leaves it out of a filtered answer."""
    finish_reason: Text | None = None
    logprobs: _Logprobs | None = None


class _Details(Value):
    cached_tokens: int | None = None


class Usage(Value):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None

    @property
    def cached_tokens(self) -> int | None:
        return self.prompt_tokens_details.cached_tokens if self.prompt_tokens_details else None


class Completion(Value):
    choices: list[_Choice] = Field(min_length=1)
    model: Text | None = None
    system_fingerprint: Text | None = None
    usage: Usage | None = None

    @classmethod
    def read(cls, response: str) -> "Completion | None":
        try:
            return cls.model_validate(json.loads(response))
        except (ValueError, ValidationError, RecursionError):
            return None

    @property
    def text(self) -> str:
        return self.choices[0].message.content or ""

    @property
    def cached_tokens(self) -> int | None:
        return self.usage.cached_tokens if self.usage else None

    @property
    def reports(self) -> list[StepLogprobs]:
        logprobs = self.choices[0].logprobs
        reports = [
            StepLogprobs(step.read(), [token.read() for token in step.top_logprobs or ()])
            for step in (logprobs and logprobs.content) or ()
        ]
        text = self.text.encode()
        if (aligned := align(reports, text)) is not None:
            return aligned
        # vLLM spells its end token out, though the text does not hold it.
        if reports and (aligned := align(reports[:-1], text)) is not None:
            reports, end = [*aligned, reports[-1]], reports[-1].chosen.spelling

            def blank(token: TokenLogprob) -> TokenLogprob:
                return token._replace(spelling=b"") if token.spelling == end else token

            return [StepLogprobs(blank(chosen), list(map(blank, top))) for chosen, top in reports]
        return reports

    def is_covered_by(self, reports: list[StepLogprobs]) -> bool:
        """Whether the tokens add up to the text. A server may trim it or omit reasoning."""
        return b"".join(report.chosen.spelling for report in reports) == self.text.encode()


def error_message(response: str) -> str:
    """Extracts a one-line message from the body of an error response."""
    message: Any = response
    with suppress(ValueError, RecursionError):
        message = json.loads(response)
        for key in ("error", "message"):
            message = message.get(key, message) if isinstance(message, dict) else message
    return SURROGATES.sub(REPLACEMENT, " ".join(str(message).split())[:300])
