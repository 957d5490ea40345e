"""Events of the ledger's clock."""

from typing import ClassVar

from ledger.format.events.base import Event, event_type
from ledger.format.parts import PartRef

CLOCK = "clock"


@event_type
class ClockReset(Event):
    """The ledger's time had run ahead. This event alone may be earlier than the one before."""

    subject: ClassVar[str] = CLOCK
    reason: PartRef
