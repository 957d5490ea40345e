"""Works out how long a document is kept, and finds the documents that fall due for erasure."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from sqlalchemy import Select, case, select, union

from app.records.documents.retention import arrival_time, kept_until, load_schedules
from app.state.as_of import parse_time
from app.state.intake import ancestors, erased_with
from app.state.search import documents_among
from ledger.database.connections import read_transaction
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from projections import tables
from projections.folds.document import Document
from projections.folds.retention import Schedules
from projections.runner import catch_up

# No ledger is older, and the longest period can still be subtracted from it.
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Retention(Value):
    """A document's dates and holds. They take in those of its `relatives`."""

    document_id: str
    extractors: tuple[str, ...]
    received_at: str
    keep_until: datetime | None
    erase_at: datetime | None
    """When it falls due, which is never before `keep_until`. None if nothing has it erased."""
    holds: tuple[str, ...]
    """While there is one, it is not erased."""
    relatives: tuple[str, ...]
    """Erased with it: the files that hold it, and the documents that came out of it."""


@dataclass(frozen=True)
class Policy:
    """A workspace's schedules at one moment, with its own minimum."""

    ledger: Ledger
    schedules: Schedules
    min_days: int

    @classmethod
    def load(cls, ledger: Ledger, min_days: int) -> "Policy":
        return cls(ledger, load_schedules(ledger), min_days)

    def judge(self, document: Document) -> tuple[Retention, list[Document]]:
        """Also returns the documents that the verdict rests on, all of which would be erased."""
        ledger, schedules = self.ledger, self.schedules
        family = [] if document.state == "erased" else [document, *erased_with(ledger, document)]
        minimums = (kept_until(ledger, schedules, each, self.min_days) for each in family)
        keep_until, erase_at = max(filter(None, minimums), default=None), None
        days = schedules.erase_after_days(document)
        if family and days and not _is_replaced(ledger, document):
            erase_at = max(arrival_time(ledger, document) + timedelta(days), keep_until or EPOCH)
        retention = Retention(
            document_id=document.id,
            extractors=tuple(each.extractor for each in document.conclusions),
            received_at=document.received.time,
            keep_until=keep_until,
            erase_at=erase_at,
            holds=tuple(dict.fromkeys(hold for each in family for hold in each.holds)),
            relatives=tuple(each.id for each in family[1:]),
        )
        return retention, family

    def due(self, until: datetime, after: str = "") -> Iterator[Retention]:
        """The documents that are due by then, held ones included, in order of id."""
        catch_up(self.ledger)
        if queries := list(self._old_enough(max(until, EPOCH))):
            ids = select(union(*queries).subquery().c.document_id)
            for document in documents_among(self.ledger, ids, after):
                retention, _ = self.judge(document)
                if retention.erase_at and retention.erase_at <= until:
                    yield retention

    def _old_enough(self, until: datetime) -> Iterator[Select[str]]:
        """The tables only supply candidates, and each document's own events decide."""
        row, conclusion, expiry = tables.documents.c, tables.conclusions.c, tables.expiries.c
        in_force = self.schedules.in_force

        def last_arrival(days: int) -> int:
            return self.ledger.position_at(until - timedelta(days))

        for name, periods in in_force.items():
            if days := periods.erase_after_days:
                names = [name] if name else list(filter(None, in_force))
                own = conclusion.document_id == row.document_id, conclusion.extractor.in_(names)
                is_named = select(conclusion.extractor).where(*own).exists()
                is_old = row.position <= last_arrival(days), row.state.in_(("active", "withdrawn"))
                yield select(row.document_id).where(*is_old, is_named if name else ~is_named)
        with read_transaction(self.ledger.database) as connection:
            distinct = connection.scalars(select(expiry.days).distinct()).all()
        if distinct:
            bounds = {days: last_arrival(days) for days in distinct}
            yield select(expiry.document_id).where(
                expiry.position <= case(bounds, value=expiry.days)
            )


def _is_replaced(ledger: Ledger, document: Document) -> bool:
    """A part of an earlier split goes with what took its place, and must not take that with it."""
    line = [document, *ancestors(ledger, document)]
    return any(child.id not in parent.intake.children for child, parent in pairwise(line))


def find_due(
    ledger: Ledger, min_days: int, until: str | None, after: str = ""
) -> Iterator[Retention]:
    """`until` is a time, or a day meaning its end. By default it is now."""
    time = ledger.clocks().now if until is None else parse_time(until, end_of_day=True)
    return Policy.load(ledger, min_days).due(time, after)
