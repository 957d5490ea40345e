"""Asks for the answers that are still needed to compare two versions of an extractor."""

from collections import deque

from app.records.documents.ingest import ExtractionOptions, Target
from app.state.learning.verified import reviewed_documents
from app.state.search import Filter, newest_first
from ledger.store.ledger import Ledger
from projections.folds.catalog import ExtractorVersion
from projections.folds.document import Document

MAX_DOCUMENTS = 100


def trial_targets(ledger: Ledger, *versions: ExtractorVersion) -> list[Target]:
    """Takes the latest reviewed documents, then the latest others. No conclusion will change."""
    name = versions[0].name
    reviewed = deque(reviewed_documents(ledger, name), MAX_DOCUMENTS)
    latest = newest_first(ledger, Filter(extractor=name), MAX_DOCUMENTS)
    documents = [*{each.id: each for each in (*reviewed, *latest)}.values()][:MAX_DOCUMENTS]
    return [
        Target(document.id, ExtractionOptions(version.id, candidate=True, bulk=True))
        for document in documents
        for version in versions
        if not is_asked(document, version.id)
    ]


def is_asked(document: Document, version_id: str) -> bool:
    """Whether the version has answered the document, or is about to."""
    return any(
        each.extractor_version == version_id and (each.is_parsable or each.status == "pending")
        for each in document.extractions.values()
    )
