"""Events of a document's life: arrival, withdrawal, holds and erasure."""

from ledger.format.events.base import Event, event_type
from ledger.format.parts import PartRef


class DocumentEvent(Event):
    document_id: str

    @property
    def subject(self) -> str:
        return self.document_id


@event_type
class DocumentReceived(DocumentEvent):
    file: PartRef
    label: PartRef
    retention_days: int = 0
    """The minimum retention in force on arrival. A later setting can only lengthen it."""
    erase_after_days: int | None = None
    """As its sender asked, in place of any schedule's."""


@event_type
class DocumentRead(DocumentEvent):
    reader: str
    reading: PartRef


@event_type
class DocumentWithdrawn(DocumentEvent):
    reason: PartRef


@event_type
class DocumentReinstated(DocumentEvent):
    reason: PartRef


@event_type
class HoldPlaced(DocumentEvent):
    hold_id: str
    reason: PartRef


@event_type
class HoldReleased(DocumentEvent):
    hold_id: str
    reason: PartRef


@event_type
class DocumentErased(DocumentEvent):
    """Appending this deletes every part that the document owns."""

    reason: PartRef
    """Owned by the actor, so that it outlives the document."""
