"""Gathers what an extractor's reviewed documents teach, and what generation gave on them."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from app.extraction.spec.extractor import Extractor
from app.state.catalog import definition_of
from app.state.changes import fields_of
from app.state.learning.verified import reviewed_documents, verified_fields
from ledger.format.contents import Contents
from ledger.format.events import EXTRACTORS, HeadAnswered
from ledger.format.fields import Field
from ledger.format.parts import Part
from ledger.store.ledger import Ledger
from projections.folds.catalog import fold_extractors
from projections.folds.conclusion import Conclusion
from projections.folds.document import Document

# More documents add little accuracy, and fitting holds all their states in memory. The first ones
# always stay, since generation answered them before any head did.
FIRST_DOCUMENTS, LATEST_DOCUMENTS = 60, 540


@dataclass(frozen=True)
class Review:
    document_id: str
    revision: int
    reading: Part
    locale: str | None
    labels: dict[str, Field]
    generated: dict[str, Field]
    """Each field's latest answer that no head had a part in."""


def gather_reviews(ledger: Ledger, extractor: Extractor) -> list[Review]:
    """In order of arrival. Reviews under other versions count where a field has kept its type."""
    stream = reviewed_documents(ledger, extractor.name)
    documents = [*islice(stream, FIRST_DOCUMENTS), *deque(stream, LATEST_DOCUMENTS)]
    contents = Contents(ledger.parts)
    shared = {
        version.id: _shared_fields(extractor, definition_of(version, contents))
        for version in fold_extractors(ledger.about(EXTRACTORS)).values()
        if version.name == extractor.name
    }
    reviews = []
    for document in sorted(documents, key=lambda each: each.received.position):
        conclusion, contents = document.by_extractor[extractor.name], Contents(ledger.parts)
        if not (review := conclusion.last_review):
            continue
        reviewed = next(x.extraction for x in conclusion.history if x.position == review.position)
        names = shared.get(reviewed.extractor_version, set())
        labels = {name: f for name, f in labels_of(conclusion, contents).items() if name in names}
        if labels and (reading := contents.part(document.reading)):
            locale = reviewed.request.locale or extractor.locale
            generated = _generated(document, shared, contents)
            reviews.append(Review(document.id, review.position, reading, locale, labels, generated))
    return reviews


def _shared_fields(one: Extractor, other: Extractor) -> set[str]:
    kinds = {(spec.name, spec.type, spec.of) for spec in other.fields}
    return {spec.name for spec in one.fields if (spec.name, spec.type, spec.of) in kinds}


def labels_of(conclusion: Conclusion, contents: Contents) -> dict[str, Field]:
    """The verified values, and those that a reviewer who corrected others left unflagged.

    Corrections alone are the very cases that generation got wrong, on which any head would beat it.
    """
    review = conclusion.last_review
    seen = fields_of(review.event.findings if review else None, contents)
    left = {name: field for name, field in seen.items() if not field.review}
    return left | verified_fields(conclusion, contents)


def _generated(
    document: Document, shared: Mapping[str, set[str]], contents: Contents
) -> dict[str, Field]:
    """Leaves out what generation gave where a head doubted: those are the head's worst cases."""
    found: dict[str, Field] = {}
    for extraction in document.extractions.values():
        names = set(shared.get(extraction.extractor_version, ()))
        for event in (call.event for call in extraction.deciding_calls):
            if isinstance(event, HeadAnswered):
                names -= set(event.fields)
        if names and not extraction.reported:
            answers = fields_of(extraction.findings, contents)
            found |= {name: field for name, field in answers.items() if name in names}
    return found
