"""The event of an upload that was turned away."""

from typing import ClassVar

from ledger.format.events.base import Event, event_type

REFUSALS = "refusals"


@event_type
class UploadRefused(Event):
    """Nothing of the file is kept: not its name, its size or its hash."""

    subject: ClassVar[str] = REFUSALS
    code: str
