"""The checks of `verify` that a run of events can pass by itself, in one snapshot."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, case, func, select

from ledger.database.connections import read_transaction
from ledger.database.statements import Statement
from ledger.database.tables import events, parts, tree
from ledger.format.envelope import NO_PREVIOUS, Envelope
from ledger.format.events import SigningKeyRotated
from ledger.store.head import Head, read_head
from ledger.store.ledger import Ledger
from ledger.verify.parts import PartTally, verify_parts
from onrecord.errors import Code, LedgerError, VerificationError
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
    """Events that hold together, and follow from `before`."""

    before: Head
    last: Head
    rotations: list[SigningKeyRotated]
    """All that are known, those before the span included."""
    is_end: bool = False
    leaves: list[bytes] = field(default_factory=list)
    parts: PartTally = field(default_factory=PartTally)
    nodes: dict[Node, object] = field(default_factory=dict)
    """What the tree's table holds for these events, as yet unchecked."""
    tree_size: object = None

    def within(self, column: ColumnElement[int], offset: int = 0) -> list[ColumnElement[bool]]:
        """The ranges of all spans leave out no value, whatever has been written in the column."""
        lower = [column >= self.before.size + offset] if self.before.size else []
        return lower if self.is_end else [*lower, column < self.last.size + offset]


def verify_range(
    ledger: Ledger, before: Head, limit: int, rotations: Sequence[SigningKeyRotated]
) -> EventRange:
    """Checks up to `limit` events and their parts, and the head row if they are the last."""
    span = EventRange(before, before, list(rotations))
    query = _ROWS.where(events.c.position >= before.size) if before.size else _ROWS
    with read_transaction(ledger.database) as connection:
        rows = Statement(query.limit(limit + 1)).run(connection, {})
        envelopes: list[Envelope] = []
        try:
            for row in rows[:limit]:
                envelopes.append(_add(connection, span, row))
            if len(rows) <= limit:
                _check_head(connection, span.last)
                span.is_end = True
        except VerificationError as error:
            # A part of an earlier event may be bad as well, and the first is the one to name.
            try:
                verify_parts(connection, envelopes, span.within(parts.c.position))
            except VerificationError as earlier:
                if earlier.position is not None and earlier.position < (error.position or 0):
                    raise earlier from None
            raise
        span.parts = verify_parts(connection, envelopes, span.within(parts.c.position))
        nodes = connection.execute(select(tree).where(*span.within(tree.c.size, 1)))
        span.nodes = {Node(size, level): digest for size, level, digest in nodes}
        span.tree_size = connection.scalar(select(func.max(tree.c.size)))
    return span


def verify_out_of_turn(ledger: Ledger, positions: range) -> EventRange:
    """Takes the event before on trust, and knows of no earlier rotation."""
    before = START
    if positions.start:
        for envelope in ledger.read(positions.start - 2, 1):
            before = Head(positions.start, leaf_hash(envelope.raw).hex(), envelope.time)
    if before.size != positions.start:
        raise LedgerError(Code.OUT_OF_RANGE, f"The ledger ends before event {positions.start}.")
    return verify_range(ledger, before, len(positions), ())


def _add(connection: Connection, span: EventRange, row: Sequence[Any]) -> Envelope:
    raw, num_predecessors, *columns = row
    position = span.last.size
    if columns[0] != position:
        raise bad(position, f"it is missing, and position {columns[0]} comes in its place")
    envelope = _decode(connection, position, raw)
    for name, value in zip(_COLUMNS, columns, strict=True):
        if getattr(envelope, name) != value:
            raise bad(position, f"its column `{name}` does not match its envelope")
    if envelope.previous != span.last.hash:
        # Either envelope may be the changed one. If this one is vouched for, it is the other.
        if position and _is_vouched_for(connection, position, raw):
            raise bad(position - 1, "its hash is not the one that the next event holds")
        raise bad(position, "it does not hold the hash of the event before")
    if envelope.time < span.last.time:
        raise bad(position, "its time is earlier than that of the event before")
    if envelope.stream_version and num_predecessors != 1:
        raise bad(position, "its stream skips a version")
    if type(envelope.event) is SigningKeyRotated:
        _add_rotation(span.rotations, position, envelope.event)
    span.leaves.append(leaf := leaf_hash(raw))
    span.last = Head(position + 1, leaf.hex(), envelope.time)
    return envelope


def _decode(connection: Connection, position: int, raw: bytes) -> Envelope:
    try:
        return Envelope.from_bytes(raw)
    except LedgerError as error:
        # One changed byte can make an envelope look like a newer program's.
        if error.code != Code.LEDGER_TOO_NEW:
            raise VerificationError(position, f"Event {position} is bad. {error}") from None
        if not _is_vouched_for(connection, position, raw):
            raise bad(position, "its envelope was changed") from None
        raise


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
        raise bad(last.size, f"it is missing, and the head row counts {head.size} events")
    if head.size < last.size:
        raise bad(head.size, f"it stands beyond the {head.size} events of the head row")
    if head != last:
        raise bad(max(last.size - 1, 0), "it does not match the head row")


def _is_vouched_for(connection: Connection, position: int, raw: bytes) -> bool:
    """Whether the next envelope, or else the head row, holds this one's hash."""
    following = connection.scalar(
        select(events.c.envelope).where(events.c.position == position + 1)
    )
    digest = leaf_hash(raw).hex()
    if following is not None:
        return isinstance(following, bytes) and f'"previous":"{digest}"'.encode() in following
    with suppress(LedgerError):
        return read_head(connection).hash == digest
    return False


def bad(position: int, why: str) -> VerificationError:
    return VerificationError(position, f"Event {position} is bad: {why}.")
