"""Finds similar reviewed documents to use as few-shot examples."""

from app.extraction.choose.precedents import Precedent, index_terms
from app.reading.result import Reading
from app.state.changes import fields_of
from ledger.database.connections import read_transaction
from ledger.format.contents import Contents
from ledger.store.ledger import Ledger
from projections.folds.document import fold_document
from projections.precedents import nearest
from projections.runner import catch_up

# The index ranks by words alone, so the planner picks again from a shortlist.
SHORTLIST_SIZE = 5


def find_precedents(
    ledger: Ledger, extractor: str, document_id: str, reading: Reading
) -> list[Precedent]:
    catch_up(ledger)
    with read_transaction(ledger.database) as connection:
        matches = nearest(
            connection,
            extractor,
            index_terms(reading.text),
            other_than=document_id,
            limit=SHORTLIST_SIZE,
        )
    envelopes = ledger.about_many([match.document_id for match in matches])
    contents = Contents(ledger.intact_parts)
    found = []
    for match in matches:
        # The index can lag behind a withdrawal or an erasure, so check the events.
        document = fold_document(envelopes[match.document_id])
        if document is None or document.state != "active":
            continue
        review = document.by_extractor[extractor].last_review
        text = contents.get(document.reading, Reading)
        if review and text and contents.part(review.event.findings.part):
            found.append(
                Precedent(
                    document_id=document.id,
                    revision=review.position,
                    score=match.score,
                    reading=text,
                    fields=fields_of(review.event.findings, contents),
                )
            )
    return found
