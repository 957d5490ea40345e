"""Calls of the stages that come before and after generation. They are stored alike."""

from ledger.format.events.base import event_type
from ledger.format.events.extractions import ModelAnswered
from ledger.format.parts import PartRef


@event_type
class HeadAnswered(ModelAnswered):
    """A head scored the document's candidates, on the hidden states of one pass of the model."""

    head_id: str
    fields: tuple[str, ...]
    inputs: PartRef
    """What decides the scores beside the prompt's tokens, the text and the head."""


@event_type
class SecondModelAnswered(ModelAnswered):
    """The extractor's second model was asked for the fields that were still in doubt."""
