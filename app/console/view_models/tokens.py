"""Splits a model's raw output into its tokens."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass

from app.audit.explain.explanation import CallView
from inference.engine import Step

# In logits. Within this margin the runner-up was over a third as likely as the winner.
NEAR_TIE = 1.0


@dataclass(frozen=True)
class Token:
    text: str
    """Empty for the end token, and for one that only begins a character."""
    step: Step

    @property
    def is_near_tie(self) -> bool:
        return self.step.margin is not None and self.step.margin < NEAR_TIE


def tokens(call: CallView) -> Iterator[Token]:
    """Yields tokens that add up to the raw output; none if the engine reported no steps."""
    output, start = (call.raw_output or "").encode(), 0
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    steps = call.steps or ()
    for number, step in enumerate(steps, 1):
        end = len(output) if number == len(steps) else step.end
        yield Token(decoder.decode(output[start:end]), step)
        start = end
