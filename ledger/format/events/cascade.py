"""Calls of the stages that come before and after generation. They are stored alike."""

from ledger.format.events.base import event_type
from ledger.format.events.extractions import ModelAnswered


@event_type
class SecondModelAnswered(ModelAnswered):
    """The extractor's second model was asked for the fields that were still in doubt."""
