"""Sets a run of events against the parts table, for `verify`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, case, func, select

from ledger.database.id_lists import each, each_pair, is_among, pack_ids, packed_pairs
from ledger.database.statements import Statement
from ledger.database.tables import events, is_erasure, parts
from ledger.format.envelope import Envelope
from ledger.format.events import DocumentErased
from ledger.format.parts import commitment_to
from onrecord.errors import VerificationError

# Larger contents are fetched one at a time, which bounds the memory that a batch takes.
_INLINE_BYTES = 16_384

_ROWS = select(
    parts.c.commitment,
    parts.c.owner,
    parts.c.position,
    parts.c.salt,
    case((func.length(parts.c.content) <= _INLINE_BYTES, parts.c.content)),
)
_CONTENT = select(parts.c.content).where(
    parts.c.owner == bindparam("owner"), parts.c.commitment == bindparam("commitment")
)
_refs = each_pair("refs")
_ELSEWHERE = select(
    _refs.c.key,
    _refs.c.value,
    select(parts.c.position)
    .where(parts.c.owner == _refs.c.key, parts.c.commitment == _refs.c.value)
    .limit(1)
    .scalar_subquery(),
)
_ERASED = select(events.c.subject).where(is_among(events.c.subject, "owners"), is_erasure)
_owner = each("owners")
_STILL_OWNING = select(_owner).where(
    select(parts.c.owner).where(parts.c.owner == _owner).limit(1).scalar_subquery().is_not(None)
)


class PartTally(NamedTuple):
    intact: int = 0
    erased: int = 0
    unplaced: Sequence[object] = ()
    """Commitments of parts that are filed under no event at all."""


class _Stored(NamedTuple):
    position: object
    intact: bool = True


def verify_parts(
    connection: Connection, envelopes: Sequence[Envelope], within: Sequence[ColumnElement[bool]]
) -> PartTally:
    """Check the parts that these events name, and that `within` selects no other.

    A part's content is hashed once, with the event that brought it. A later event that names it
    needs only to find it filed earlier.
    """
    named = [(envelope, envelope.parts) for envelope in envelopes]
    stored = _brought(connection, within)
    unclaimed = set(stored)

    others = {ref.key for _, refs in named for ref in refs} - unclaimed
    rows = connection.execute(_ELSEWHERE, {"refs": packed_pairs(others)})
    for owner, commitment, position in rows:
        if position is not None:
            stored[owner, commitment] = _Stored(position)
    bereft = {owner for owner, _ in others - stored.keys()}
    erased = set(connection.scalars(_ERASED, {"owners": pack_ids(bereft)}))
    erasures = [e.subject for e in envelopes if type(e.event) is DocumentErased]
    survivors = set(connection.scalars(_STILL_OWNING, {"owners": pack_ids(erasures)}))

    num_intact, num_erased = len(unclaimed), 0
    for envelope, refs in named:
        for ref in refs:
            found = stored.get(key := ref.key)
            if found is None and ref.owner in erased:
                num_erased += ref.owner == envelope.subject
            elif found is None:
                raise _bad(envelope, ref.commitment, "is missing, and its owner was not erased")
            elif not found.intact:
                raise _bad(envelope, ref.commitment, "does not match its commitment")
            elif found.position == envelope.position:
                unclaimed.discard(key)
            elif not _is_before(found.position, envelope) or key in unclaimed:
                raise _bad(envelope, ref.commitment, "is filed under another event")
        if envelope.subject in survivors and type(envelope.event) is DocumentErased:
            detail = (
                f"Event {envelope.position} erased {envelope.subject}, but a part of it remains."
            )
            raise VerificationError(envelope.position, detail)
    if unclaimed:
        strays = {stored[key].position: key[1] for key in unclaimed}
        for envelope in envelopes:
            if envelope.position in strays:
                raise _bad(envelope, strays[envelope.position], "is not one that it names")
    return PartTally(num_intact, num_erased, [commitment for _, commitment in unclaimed])


def _brought(connection: Connection, within: Sequence[ColumnElement[bool]]) -> dict[Any, _Stored]:
    stored = {}
    rows = Statement(_ROWS.where(*within)).run(connection, {})
    for commitment, owner, position, salt, content in rows:
        if content is None and isinstance(commitment, str) and isinstance(owner, str):
            content = connection.scalar(_CONTENT, {"owner": owner, "commitment": commitment})
        # A second row with the same key is possible once the constraint has been dropped.
        intact = (owner, commitment) not in stored and commitment_to(salt, content) == commitment
        stored[owner, commitment] = _Stored(position, intact)
    return stored


def _is_before(position: object, envelope: Envelope) -> bool:
    return isinstance(position, int) and 0 <= position < envelope.position


def _bad(envelope: Envelope, commitment: object, why: str) -> VerificationError:
    detail = f"Event {envelope.position} is bad: its part {commitment!r:.80} {why}."
    return VerificationError(envelope.position, detail)
