"""Loads a stored model call as its request and its answer."""

from dataclasses import dataclass

from app.extraction.choose.context import Context
from inference.engine import Answer, Parameters, Remote, Request, Segment
from ledger.format.contents import Contents, Note
from ledger.format.events import ModelAnswered
from ledger.format.value import Value


class CallInputs(Value):
    """A call's inputs other than its prompt. Events refer to it by the key `recipe`."""

    grammar: str | None
    parameters: Parameters
    context: Context


class Failure(Note):
    """The error stored for a call that got no answer."""

    code: str
    remote: Remote | None = None


@dataclass(frozen=True)
class StoredCall:
    inputs: CallInputs
    answer: Answer
    request: Request | None
    """None if a precedent's turns in the prompt are erased or withheld."""


def load_call(call: ModelAnswered, contents: Contents) -> StoredCall | None:
    """Returns None if the engine gave no answer, or the document has been erased."""
    contents.preload([*call.prompt, call.recipe])
    inputs, answer = contents.get(call.recipe, CallInputs), contents.get(call.answer, Answer)
    if inputs is None or answer is None:
        return None
    prompt = tuple(filter(None, (contents.get(ref, Segment) for ref in call.prompt)))
    request = Request(prompt=prompt, grammar=inputs.grammar, parameters=inputs.parameters)
    return StoredCall(inputs, answer, request if len(prompt) == len(call.prompt) else None)
