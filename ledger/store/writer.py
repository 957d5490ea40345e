"""Writes a group of appends in one transaction. Each succeeds or fails on its own."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, func, literal_column, select, union_all

from ledger.database.id_lists import each, each_pair, is_among, pack_ids, pack_pairs
from ledger.database.statements import Statement
from ledger.database.tables import events, is_erasure, is_outcome, parts
from ledger.format.envelope import Draft, Envelope, timestamp
from ledger.format.events import ERASURES, ClockReset, ExtractionConcluded, ExtractionFailed
from ledger.store import clock
from ledger.store.append import AppendRequest
from ledger.store.head import Head, lock_head
from ledger.store.inserts import PartRow, insert
from onrecord.errors import Code, ConflictError, LedgerError
from onrecord.proofs.merkle import leaf_hash

_OUTCOMES = (ExtractionConcluded, ExtractionFailed)

_DELETE_PARTS = Statement(parts.delete().where(is_among(parts.c.owner, "owners")))


def _lookups() -> Any:
    """One query for all the state that a group is checked against, as (lookup, id, value) rows."""

    def lookup(name: str, value: ColumnElement[Any], key: ColumnElement[str], *where: Any) -> Any:
        ids = each(name)
        found = select(value.cast(Text)).where(key == ids, *where).scalar_subquery()
        return select(literal_column(f"'{name}'"), ids, found)

    refs = each_pair("refs")
    same = parts.c.owner == refs.c.key, parts.c.commitment == refs.c.value
    stored = select(parts.c.commitment).where(*same).scalar_subquery()
    return union_all(
        lookup("streams", func.max(events.c.stream_version), events.c.stream),
        lookup("subjects", func.max(events.c.position), events.c.subject),
        lookup("erased", func.max(events.c.subject), events.c.subject, is_erasure),
        lookup("finished", func.max(events.c.type), events.c.stream, is_outcome),
        select(literal_column("'stored'"), refs.c.key, stored),
    )


_LOOKUPS = Statement(_lookups())


def write(
    connection: Connection, group: Sequence[AppendRequest]
) -> Iterator[tuple[AppendRequest, list[Envelope] | Exception]]:
    writer = _Writer(connection, group)
    for append in group:
        yield append, writer.add(append)
    writer.flush()


class _Writer:
    """Holds the head lock, and tracks the ledger's state as appends are accepted."""

    def __init__(self, connection: Connection, group: Sequence[AppendRequest]) -> None:
        self._connection = connection
        parameters = _lookup_parameters(group)
        self._head = lock_head(connection)
        self._clocks = clock.read_for_append(connection, self._head.time)
        self._reading = timestamp(self._clocks.now)
        self._time = max(self._reading, self._head.time)
        self._is_behind = self._clocks.is_behind

        known: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for name, key, value in _LOOKUPS.run(connection, parameters):
            if value is not None:
                known[name].append((key, value))
        self._versions = {stream: int(last) for stream, last in known["streams"]}
        self._positions = {subject: int(last) for subject, last in known["subjects"]}
        self._erased = {owner for owner, _ in known["erased"]}
        self._finished = {stream for stream, _ in known["finished"]}
        self._stored = set(known["stored"])

        self._new_events: list[Envelope] = []
        self._new_parts: list[PartRow] = []

    def add(self, append: AppendRequest) -> list[Envelope] | Exception:
        try:
            self._check_conflicts(append)
            self._check_references(append)
        except LedgerError as error:
            return error
        if append.also:
            self.flush()
            savepoint = self._connection.begin_nested()
            try:
                append.also(self._connection)
            except Exception as error:
                # If the whole transaction was lost, as on a full disk, the whole group fails.
                if not self._in_transaction():
                    raise
                savepoint.rollback()
                return error
            savepoint.commit()
        accepted = [self._accept(append, draft) for draft in append.drafts]
        if self._is_behind:
            clock.log.warning(self._clocks.describe_behind())
        return accepted

    def flush(self) -> None:
        if not self._new_events:
            return
        kept = [row for row in self._new_parts if row.owner not in self._erased]
        insert(self._connection, self._new_events, kept, self._head)
        if erased := [e.subject for e in self._new_events if type(e.event) in ERASURES]:
            _DELETE_PARTS.run(self._connection, {"owners": pack_ids(erased)})
        self._new_events, self._new_parts = [], []

    def _in_transaction(self) -> bool:
        if self._connection.invalidated:
            return False
        return getattr(self._connection.connection.driver_connection, "in_transaction", True)

    def _check_conflicts(self, append: AppendRequest) -> None:
        for subject, seen in append.unchanged.items():
            if (last := self._positions.get(subject, -1)) > seen:
                raise ConflictError(f"{subject} has changed since it was read (event {last}).")
        ending = set()
        for event, _ in append.drafts:
            if type(event) in _OUTCOMES:
                if (stream := event.stream) in self._finished or stream in ending:
                    raise ConflictError(f"The extraction {stream} already has an outcome.")
                ending.add(stream)

    def _check_references(self, append: AppendRequest) -> None:
        for draft in append.drafts:
            for ref in draft.parts:
                is_known = ref.key in self._stored or ref.key in append.parts
                if not is_known and ref.owner not in self._erased:
                    raise LedgerError(
                        Code.UNKNOWN_PART,
                        f"{type(draft.event).__name__} refers to a part of {ref.owner!r} that is "
                        f"neither stored nor given: {ref.commitment}.",
                    )

    def _accept(self, append: AppendRequest, draft: Draft) -> Envelope:
        position, version = self._head.size, self._versions.get(draft.event.stream, -1) + 1
        if type(draft.event) is ClockReset and self._is_behind:
            self._time, self._is_behind = self._reading, False
        reading = self._reading if self._is_behind else None
        envelope = draft.seal(position, version, self._time, append.actor, self._head.hash, reading)
        self._head = Head(position + 1, leaf_hash(envelope.raw).hex(), self._time)
        self._new_events.append(envelope)
        self._versions[envelope.stream] = version
        self._positions[envelope.subject] = position
        if type(draft.event) in _OUTCOMES:
            self._finished.add(envelope.stream)
        elif type(draft.event) in ERASURES:
            self._erased.add(envelope.subject)
        for ref in draft.parts:
            if (part := append.parts.get(ref.key)) and ref.key not in self._stored:
                self._stored.add(ref.key)
                row = PartRow(ref.commitment, part.owner, position, part.salt, part.content)
                self._new_parts.append(row)
        return envelope


def _lookup_parameters(group: Sequence[AppendRequest]) -> dict[str, str]:
    drafts = [draft for append in group for draft in append.drafts]
    refs = {ref.key for draft in drafts for ref in draft.parts}
    return {
        "streams": pack_ids({event.stream for event, _ in drafts}),
        "subjects": pack_ids({subject for append in group for subject in append.unchanged}),
        "erased": pack_ids({owner for owner, _ in refs}),
        "finished": pack_ids({event.stream for event, _ in drafts if type(event) in _OUTCOMES}),
        "refs": pack_pairs(refs),
    }
