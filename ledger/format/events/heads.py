"""Events of heads: linear scorers on a model's hidden states, fitted to reviewed documents."""

from typing import ClassVar

from ledger.format.events.base import Event, event_type
from ledger.format.events.documents import DocumentErased
from ledger.format.parts import PartRef

HEADS = "heads"


class HeadEvent(Event):
    subject: ClassVar[str] = HEADS
    head_id: str


@event_type
class HeadFitted(HeadEvent):
    extractor: str
    extractor_version: int
    engine_id: str
    model_weights: str
    numerics_version: int
    """The engine that it was fitted on, and the two things that decide that engine's states."""
    fields: tuple[str, ...]
    """The fields that it is to be used for."""
    num_documents: int
    """How many reviewed documents it learned from."""
    lineage: PartRef
    """Owned by the extractor version, so that it outlives the weights."""
    weights: PartRef
    """Owned by the head."""

    @property
    def states(self) -> tuple[str, int]:
        """Engines that agree on this give the same hidden states."""
        return self.model_weights, self.numerics_version


@event_type
class HeadRetired(HeadEvent):
    reason: PartRef


@event_type
class HeadErased(Event):
    """Appending this deletes the head's weights. It follows the head's retirement."""

    head_id: str
    reason: PartRef

    @property
    def subject(self) -> str:
        """The store deletes the parts that an erasure's subject owns."""
        return self.head_id


ERASURES = (DocumentErased, HeadErased)
"""The events with which the store deletes parts. The database's triggers name them too."""
