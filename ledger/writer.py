"""Writing a group of appends in one transaction, each of which stands or falls alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    Text,
    bindparam,
    cast,
    func,
    literal_column,
    select,
    union_all,
)
from sqlalchemy.exc import IntegrityError

from ledger.append import Append
from ledger.envelope import Envelope, timestamp
from ledger.errors import ConflictError, LedgerError
from ledger.events import DocumentErased, ExtractionConcluded, ExtractionFailed
from ledger.head import Head, lock_head
from ledger.ids import each, each_pair, is_among, packed, packed_pairs
from ledger.merkle import leaf_hash
from ledger.statements import Statement
from ledger.tables import events, head, is_erasure, is_outcome, parts

_OUTCOMES = (ExtractionConcluded, ExtractionFailed)

_INSERT_EVENTS = Statement(events.insert())
_INSERT_PARTS = Statement(parts.insert())
_DELETE_PARTS = Statement(parts.delete().where(is_among(parts.c.owner, "owners")))
_MOVE_HEAD = Statement(head.update().values({name: bindparam(name) for name in Head._fields}))


def _lookups() -> CompoundSelect[Any]:
    """(question, id, answer) for all that a group must know: one round trip, one seek an id."""

    def ask(question: str, answer: ColumnElement[Any], key: ColumnElement[str], *where: Any) -> Any:
        ids = each(question)
        found = select(cast(answer, Text)).where(key == ids, *where).scalar_subquery()
        return select(literal_column(f"'{question}'"), ids, found)

    refs = each_pair("refs")
    same = parts.c.owner == refs.c.key, parts.c.commitment == refs.c.value
    owner = select(parts.c.owner).where(*same).scalar_subquery()
    return union_all(
        ask("streams", func.max(events.c.stream_version), events.c.stream),
        ask("subjects", func.max(events.c.position), events.c.subject),
        ask("erased", func.max(events.c.subject), events.c.subject, is_erasure),
        ask("finished", func.max(events.c.position), events.c.stream, is_outcome),
        select(literal_column("'stored'"), refs.c.value, owner),
    )


_LOOKUPS = Statement(_lookups())


def write(
    connection: Connection, group: Sequence[Append]
) -> Iterator[tuple[Append, list[Envelope] | Exception]]:
    writer = _Writer(connection, group)
    for append in group:
        yield append, writer.add(append)
    writer.flush()


class _Writer:
    """Holds the head lock, and what the ledger looks like with the appends accepted so far."""

    def __init__(self, connection: Connection, group: Sequence[Append]) -> None:
        self._connection = connection
        questions = _questions(group)
        self._head = lock_head(connection)
        self._time = max(timestamp(datetime.now(UTC)), self._head.time)

        known: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for question, key, answer in _LOOKUPS.run(connection, questions):
            if answer is not None:
                known[question][key] = answer
        self._versions = {stream: int(last) for stream, last in known["streams"].items()}
        self._positions = {subject: int(last) for subject, last in known["subjects"].items()}
        self._erased = set(known["erased"])
        self._finished = set(known["finished"])
        self._owners = known["stored"]

        self._new_events: list[Envelope] = []
        self._new_parts: list[dict[str, Any]] = []

    def add(self, append: Append) -> list[Envelope] | Exception:
        try:
            self._check_conflicts(append)
            self._check_references(append)
            envelopes, new_head = self._seal(append)
        except LedgerError as refusal:
            return refusal
        if append.also:
            self.flush()
            savepoint = self._connection.begin_nested()
            try:
                append.also(self._connection)
            except Exception as error:
                # Where the whole transaction is lost, as on a full disk, so is the group.
                if not self._in_transaction():
                    raise
                savepoint.rollback()
                return error
            savepoint.commit()
        self._accept(append, envelopes)
        self._head = new_head
        return envelopes

    def flush(self) -> None:
        if not self._new_events:
            return
        connection = self._connection
        new_parts = [row for row in self._new_parts if row["owner"] not in self._erased]
        try:
            _INSERT_EVENTS.run(connection, *map(_row, self._new_events))
            if new_parts:
                _INSERT_PARTS.run(connection, *new_parts)
        except IntegrityError as error:
            cause = str(error.orig).partition("\n")[0]
            detail = f"The ledger disagrees with its head row ({cause}). Run `onrecord verify`."
            raise LedgerError("damaged", detail) from None
        if erased := [e.subject for e in self._new_events if type(e.event) is DocumentErased]:
            _DELETE_PARTS.run(connection, {"owners": packed(erased)})
        _MOVE_HEAD.run(connection, self._head._asdict())
        self._new_events, self._new_parts = [], []

    def _in_transaction(self) -> bool:
        if self._connection.invalidated:
            return False
        return getattr(self._connection.connection.driver_connection, "in_transaction", True)

    def _check_conflicts(self, append: Append) -> None:
        for subject, seen in append.unchanged.items():
            if (last := self._positions.get(subject, -1)) > seen:
                raise ConflictError(f"{subject} has changed since it was read (event {last}).")
        ending = set()
        for event, _ in append.events:
            if type(event) in _OUTCOMES:
                if event.stream in self._finished or event.stream in ending:
                    raise ConflictError(f"The extraction {event.stream} already has an outcome.")
                ending.add(event.stream)

    def _check_references(self, append: Append) -> None:
        for event, refs in append.events:
            for ref in refs:
                given = append.parts.get(ref.commitment)
                owner = self._owners.get(ref.commitment) or (given and given.owner)
                if owner != ref.owner and (owner or ref.owner not in self._erased):
                    raise LedgerError(
                        "unknown_part",
                        f"{type(event).__name__} refers to a part of {ref.owner!r} that is "
                        f"neither stored nor given: {ref.commitment}.",
                    )

    def _seal(self, append: Append) -> tuple[list[Envelope], Head]:
        envelopes, end = [], self._head
        versions: dict[str, int] = {}
        for event, _ in append.events:
            stream = event.stream
            versions[stream] = versions.get(stream, self._versions.get(stream, -1)) + 1
            envelope = Envelope.seal(
                event,
                position=end.size,
                stream_version=versions[stream],
                time=self._time,
                actor=append.actor,
                previous=end.hash,
            )
            envelopes.append(envelope)
            end = Head(end.size + 1, leaf_hash(envelope.raw).hex(), self._time)
        return envelopes, end

    def _accept(self, append: Append, envelopes: list[Envelope]) -> None:
        self._new_events += envelopes
        for envelope, (event, refs) in zip(envelopes, append.events, strict=True):
            self._versions[envelope.stream] = envelope.stream_version
            self._positions[envelope.subject] = envelope.position
            if type(event) in _OUTCOMES:
                self._finished.add(envelope.stream)
            elif type(event) is DocumentErased:
                self._erased.add(envelope.subject)
            for ref in refs:
                part = append.parts.get(ref.commitment)
                if part and ref.commitment not in self._owners:
                    self._owners[ref.commitment] = part.owner
                    self._new_parts.append(
                        {
                            "commitment": ref.commitment,
                            "owner": part.owner,
                            "position": envelope.position,
                            "salt": part.salt,
                            "content": part.content,
                        }
                    )


def _questions(group: Sequence[Append]) -> dict[str, str]:
    new_events = [event for append in group for event, _ in append.events]
    refs = [ref for append in group for _, refs in append.events for ref in refs]
    return {
        "streams": packed({event.stream for event in new_events}),
        "subjects": packed({subject for append in group for subject in append.unchanged}),
        "erased": packed({ref.owner for ref in refs}),
        "finished": packed({event.stream for event in new_events if type(event) in _OUTCOMES}),
        "refs": packed_pairs({(ref.owner, ref.commitment) for ref in refs}),
    }


def _row(envelope: Envelope) -> dict[str, Any]:
    return {
        "position": envelope.position,
        "subject": envelope.subject,
        "stream": envelope.stream,
        "stream_version": envelope.stream_version,
        "type": envelope.type,
        "time": envelope.time,
        "envelope": envelope.raw,
    }
