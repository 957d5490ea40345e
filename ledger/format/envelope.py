"""The envelope: an event with its place in the ledger, and the exact bytes that are hashed.

An envelope is the canonical JSON of `_Fields`. docs/format.md gives the meaning of each key.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, Generic, NamedTuple, NotRequired, TypeVar

from pydantic import Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError, with_config
from pydantic_core import from_json
from typing_extensions import TypedDict

from ledger.format.canonical import canonical_json
from ledger.format.events import EVENT_TYPES, Event
from ledger.format.parts import PartRef
from ledger.format.value import Value
from onrecord.errors import Code, LedgerError, LedgerTooNewError

FORMAT = 1

# The `previous` of the event at position 0.
NO_PREVIOUS = "0" * 64

# (type, version) -> the function that turns data of that version into data of the next.
UPCASTS: dict[tuple[str, int], Callable[[dict[str, Any]], dict[str, Any]]] = {}

# For speed: the type sorts last, so an envelope's suffix tells which class validates its data
# while it is parsed. Validating it afterwards costs `verify` 11% more CPU time.
_TYPE_BY_SUFFIX = {
    f',"type":"{name}","type_version":{cls.type_version}}}'.encode(): cls
    for name, cls in EVENT_TYPES.items()
}
TIME_PATTERN = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}(:[0-9]{2}){2}\.[0-9]{6}Z$"

D = TypeVar("D")


@with_config(strict=True, extra="forbid")
class _Fields(TypedDict, Generic[D]):
    format: Annotated[int, Field(ge=FORMAT, le=FORMAT)]
    position: NonNegativeInt
    subject: str
    stream: str
    stream_version: NonNegativeInt
    type: str
    type_version: PositiveInt
    time: Annotated[str, Field(pattern=TIME_PATTERN)]
    clock: NotRequired[Annotated[str, Field(pattern=TIME_PATTERN)]]
    actor: str
    previous: str
    data: D


class Envelope(NamedTuple):
    position: int
    subject: str
    stream: str
    stream_version: int
    """The event's index in its stream, from 0."""
    type: str
    type_version: int
    """The stored version. `event` is always upcast to the current one."""
    time: str
    actor: str
    previous: str
    """The Merkle leaf hash of the envelope before, in hex."""
    event: Event
    raw: bytes
    clock: str | None = None
    """What the clock read, if it was behind `time`."""

    @property
    def parts(self) -> tuple[PartRef, ...]:
        return part_refs(self.event)

    @classmethod
    def from_bytes(cls, raw: bytes) -> "Envelope":
        """Raises LedgerTooNewError for an unknown format, event type or type version."""
        if not isinstance(raw, bytes):
            raise _damaged("it is not stored as bytes")
        current_type = _TYPE_BY_SUFFIX.get(raw[raw.rfind(b',"type":') :])
        try:
            fields = _parser(current_type)(raw)
            event = fields["data"] if current_type else _upcast(fields)
        except ValidationError as error:
            raise _parse_error(raw, error) from None
        if fields["subject"] != event.subject or fields["stream"] != event.stream:
            raise _damaged("its subject or stream is not that of its data")
        del fields["format"], fields["data"]
        return cls(**fields, event=event, raw=raw)


class Draft(NamedTuple):
    """An event that is known to be storable, and has no position yet."""

    event: Event
    parts: tuple[PartRef, ...]

    @classmethod
    def of(cls, event: Event) -> "Draft":
        try:
            canonical_json(event.model_dump())
        except ValueError as error:
            detail = f"Cannot store {type(event).__name__}: {error}."
            raise LedgerError(Code.BAD_EVENT, detail) from None
        return cls(event, part_refs(event))

    def seal(
        self,
        position: int,
        version: int,
        time: str,
        actor: str,
        previous: str,
        clock: str | None = None,
    ) -> Envelope:
        header: dict[str, Any] = {
            "position": position,
            "subject": self.event.subject,
            "stream": self.event.stream,
            "stream_version": version,
            "type": type(self.event).__name__,
            "type_version": self.event.type_version,
            "time": time,
            "actor": actor,
            "previous": previous,
        }
        if clock:
            header["clock"] = clock
        raw = canonical_json({"format": FORMAT, **header, "data": self.event.model_dump()})
        return Envelope(**header, event=self.event, raw=raw)


def part_refs(event: Event) -> tuple[PartRef, ...]:
    """Every part that an event refers to, at any depth, once each."""
    found: dict[tuple[str, str], PartRef] = {}
    _collect_refs(vars(event).values(), found)
    return tuple(found.values())


def timestamp(time: datetime) -> str:
    """RFC 3339 of fixed width, so that text order is time order."""
    return time.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def _collect_refs(values: Iterable[object], found: dict[tuple[str, str], PartRef]) -> None:
    # For speed, scalars are skipped first. A plain generator costs `verify` 13% more CPU time.
    for value in values:
        if value is None or isinstance(value, (str, int)):
            continue
        if isinstance(value, (tuple, list)):
            _collect_refs(value, found)
        elif isinstance(value, PartRef):
            found[value.key] = value
        elif isinstance(value, dict):
            _collect_refs(value.values(), found)
        elif isinstance(value, Value):
            _collect_refs(vars(value).values(), found)


@cache
def _parser(cls: type[Event] | None) -> Callable[[bytes], dict[str, Any]]:
    data: Any = cls or dict[str, Any]
    return TypeAdapter(_Fields[data]).validator.validate_json


def _upcast(fields: dict[str, Any]) -> Event:
    name, stored_version, data = fields["type"], fields["type_version"], fields["data"]
    cls = EVENT_TYPES.get(name)
    if cls is None or stored_version > cls.type_version:
        raise LedgerTooNewError(f"Event {fields['position']} is a {name} v{stored_version}")
    for version in range(stored_version, cls.type_version):
        data = UPCASTS[name, version](data)
    return cls.model_validate(data)


def _parse_error(raw: bytes, error: ValidationError) -> LedgerError:
    try:
        version = from_json(raw)["format"]
    except (ValueError, TypeError, KeyError):
        version = None
    if isinstance(version, int) and version > FORMAT:
        return LedgerTooNewError(f"An envelope has format {version}")
    first = error.errors()[0]
    return _damaged(" ".join([*map(str, first["loc"]), f"({first['msg']})"]))


def _damaged(why: str) -> LedgerError:
    return LedgerError(Code.DAMAGED, f"An envelope cannot be read: {why}.")
