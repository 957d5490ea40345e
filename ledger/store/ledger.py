"""The append-only store."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from itertools import starmap
from types import MappingProxyType

from sqlalchemy import BigInteger, Connection, Engine, bindparam, select, true

from ledger.database.connections import read_transaction
from ledger.database.id_lists import each_pair, is_among, is_id, pack_ids, pack_pairs
from ledger.database.statements import Statement
from ledger.database.tables import events, is_erasure, parts
from ledger.format.envelope import Envelope
from ledger.format.events import CLOCK, Event
from ledger.format.parts import Part, PartRef, commitment_to
from ledger.store import clock
from ledger.store.append import AppendRequest
from ledger.store.group_commit import GroupCommit
from ledger.store.head import fetch_head, read_head
from onrecord.errors import Code, LedgerError, LedgerTooNewError

DEFAULT_WORKSPACE = "default"

_LAST_POSITION = 2**63 - 1
_DOCUMENT = "doc_"

_limit = bindparam("limit", type_=BigInteger)
_is_after = events.c.position > bindparam("after")
_is_through = events.c.position <= bindparam("through")
_envelopes = select(events.c.position, events.c.envelope)
_parts = select(parts.c.commitment, parts.c.owner, parts.c.salt, parts.c.content)

_READ = Statement(_envelopes.where(_is_after).order_by(events.c.position).limit(_limit))
_ABOUT = Statement(_envelopes.where(is_among(events.c.subject, "subjects")))
_SUBJECTS = Statement(
    select(events.c.subject)
    .distinct()
    .where(events.c.subject > bindparam("after"))
    .order_by(events.c.subject)
    .limit(_limit)
)
_SUBJECTS_BETWEEN = Statement(select(events.c.subject).where(_is_after, _is_through))
_SUBJECT_OF = Statement(
    select(events.c.subject).where(
        events.c.stream == bindparam("stream"), events.c.stream_version == 0
    )
)
_TIME = Statement(select(events.c.time).where(events.c.position == bindparam("position")))
_refs = each_pair("refs")
_referenced = _parts.where(parts.c.owner == _refs.c.key, parts.c.commitment == _refs.c.value)
# Given a plain join, PostgreSQL expects a hundred references, and may scan the table for one.
_one = _referenced.limit(1).lateral()
_PARTS = Statement(_referenced, postgresql=select(_one).select_from(_refs.join(_one, true())))
_ERASED = Statement(select(events.c.subject).where(is_among(events.c.subject, "ids"), is_erasure))
_SAME_CONTENT = _parts.where(
    is_among(parts.c.owner, "owners"), parts.c.content.in_(bindparam("contents", expanding=True))
)


class Ledger:
    """Safe to share between threads. Any number of processes may open the same database."""

    def __init__(
        self, engine: Engine, workspace: str = DEFAULT_WORKSPACE, default: "Ledger | None" = None
    ) -> None:
        self.database = engine
        self.workspace = workspace
        self.default: Ledger = default or self
        """The ledger of the workspace `default`, whose database also lists the workspaces."""
        self.append_listeners: list[Callable[[Envelope], None]] = []
        """Each is called with every event that this object appends, once it is on disk."""
        self._commits = GroupCommit(engine)
        self._loaded = ContextVar[set[str] | None]("loaded", default=None)

    def append(
        self,
        events: Sequence[Event],
        *,
        actor: str,
        parts: Iterable[Part] = (),
        unchanged: Mapping[str, int] = MappingProxyType({}),
        also: Callable[[Connection], None] | None = None,
    ) -> list[Envelope]:
        """Appends all of the events or none, and returns once they are on disk.

        `unchanged` maps a subject to the position of the last event of it that the caller saw, or
        to -1. A later event raises ConflictError, as does a second outcome of an extraction.

        `also` runs once, in the same transaction and under the head lock, just before the events
        are written. It may run on another caller's thread, and must write only through the
        connection that it is given. What it raises fails this append alone.

        Parts of an erased owner are left out, so that erasure wins over work in flight.
        """
        appended = self._commits.submit(AppendRequest(events, actor, parts, unchanged, also))
        for listener in self.append_listeners:
            for envelope in appended:
                listener(envelope)
        return appended

    def size(self) -> int:
        return fetch_head(self.database).size

    def read(self, after: int = -1, limit: int = 1000) -> list[Envelope]:
        rows = _READ.fetch(self.database, after=_clamp(after), limit=_clamp(max(limit, 0)))
        return [_parse_envelope(*row) for row in rows]

    def about(self, subject: str, *, through: int | None = None) -> list[Envelope]:
        return self.about_many([subject], through=through)[subject]

    def about_many(
        self, subjects: Collection[str], *, through: int | None = None
    ) -> dict[str, list[Envelope]]:
        """Each subject's events in order, from one snapshot. An unknown subject has none."""
        found: dict[str, list[Envelope]] = {subject: [] for subject in subjects}
        # Filtered and sorted here: given a condition on position, a planner may scan by position.
        for position, raw in sorted(_ABOUT.fetch(self.database, subjects=pack_ids(found))):
            if through is None or position <= through:
                envelope = _parse_envelope(position, raw)
                if envelope.subject not in found:
                    raise _damaged(f"Event {position} is filed under another subject.")
                found[envelope.subject].append(envelope)
        return found

    def subjects(self, after: str = "", limit: int = 500) -> list[str]:
        """Distinct subjects, in bytewise order."""
        if after and not is_id(after):
            raise LedgerError(Code.BAD_CURSOR, f"{after[:40]!r} is no subject to continue from.")
        rows = _SUBJECTS.fetch(self.database, after=after, limit=_clamp(max(limit, 0)))
        return [subject for (subject,) in rows]

    def subjects_between(self, after: int, through: int) -> set[str]:
        rows = _SUBJECTS_BETWEEN.fetch(self.database, after=_clamp(after), through=_clamp(through))
        return {subject for (subject,) in rows}

    def subject_of(self, stream: str) -> str | None:
        rows = _SUBJECT_OF.fetch(self.database, stream=stream) if is_id(stream) else []
        return str(rows[0][0]) if rows else None

    def clocks(self) -> clock.Clocks:
        with read_transaction(self.database) as connection:
            return clock.read_clocks(connection, read_head(connection).time)

    def true_time(self, position: int) -> datetime:
        """An event's time. If a `ClockReset` has disowned it, the best that is known instead."""
        [envelope] = self.read(position - 1, 1)
        latest = clock.latest_time(self.about(CLOCK), position, envelope.time)
        if latest < envelope.time and envelope.clock:
            latest = min(latest, envelope.clock)
        return datetime.fromisoformat(latest)

    def position_at(self, time: datetime) -> int:
        """The position of the last event at or before a time, or -1."""
        if time.utcoffset() is None:
            raise LedgerError(Code.BAD_TIME, f"{time} has no time zone. Add Z or an offset.")
        resets = self.about(CLOCK)
        with read_transaction(self.database) as connection:

            def time_of(position: int) -> datetime:
                try:
                    [(text,)] = _TIME.run(connection, {"position": position})
                    return datetime.fromisoformat(clock.latest_time(resets, position, text))
                except (TypeError, ValueError):
                    raise _damaged(f"Event {position} is missing or has no time.") from None

            # These times never decrease along the ledger, so they need no index.
            found = bisect_right(range(read_head(connection).size), time, key=time_of) - 1
        return self._follow_readings(found, time, resets) if resets else found

    def _follow_readings(self, position: int, time: datetime, resets: list[Envelope]) -> int:
        """Goes on through events whose time was disowned, as far as their clock readings allow."""
        after = position
        while batch := self.read(after, 100):
            for each in batch:
                if clock.latest_time(resets, each.position, each.time) == each.time:
                    return position
                if each.clock and datetime.fromisoformat(each.clock) > time:
                    return position
                position = each.position if each.clock else position
            after = batch[-1].position
        return position

    def parts(self, refs: Iterable[PartRef]) -> dict[PartRef, Part]:
        """Each part, checked against its commitment. Those of an erased owner are left out."""
        wanted = set(refs)
        found = self.intact_parts(wanted)
        if missing := wanted - found.keys():
            owners = pack_ids({ref.owner for ref in missing})
            erased = {owner for (owner,) in _ERASED.fetch(self.database, ids=owners)}
            for ref in missing:
                if ref.owner not in erased:
                    raise _damaged(f"The part {ref.commitment} of {ref.owner} is lost or altered.")
        self.note_read(ref.owner for ref in found)
        return found

    @contextmanager
    def watching_reads(self) -> Iterator[set[str]]:
        """Collects the documents whose parts are loaded in this context, on any thread."""
        loaded: set[str] = set()
        token = self._loaded.set(loaded)
        try:
            yield loaded
        finally:
            self._loaded.reset(token)

    def note_read(self, owners: Iterable[str]) -> None:
        """`parts` calls this. So must whatever gives out content that it has from elsewhere."""
        if (loaded := self._loaded.get()) is not None:
            loaded.update([owner for owner in owners if owner.startswith(_DOCUMENT)])

    def intact_parts(self, refs: Iterable[PartRef]) -> dict[PartRef, Part]:
        """Like `parts`, but skips lost or altered ones, so that one document blocks no batch.

        It is for the service's own work, and is no read on the record.
        """
        wanted = {ref.key: ref for ref in refs}
        rows = _PARTS.fetch(self.database, refs=pack_pairs(wanted)) if wanted else []
        return {
            wanted[owner, commitment]: Part(owner, salt, content)
            for commitment, owner, salt, content in rows
            if commitment_to(salt, content) == commitment
        }

    def deduplicate(self, new: Sequence[Part]) -> list[Part]:
        """Replaces each part by a stored one with the same owner and content, if there is one."""
        owners, contents = pack_ids({part.owner for part in new}), [part.content for part in new]
        with read_transaction(self.database) as connection:
            rows = connection.execute(_SAME_CONTENT, {"owners": owners, "contents": contents}).all()
        stored = {(part.owner, part.content): part for part in starmap(_checked_part, rows)}
        return [stored.get((part.owner, part.content), part) for part in new]


def _parse_envelope(position: int, raw: bytes) -> Envelope:
    try:
        envelope = Envelope.from_bytes(raw)
    except LedgerTooNewError:
        raise
    except LedgerError as error:
        raise _damaged(f"Event {position} is damaged. {error.detail}") from None
    if envelope.position != position:
        raise _damaged(f"Event {envelope.position} is filed at position {position}.")
    return envelope


def _checked_part(commitment: str, owner: object, salt: bytes, content: bytes) -> Part:
    if isinstance(owner, str) and commitment_to(salt, content) == commitment:
        return Part(owner, salt, content)
    raise _damaged(f"The part {commitment} does not match its commitment.")


def _clamp(number: int) -> int:
    return max(-1, min(number, _LAST_POSITION))


def _damaged(what: str) -> LedgerError:
    return LedgerError(Code.DAMAGED, f"{what} Run `onrecord verify`, and restore a backup.")
