"""Request validation that every engine applies."""

import math

from inference.engine import Parameters
from inference.errors import InferenceError
from onrecord.errors import Code


def check_parameters(parameters: Parameters) -> None:
    if not 0 <= parameters.temperature < math.inf or parameters.max_tokens < 1:
        raise InferenceError(
            Code.BAD_REQUEST,
            f"cannot decode with temperature {parameters.temperature} and max_tokens "
            f"{parameters.max_tokens}. Use a temperature of 0 or more, and 1 token or more.",
        )


def check_fit(prompt_tokens: int, max_tokens: int, context_length: int) -> None:
    if prompt_tokens + max_tokens > context_length:
        raise InferenceError(
            Code.PROMPT_TOO_LONG,
            f"a prompt of {prompt_tokens} tokens and an answer of up to {max_tokens} do not fit "
            f"the context of {context_length}. Shorten one of them.",
        )


def check_tokens(tokens: list[int], name: str, vocabulary_size: int, model: str) -> None:
    if not tokens or not 0 <= min(tokens) <= max(tokens) < vocabulary_size:
        raise InferenceError(Code.BAD_REQUEST, f"{name} is empty or has tokens that {model} lacks.")
