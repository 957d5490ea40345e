"""The envelope: an event with its place in the ledger, and the exact bytes that are hashed."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache
from json.encoder import encode_basestring as _quote
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from pydantic import Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError, with_config
from pydantic_core import from_json
from typing_extensions import TypedDict

from ledger.format.canonical import canonical_json
from ledger.format.events import EVENT_TYPES, Event
from ledger.format.parts import PartRef
from ledger.format.value import Value
from onrecord.errors import Code, LedgerError

FORMAT = 1

# The `previous` of the event at position 0.
NO_PREVIOUS = "0" * 64

# (type, version) -> the function that turns data of that version into data of the next.
UPCASTS: dict[tuple[str, int], Callable[[dict[str, Any]], dict[str, Any]]] = {}

# In canonical order the type comes last. Knowing it beforehand, one pass reads a whole envelope.
_BY_ENDING = {
    f',"type":"{name}","type_version":{kind.type_version}}}'.encode(): kind
    for name, kind in EVENT_TYPES.items()
}
_TIME = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}(:[0-9]{2}){2}\.[0-9]{6}Z$"

D = TypeVar("D")


@with_config(strict=True, extra="forbid")
class _Stored(TypedDict, Generic[D]):
    format: Annotated[int, Field(ge=FORMAT, le=FORMAT)]
    position: NonNegativeInt
    subject: str
    stream: str
    stream_version: NonNegativeInt
    type: str
    type_version: PositiveInt
    time: Annotated[str, Field(pattern=_TIME)]
    actor: str
    previous: str
    data: D


class Envelope(NamedTuple):
    position: int
    subject: str
    stream: str
    stream_version: int
    """Counts a stream's events from 0."""
    type: str
    type_version: int
    """As stored. `event` is always of the current version."""
    time: str
    actor: str
    previous: str
    """The Merkle leaf hash of the envelope before, in hex."""
    event: Event
    raw: bytes

    @property
    def parts(self) -> tuple[PartRef, ...]:
        return part_refs(self.event)

    @classmethod
    def from_bytes(cls, raw: bytes) -> "Envelope":
        if not isinstance(raw, bytes):
            raise _damaged("it is not stored as bytes")
        current = _BY_ENDING.get(raw[raw.rfind(b',"type":') :])
        try:
            stored = _reader(current)(raw)
            event = stored["data"] if current else _upcast(stored)
        except ValidationError as error:
            raise _refusal(raw, error) from None
        if stored["subject"] != event.subject or stored["stream"] != event.stream:
            raise _damaged("its subject or stream is not that of its data")
        return cls(
            stored["position"],
            stored["subject"],
            stored["stream"],
            stored["stream_version"],
            stored["type"],
            stored["type_version"],
            stored["time"],
            stored["actor"],
            stored["previous"],
            event,
            raw,
        )


class Draft(NamedTuple):
    """As much of an envelope as can be written before its place in the ledger is known."""

    event: Event
    subject: str
    stream: str
    parts: tuple[PartRef, ...]
    data: bytes

    @classmethod
    def of(cls, event: Event) -> "Draft":
        try:
            data = canonical_json(event.model_dump())
        except ValueError as error:
            detail = f"Cannot store {type(event).__name__}: {error}."
            raise LedgerError(Code.BAD_EVENT, detail) from None
        return cls(event, event.subject, event.stream, part_refs(event), data)

    def seal(self, position: int, version: int, time: str, actor: str, previous: str) -> Envelope:
        event, subject, stream = self.event, self.subject, self.stream
        name, type_version = type(event).__name__, event.type_version
        # The keys in canonical order.
        before = f'{{"actor":{_quote(actor)},"data":'
        after = (
            f',"format":{FORMAT},"position":{position},"previous":{_quote(previous)}'
            f',"stream":{_quote(stream)},"stream_version":{version},"subject":{_quote(subject)}'
            f',"time":{_quote(time)},"type":"{name}","type_version":{type_version}}}'
        )
        raw = before.encode() + self.data + after.encode()
        header = position, subject, stream, version, name, type_version, time, actor, previous
        return Envelope(*header, event, raw)


def part_refs(event: Event) -> tuple[PartRef, ...]:
    """Every part that an event names, at any depth, once each."""
    found: dict[tuple[str, str], PartRef] = {}
    _collect(vars(event).values(), found)
    return tuple(found.values())


def timestamp(time: datetime) -> str:
    """RFC 3339 of fixed width, so that text order is time order."""
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _collect(values: Iterable[object], found: dict[tuple[str, str], PartRef]) -> None:
    for value in values:
        if value is None or isinstance(value, (str, int)):
            continue
        if isinstance(value, (tuple, list)):
            _collect(value, found)
        elif isinstance(value, PartRef):
            found[value.key] = value
        elif isinstance(value, dict):
            _collect(value.values(), found)
        elif isinstance(value, Value):
            _collect(vars(value).values(), found)


@cache
def _reader(kind: type[Event] | None) -> Callable[[bytes], _Stored[Any]]:
    data: Any = kind or dict[str, Any]
    return TypeAdapter(_Stored[data]).validator.validate_json


def _upcast(stored: _Stored[dict[str, Any]]) -> Event:
    name, stored_version, data = stored["type"], stored["type_version"], stored["data"]
    kind = EVENT_TYPES.get(name)
    if kind is None or stored_version > kind.type_version:
        raise _too_new(f"Event {stored['position']} is a {name} v{stored_version}")
    for version in range(stored_version, kind.type_version):
        data = UPCASTS[name, version](data)
    return kind.model_validate(data)


def _refusal(raw: bytes, error: ValidationError) -> LedgerError:
    try:
        version = from_json(raw)["format"]
    except (ValueError, TypeError, KeyError):
        version = None
    if isinstance(version, int) and version > FORMAT:
        return _too_new(f"An envelope has format {version}")
    first = error.errors()[0]
    return _damaged(" ".join([*map(str, first["loc"]), f"({first['msg']})"]))


def _too_new(what: str) -> LedgerError:
    return LedgerError(
        Code.LEDGER_TOO_NEW, f"{what}, which this onrecord does not know. Upgrade it."
    )


def _damaged(why: str) -> LedgerError:
    return LedgerError(Code.DAMAGED, f"An envelope cannot be read: {why}.")
