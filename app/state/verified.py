"""The values that people have approved or corrected, against which answers are measured."""

from collections.abc import Iterator

from sqlalchemy import select

from app.state.changes import fields_of
from app.state.search import documents_among
from ledger.format.contents import Contents
from ledger.format.fields import Field
from ledger.store.ledger import Ledger
from projections.conclusion import Conclusion
from projections.document import Document
from projections.runner import catch_up
from projections.tables import precedents


def verified_fields(conclusion: Conclusion, contents: Contents) -> dict[str, Field]:
    """Every field of an approval, and every corrected one. A correction vouches for no other."""
    if conclusion.last_review is None:
        return {}
    approval = conclusion.approval
    approved = fields_of(approval.event.findings, contents) if approval else {}
    latest = fields_of(conclusion.last_review.event.findings, contents)
    return approved | {name: latest[name] for name in conclusion.corrections if name in latest}


def reviewed_documents(ledger: Ledger, extractor: str) -> Iterator[Document]:
    """Yields the active documents whose conclusion by this extractor a person has reviewed."""
    catch_up(ledger)
    ids = select(precedents.c.document_id).where(precedents.c.extractor == extractor)
    # The table can lag behind a withdrawal or an erasure.
    return (each for each in documents_among(ledger, ids) if each.state == "active")
