"""What is read from a server's response. The response itself is stored whole."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError

from inference.decoding.reported import MASKED, Report, Token
from inference.engine import Value
from inference.model.vocabulary import REPLACEMENT, SURROGATES

Text = Annotated[str, AfterValidator(lambda text: SURROGATES.sub(REPLACEMENT, text))]


class _Token(Value):
    token: Text
    logprob: float | None = Field(default=None, le=1)
    bytes: list[Annotated[int, Field(ge=0, le=255)]] | None = None

    def read(self) -> Token:
        spelling = self.token.encode() if self.bytes is None else bytes(self.bytes)
        return Token(None, spelling, MASKED if self.logprob is None else max(self.logprob, MASKED))


class _Step(_Token):
    top_logprobs: list[_Token] | None = None


class _Logprobs(Value):
    content: list[_Step] | None = None


class _Message(Value):
    content: Text | None = None


class _Choice(Value):
    message: _Message
    finish_reason: Text | None = None
    logprobs: _Logprobs | None = None


class _Details(Value):
    cached_tokens: int | None = None


class _Usage(Value):
    prompt_tokens_details: _Details | None = None


class Completion(Value):
    choices: list[_Choice] = Field(min_length=1)
    model: Text | None = None
    system_fingerprint: Text | None = None
    usage: _Usage | None = None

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
        details = self.usage and self.usage.prompt_tokens_details
        return details.cached_tokens if details else None

    @property
    def reports(self) -> list[Report]:
        logprobs = self.choices[0].logprobs
        reports = [
            Report(step.read(), [token.read() for token in step.top_logprobs or ()])
            for step in (logprobs and logprobs.content) or ()
        ]
        # vLLM spells its end token out, though the text does not hold it.
        if reports and _spelled(reports[:-1]) == self.text.encode():
            end = reports[-1].chosen.spelling

            def blank(token: Token) -> Token:
                return token._replace(spelling=b"") if token.spelling == end else token

            return [Report(blank(chosen), list(map(blank, top))) for chosen, top in reports]
        return reports

    def is_spelled_by(self, reports: list[Report]) -> bool:
        """Not so if the server trimmed the text, or left a model's reasoning out of it."""
        return _spelled(reports) == self.text.encode()


def message_of(response: str) -> str:
    """What the body of an error says, in a line."""
    said: Any = response
    try:
        said = json.loads(response)
        for key in ("error", "message"):
            said = said.get(key, said) if isinstance(said, dict) else said
    except (ValueError, RecursionError):
        pass
    return SURROGATES.sub(REPLACEMENT, " ".join(str(said).split())[:300])


def _spelled(reports: list[Report]) -> bytes:
    return b"".join(report.chosen.spelling for report in reports)
