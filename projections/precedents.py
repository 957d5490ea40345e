"""Finds the verified documents most like a new one, by BM25 over the presence of words."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain

from sqlalchemy import Connection, bindparam, func, select

from projections.keys import term_key
from projections.tables import precedent_terms, precedents

# Only a word's most recent documents are read, so a search costs the same at any size. A word
# with more postings is common, and says little about which document is nearest.
MAX_POSTINGS = 128
# This many leaders by those partial scores are then scored on all their words.
SHORTLIST = 32
K1, B = 1.2, 0.3

_POSTINGS = (
    select(precedent_terms.c.document_id, precedent_terms.c.position)
    .where(precedent_terms.c.key == bindparam("key"))
    .order_by(precedent_terms.c.position.desc())
    .limit(MAX_POSTINGS)
)


@dataclass(frozen=True)
class Match:
    document_id: str
    score: float


def nearest(
    connection: Connection, extractor: str, terms: Collection[str], *, other_than: str, limit: int
) -> list[Match]:
    position = precedents.c.position
    extent = select(func.count(), func.min(position), func.max(position))
    total, first, last = connection.execute(extent.where(precedents.c.extractor == extractor)).one()
    if not total:
        return []

    weights: dict[str, float] = {}
    by_rare: dict[str, float] = defaultdict(float)
    by_all: dict[str, float] = defaultdict(float)
    for key in sorted(term_key(extractor, term) for term in terms):
        postings = connection.execute(_POSTINGS, {"key": key}).all()
        frequency = float(len(postings))
        if frequency == MAX_POSTINGS:
            # Estimated from how far back in the ledger these postings reach.
            reach = (last - postings[-1].position + 1) / (last - first + 1)
            frequency = min(total, frequency / reach)
        weights[key] = math.log(1 + (total - frequency + 0.5) / (frequency + 0.5))
        for partial in (by_all,) if len(postings) == MAX_POSTINGS else (by_all, by_rare):
            for posting in postings:
                if posting.document_id != other_than:
                    partial[posting.document_id] += weights[key]

    # Only recent documents are credited with common words, so older ones get a list of their own.
    leaders = (heapq.nlargest(SHORTLIST, each, key=each.__getitem__) for each in (by_all, by_rare))
    shortlist = list(dict.fromkeys(chain.from_iterable(leaders)))
    scores = _scores(connection, shortlist, weights)
    best = heapq.nlargest(limit, shortlist, key=scores.__getitem__)
    return [Match(document_id, round(scores[document_id], 4)) for document_id in best]


def _scores(
    connection: Connection, document_ids: list[str], weights: dict[str, float]
) -> dict[str, float]:
    table = precedent_terms
    query = select(table.c.document_id, table.c.key, table.c.position)
    rows = connection.execute(query.where(table.c.document_id.in_(document_ids))).all()
    # The words that a document has for one extractor share the position of its review.
    lengths = Counter(row.position for row in rows)
    scores: dict[str, float] = defaultdict(float)
    for row in sorted(rows, key=lambda row: row.key):
        if row.key in weights:
            norm = 1 - B + B * lengths[row.position] / len(weights)
            scores[row.document_id] += weights[row.key] * (K1 + 1) / (1 + K1 * norm)
    return scores
