"""The base class of events, and the registry of event types."""

from typing import ClassVar, TypeVar

from ledger.format.value import Value


class Event(Value):
    type_version: ClassVar[int] = 1

    @property
    def subject(self) -> str:
        """What the event is about. A subject's state is folded from its own events alone."""
        raise NotImplementedError

    @property
    def stream(self) -> str:
        return self.subject


EVENT_TYPES: dict[str, type[Event]] = {}

_E = TypeVar("_E", bound=Event)


def event_type(cls: type[_E]) -> type[_E]:
    """Registers an event type under its class name. The name is stored, so it can never change."""
    if EVENT_TYPES.setdefault(cls.__name__, cls) is not cls:
        raise TypeError(f"The event type {cls.__name__} is already registered.")
    return cls
