"""Events of the controls on an extractor, and of the record of reads."""

from typing import ClassVar, Literal

from ledger.format.events.base import Event, event_type
from ledger.format.events.catalog import EXTRACTORS
from ledger.format.parts import PartRef
from ledger.format.value import Value

READS = "reads"

DecisionNeeds = Literal["nothing", "accepted", "approved"]


class AmountLimit(Value):
    field: str
    above: str
    """A decimal. It is compared with the field's value, whatever its sign and currency."""


class Controls(Value):
    separate_approver: bool = False
    """A corrected conclusion needs an approval, by somebody who has not corrected it."""
    second_approver: AmountLimit | None = None
    """Above this amount, a conclusion needs the approvals of two people."""
    decision_needs: DecisionNeeds = "nothing"
    """What a conclusion must be before a decision on it is recorded."""
    decide_once: bool = False


@event_type
class ControlsSet(Event):
    """They hold for every version of the name, so that registering another one lifts none."""

    subject: ClassVar[str] = EXTRACTORS
    name: str
    controls: Controls
    reason: PartRef


@event_type
class ReadsSealed(Event):
    """Commits the ledger to the first `size` reads."""

    subject: ClassVar[str] = READS
    size: int
    hash: str
    """The hash of the last of them."""
