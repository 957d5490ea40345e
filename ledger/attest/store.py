"""The stored attestations. They are no events: attesting one would call for the next."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import ColumnElement, select, text, tuple_

from ledger.database.connections import read_transaction, write_transaction
from ledger.database.tables import attestations, attesters
from ledger.format.envelope import timestamp
from ledger.store.ledger import Ledger
from onrecord.proofs.attestations import AttestedCheckpoint
from onrecord.proofs.cosignatures import merge
from onrecord.proofs.notes import Note
from onrecord.proofs.timeline import Attestation

_BATCH = 500
_INSERT = text(
    "INSERT INTO attestations VALUES (:attester, :size, :name, :time, :checkpoint, :token)"
    " ON CONFLICT DO NOTHING"
)
_ATTEMPTED = text(
    "INSERT INTO attesters VALUES (:attester, :time, :error) ON CONFLICT (attester)"
    " DO UPDATE SET tried_at = excluded.tried_at, error = excluded.error"
)


class Row(NamedTuple):
    attester: str
    size: int
    name: str
    """Who signed: a witness's name and key id, or the name in an authority's certificate."""
    time: str
    checkpoint: str
    """The signed note, with the cosignature if the attester is a witness."""
    token: bytes | None
    """The RFC 3161 response, if it is a timestamp authority."""

    @property
    def attestation(self) -> Attestation:
        time = datetime.fromisoformat(self.time)
        return Attestation(self.size, time, self.name, "timestamp" if self.token else "witness")


class Attempt(NamedTuple):
    tried_at: str
    error: str | None


def save(ledger: Ledger, attester: str, outcome: Row | str, now: datetime) -> None:
    """Keeps an attester's answer, or why there was none."""
    error = outcome if isinstance(outcome, str) else None
    with write_transaction(ledger.database) as connection:
        if isinstance(outcome, Row):
            connection.execute(_INSERT, outcome._asdict())
        attempt = {"attester": attester, "time": timestamp(now), "error": error}
        connection.execute(_ATTEMPTED, attempt)


def attempts(ledger: Ledger) -> dict[str, Attempt]:
    """The last attempt at every attester that was ever asked."""
    with read_transaction(ledger.database) as connection:
        rows = connection.execute(select(attesters).order_by(attesters.c.attester))
        return {attester: Attempt(tried_at, error) for attester, tried_at, error in rows}


def latest(ledger: Ledger, attester: str) -> Row | None:
    return _first(ledger, attestations.c.attester == attester, attestations.c.size.desc())


def covering(ledger: Ledger, positions: Iterable[int], size: int | None = None) -> list[Row]:
    """Each attester's first attestation of each of these events, among trees up to `size`."""
    found, ascending = [], sorted(positions)
    for attester in attempts(ledger):
        covered = 0
        for position in ascending:
            if position < covered:
                continue
            is_later = (attestations.c.attester == attester) & (attestations.c.size > position)
            row = _first(ledger, is_later, attestations.c.size.asc())
            if row is None or (size is not None and row.size > size):
                break
            found.append(row)
            covered = row.size
    return found


def beyond(ledger: Ledger, position: int) -> Iterator[Row]:
    """Every attestation that covers this position, by size."""
    key = attestations.c.size, attestations.c.attester
    query = select(attestations).order_by(*key).limit(_BATCH)
    after: ColumnElement[bool] = attestations.c.size > position
    while True:
        with read_transaction(ledger.database) as connection:
            rows = [Row(*row) for row in connection.execute(query.where(after))]
        yield from rows
        if len(rows) < _BATCH:
            return
        after = tuple_(*key) > (rows[-1].size, rows[-1].attester)


def by_checkpoint(rows: Iterable[Row]) -> Iterator[AttestedCheckpoint]:
    """Joins neighbouring rows that are of the same checkpoint."""
    parsed = ((Note.from_text(row.checkpoint), row.token) for row in rows)
    for _, group in groupby(parsed, key=lambda pair: pair[0].text):
        notes, tokens = zip(*group, strict=True)
        yield AttestedCheckpoint(merge(list(notes)), tuple(filter(None, tokens)))


def _first(ledger: Ledger, condition: ColumnElement[bool], order: ColumnElement[int]) -> Row | None:
    query = select(attestations).where(condition).order_by(order).limit(1)
    with read_transaction(ledger.database) as connection:
        row = connection.execute(query).first()
    return Row(*row) if row else None
