"""Checks the parts table against a range of events."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, case, func, select

from ledger.database.id_lists import each, each_pair, is_among, pack_ids, pack_pairs
from ledger.database.statements import Statement
from ledger.database.tables import events, is_erasure, parts
from ledger.format.envelope import Envelope
from ledger.format.events import ERASURES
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
_POSITIONS = select(
    _refs.c.key,
    _refs.c.value,
    select(parts.c.position)
    .where(parts.c.owner == _refs.c.key, parts.c.commitment == _refs.c.value)
    .limit(1)
    .scalar_subquery(),
)
_ERASED = select(events.c.subject).where(is_among(events.c.subject, "owners"), is_erasure)
_owner = each("owners")
_OWNERS_WITH_PARTS = select(_owner).where(
    select(parts.c.owner).where(parts.c.owner == _owner).limit(1).scalar_subquery().is_not(None)
)


class PartCounts(NamedTuple):
    intact: int = 0
    erased: int = 0
    orphans: Sequence[object] = ()
    """Commitments of parts whose position is that of no event."""


class _PartRow(NamedTuple):
    position: object
    intact: bool = True


def verify_parts(
    connection: Connection, envelopes: Sequence[Envelope], within: Sequence[ColumnElement[bool]]
) -> PartCounts:
    """Checks the parts that these events refer to, and that `within` selects no others.

    A part's content is hashed once, with the event that first stored it. For a later reference it
    is enough that the part is stored at an earlier position.
    """
    named = [(envelope, envelope.parts) for envelope in envelopes]
    stored = _load_parts(connection, within)
    unreferenced = set(stored)

    others = {ref.key for _, refs in named for ref in refs} - unreferenced
    rows = connection.execute(_POSITIONS, {"refs": pack_pairs(others)})
    for owner, commitment, position in rows:
        if position is not None:
            stored[owner, commitment] = _PartRow(position)
    owners_of_missing = {owner for owner, _ in others - stored.keys()}
    erased = set(connection.scalars(_ERASED, {"owners": pack_ids(owners_of_missing)}))
    erasures = [e.subject for e in envelopes if type(e.event) in ERASURES]
    not_fully_erased = set(connection.scalars(_OWNERS_WITH_PARTS, {"owners": pack_ids(erasures)}))

    num_intact, num_erased = len(unreferenced), 0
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
                unreferenced.discard(key)
            elif not _is_before(found.position, envelope) or key in unreferenced:
                raise _bad(envelope, ref.commitment, "is filed under another event")
        if envelope.subject in not_fully_erased and type(envelope.event) in ERASURES:
            detail = (
                f"Event {envelope.position} erased {envelope.subject}, but a part of it remains."
            )
            raise VerificationError(envelope.position, detail)
    if unreferenced:
        strays = {stored[key].position: key[1] for key in unreferenced}
        for envelope in envelopes:
            if envelope.position in strays:
                raise _bad(envelope, strays[envelope.position], "is not one that it names")
    return PartCounts(num_intact, num_erased, [commitment for _, commitment in unreferenced])


def _load_parts(
    connection: Connection, within: Sequence[ColumnElement[bool]]
) -> dict[Any, _PartRow]:
    stored = {}
    rows = Statement(_ROWS.where(*within)).run(connection, {})
    for commitment, owner, position, salt, content in rows:
        if content is None and isinstance(commitment, str) and isinstance(owner, str):
            content = connection.scalar(_CONTENT, {"owner": owner, "commitment": commitment})
        # A second row with the same key is possible once the constraint has been dropped.
        intact = (owner, commitment) not in stored and commitment_to(salt, content) == commitment
        stored[owner, commitment] = _PartRow(position, intact)
    return stored


def _is_before(position: object, envelope: Envelope) -> bool:
    return isinstance(position, int) and 0 <= position < envelope.position


def _bad(envelope: Envelope, commitment: object, why: str) -> VerificationError:
    detail = f"Event {envelope.position} is bad: its part {commitment!r:.80} {why}."
    return VerificationError(envelope.position, detail)
