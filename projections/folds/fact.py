"""A typed event with its position, time and actor."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from ledger.format.envelope import Envelope
from ledger.format.events import Event
from onrecord.errors import LedgerTooNewError

E = TypeVar("E", bound=Event, covariant=True)
T = TypeVar("T", bound=Event)


@dataclass(frozen=True, slots=True)
class Fact(Generic[E]):
    event: E
    position: int
    time: str
    actor: str


def to_fact(event: T, envelope: Envelope) -> Fact[T]:
    """Takes the envelope's event separately, so that it keeps the type that a `match` gave it."""
    return Fact(event, envelope.position, envelope.time, envelope.actor)


def unknown_event(envelope: Envelope) -> LedgerTooNewError:
    """For the last case of every fold: skipping an event would give a wrong state silently."""
    return LedgerTooNewError(f"Event {envelope.position} is a {envelope.type}")
