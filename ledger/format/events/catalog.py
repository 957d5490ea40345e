"""Events of extractors, engines and models."""

from typing import ClassVar

from ledger.format.events.base import Event, event_type
from ledger.format.parts import PartRef

EXTRACTORS = "extractors"
ENGINES = "engines"


class ExtractorEvent(Event):
    subject: ClassVar[str] = EXTRACTORS
    name: str
    version: int


@event_type
class ExtractorRegistered(ExtractorEvent):
    built_in: bool
    candidate: bool = False
    """A candidate must be requested by version number. The bare name never selects it."""
    definition: PartRef


@event_type
class ExtractorRetired(ExtractorEvent):
    reason: PartRef


@event_type
class ExtractorPromoted(ExtractorEvent):
    """The bare name means this version from now on, and later versions become candidates."""

    reason: PartRef


@event_type
class ThresholdsCalibrated(ExtractorEvent):
    """The thresholds that keep the version's `max_error`, for answers by one model and head."""

    weights: str
    head_id: str | None
    calibration: PartRef


class EngineEvent(Event):
    subject: ClassVar[str] = ENGINES


@event_type
class EngineRegistered(EngineEvent):
    engine_id: str
    fingerprint: str
    model: str
    weights: str
    """The SHA-256 of the weights, or `unknown:` and the name for a model on a server."""
    info: PartRef


@event_type
class EngineProbed(EngineEvent):
    engine_id: str
    passed: bool
    report: PartRef


@event_type
class ModelRetired(EngineEvent):
    """Identifies the model by its weights, whatever name they are loaded under."""

    weights: str
    reason: PartRef
