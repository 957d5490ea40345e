"""The values that people have approved or corrected, against which answers are measured."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Literal

from sqlalchemy import select

from app.extraction.calibrate.acceptance import SPOT_CHECK, UNCALIBRATED
from app.extraction.conclude.doubts import is_in_doubt
from app.state.changes import fields_of
from app.state.controls import APPROVAL_NEEDED
from app.state.search import documents_among
from ledger.format.contents import Contents
from ledger.format.fields import Field
from ledger.store.ledger import Ledger
from projections.folds.conclusion import Conclusion, Revision
from projections.folds.document import Document
from projections.runner import catch_up
from projections.tables import precedents

Triage = Literal["accepted", "drawn", "flagged", "unsorted"]
"""Where an answer was sent. `unsorted` documents go to a person whatever their values are."""


def verified_fields(conclusion: Conclusion, contents: Contents) -> dict[str, Field]:
    """Every field of an approval, and every corrected one. A correction vouches for no other."""
    if conclusion.last_review is None:
        return {}
    approval = conclusion.approval
    approved = fields_of(approval.event.findings, contents) if approval else {}
    latest = fields_of(conclusion.last_review.event.findings, contents)
    corrected = {name: latest[name] for name in conclusion.corrections if name in latest}
    return approved | {name: field for name, field in corrected.items() if not is_in_doubt(field)}


def reviewed_documents(ledger: Ledger, extractor: str) -> Iterator[Document]:
    """Yields the active documents whose conclusion by this extractor a person has reviewed."""
    catch_up(ledger)
    ids = select(precedents.c.document_id).where(precedents.c.extractor == extractor)
    # The table can lag behind a withdrawal or an erasure.
    return (each for each in documents_among(ledger, ids) if each.state == "active")


def before_review(conclusion: Conclusion) -> list[Revision]:
    """The revisions up to the one that the first reviewer found, or all if there was no review."""
    reviews = ("corrected", "approved")
    return [*takewhile(lambda revision: revision.cause not in reviews, conclusion.history)]


def triage_of(answer: Revision) -> Triage:
    if answer.findings is None:
        failure = answer.extraction.failure
        return "unsorted" if failure and failure.event.code == "labelled" else "flagged"
    # A control asks for a person however sure the answer is.
    codes = {flag.code for flag in answer.findings.flags} - {APPROVAL_NEEDED}
    if UNCALIBRATED in codes:
        return "unsorted"
    return "drawn" if SPOT_CHECK in codes else "flagged" if codes else "accepted"
