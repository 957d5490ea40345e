"""Counts each extractor's documents and pending work, from the projection tables."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import and_, func, select

from ledger.database.connections import read_transaction
from ledger.store.ledger import Ledger
from projections.runner import catch_up
from projections.tables import conclusions, documents, extractions, precedents


class Tally(NamedTuple):
    documents: int = 0
    waiting: int = 0
    """Those that need review."""
    reviewed: int = 0


def tally_extractors(ledger: Ledger) -> defaultdict[str, Tally]:
    """Counts active documents, by the extractor's name."""
    now, reviews = conclusions.c, precedents.c
    is_reviewed = and_(reviews.document_id == now.document_id, reviews.extractor == now.extractor)
    waiting = func.count().filter(now.status == "needs_review")
    query = (
        select(now.extractor, func.count(), waiting, func.count(reviews.document_id))
        .join(documents, documents.c.document_id == now.document_id)
        .outerjoin(precedents, is_reviewed)
        .where(documents.c.state == "active")
        .group_by(now.extractor)
    )
    catch_up(ledger)
    with read_transaction(ledger.database) as connection:
        return defaultdict(Tally, {row[0]: Tally(*row[1:]) for row in connection.execute(query)})


def count_pending(ledger: Ledger, version_ids: Collection[str] = ()) -> int:
    """Counts the unfinished extractions of these extractor versions, or of all."""
    query = select(func.count()).select_from(extractions).where(extractions.c.status == "pending")
    if version_ids:
        query = query.where(extractions.c.extractor_version.in_(version_ids))
    catch_up(ledger)
    with read_transaction(ledger.database) as connection:
        return int(connection.execute(query).scalar_one())
