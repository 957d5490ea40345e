"""Verifies one range of events by itself, in one snapshot."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, func, select

from ledger.database.connections import read_transaction
from ledger.database.statements import Statement
from ledger.database.tables import events, parts, tree
from ledger.format.envelope import NO_PREVIOUS, Envelope
from ledger.format.events import ClockReset, SigningKeyRotated
from ledger.store.head import Head, read_head
from ledger.store.ledger import Ledger
from ledger.verify.parts import PartCounts, verify_parts
from onrecord.errors import Code, LedgerError, LedgerTooNewError, VerificationError
from onrecord.proofs.merkle import Node, leaf_hash
from onrecord.proofs.trust import Handover, trusted_keys

START = Head(0, NO_PREVIOUS, "")

_COLUMNS = ("position", "subject", "stream", "stream_version", "type", "time")

_earlier = events.alias()
_version_before = case((events.c.stream_version > 0, events.c.stream_version - 1))
_ROWS = select(
    events.c.envelope,
    select(func.count())
    .where(_earlier.c.stream == events.c.stream)
    .where(_earlier.c.stream_version == _version_before)
    .where(_earlier.c.position < events.c.position)
    .scalar_subquery(),
    *(events.c[name] for name in _COLUMNS),
).order_by(events.c.position)


@dataclass
class EventRange:
    """A verified range of events, chained to the head `before`."""

    before: Head
    last: Head
    rotations: list[SigningKeyRotated]
    """All key rotations seen so far, including those before this range."""
    is_end: bool = False
    leaves: list[bytes] = field(default_factory=list)
    parts: PartCounts = field(default_factory=PartCounts)
    nodes: dict[Node, object] = field(default_factory=dict)
    """The stored tree nodes for these events, not yet checked."""
    tree_size: object = None

    def within(self, column: ColumnElement[int], offset: int = 0) -> list[ColumnElement[bool]]:
        """Conditions for this range. The first and last are open-ended, so no row is missed."""
        lower = [column >= self.before.size + offset] if self.before.size else []
        return lower if self.is_end else [*lower, column < self.last.size + offset]


def verify_range(
    ledger: Ledger, before: Head, limit: int, rotations: Sequence[SigningKeyRotated]
) -> EventRange:
    """Checks up to `limit` events and their parts, and the head row if they are the last."""
    checked = EventRange(before, before, list(rotations))
    query = _ROWS.where(events.c.position >= before.size) if before.size else _ROWS
    with read_transaction(ledger.database) as connection:
        rows = Statement(query.limit(limit + 1)).run(connection, {})
        envelopes: list[Envelope] = []
        try:
            for row in rows[:limit]:
                envelopes.append(_verify_event(connection, checked, row))
            if len(rows) <= limit:
                _check_head(connection, checked.last)
                checked.is_end = True
        except VerificationError as error:
            # A part of an earlier event may be bad as well, and the first is the one to name.
            try:
                verify_parts(connection, envelopes, checked.within(parts.c.position))
            except VerificationError as earlier:
                if earlier.position is not None and earlier.position < (error.position or 0):
                    raise earlier from None
            raise
        checked.parts = verify_parts(connection, envelopes, checked.within(parts.c.position))
        nodes = connection.execute(select(tree).where(*checked.within(tree.c.size, 1)))
        checked.nodes = {Node(size, level): digest for size, level, digest in nodes}
        checked.tree_size = connection.scalar(select(func.max(tree.c.size)))
    return checked


def verify_detached(ledger: Ledger, positions: range) -> EventRange:
    """Verifies a range in a worker, trusting the event before it. The caller checks the link."""
    before = START
    if positions.start:
        for envelope in ledger.read(positions.start - 2, 1):
            before = Head(positions.start, leaf_hash(envelope.raw).hex(), envelope.time)
    if before.size != positions.start:
        raise LedgerError(Code.OUT_OF_RANGE, f"The ledger ends before event {positions.start}.")
    return verify_range(ledger, before, len(positions), ())


def _verify_event(connection: Connection, checked: EventRange, row: Sequence[Any]) -> Envelope:
    raw, num_predecessors, *columns = row
    position = checked.last.size
    if columns[0] != position:
        raise bad_event(position, f"it is missing, and position {columns[0]} comes in its place")
    envelope = _decode(connection, position, raw)
    for name, value in zip(_COLUMNS, columns, strict=True):
        if getattr(envelope, name) != value:
            raise bad_event(position, f"its column `{name}` does not match its envelope")
    if envelope.previous != checked.last.hash:
        # If the next event holds this one's hash, it is the event before that was changed.
        if position and _is_chained(connection, position, raw):
            raise bad_event(position - 1, "its hash is not the one that the next event holds")
        raise bad_event(position, "it does not hold the hash of the event before")
    if envelope.time < checked.last.time and type(envelope.event) is not ClockReset:
        raise bad_event(position, "its time is earlier than that of the event before")
    if envelope.stream_version and num_predecessors != 1:
        raise bad_event(position, "its stream skips a version")
    if type(envelope.event) is SigningKeyRotated:
        _add_rotation(checked.rotations, position, envelope.event)
    checked.leaves.append(leaf := leaf_hash(raw))
    checked.last = Head(position + 1, leaf.hex(), envelope.time)
    return envelope


def _decode(connection: Connection, position: int, raw: bytes) -> Envelope:
    try:
        return Envelope.from_bytes(raw)
    except LedgerTooNewError:
        # One changed byte can make an envelope look like a newer program's.
        if not _is_chained(connection, position, raw):
            raise bad_event(position, "its envelope was changed") from None
        raise
    except LedgerError as error:
        raise VerificationError(position, f"Event {position} is bad. {error}") from None


def _add_rotation(
    rotations: list[SigningKeyRotated], position: int, event: SigningKeyRotated
) -> None:
    try:
        if Handover.from_event(event).size > position:
            raise LedgerError(Code.INVALID_NOTE, "Its old key stays in office past its retirement.")
        rotations.append(event)
        trusted_keys(event.new_key, rotations)
    except LedgerError as error:
        raise VerificationError(position, f"Event {position} is bad. {error}") from None


def _check_head(connection: Connection, last: Head) -> None:
    try:
        head = read_head(connection)
    except LedgerError as error:
        raise VerificationError(None, error.detail) from None
    if head.size > last.size:
        raise bad_event(last.size, f"it is missing, and the head row counts {head.size} events")
    if head.size < last.size:
        raise bad_event(head.size, f"it stands beyond the {head.size} events of the head row")
    if head != last:
        raise bad_event(max(last.size - 1, 0), "it does not match the head row")


def _is_chained(connection: Connection, position: int, raw: bytes) -> bool:
    """Whether the next envelope, or else the head row, holds this envelope's hash."""
    following = connection.scalar(
        select(events.c.envelope).where(events.c.position == position + 1)
    )
    digest = leaf_hash(raw).hex()
    if following is not None:
        return isinstance(following, bytes) and f'"previous":"{digest}"'.encode() in following
    with suppress(LedgerError):
        return read_head(connection).hash == digest
    return False


def bad_event(position: int, why: str) -> VerificationError:
    return VerificationError(position, f"Event {position} is bad: {why}.")
