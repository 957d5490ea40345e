"""A stored call, read back as the request that was made and the answer that was given."""

from dataclasses import dataclass

from app.state.record import CallInputs
from inference.engine import Answer, Remote, Request, Segment
from ledger.format.contents import Contents, Note
from ledger.format.events import ModelAnswered


class Failure(Note):
    """Why a call has no answer."""

    code: str
    remote: Remote | None = None


@dataclass(frozen=True)
class StoredCall:
    recipe: CallInputs
    answer: Answer
    request: Request | None
    """None if a turn of the prompt, a precedent's, is erased or withheld."""


def load_call(call: ModelAnswered, contents: Contents) -> StoredCall | None:
    """None if the engine gave no answer, or the document has been erased."""
    contents.preload([*call.prompt, call.recipe])
    recipe, answer = contents.get(call.recipe, CallInputs), contents.get(call.answer, Answer)
    if recipe is None or answer is None:
        return None
    prompt = tuple(filter(None, (contents.get(ref, Segment) for ref in call.prompt)))
    request = Request(prompt=prompt, grammar=recipe.grammar, parameters=recipe.parameters)
    return StoredCall(recipe, answer, request if len(prompt) == len(call.prompt) else None)
