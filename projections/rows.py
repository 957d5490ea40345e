"""Computes a document's table rows from its events and their parts."""

from collections.abc import Collection, Iterator

from sqlalchemy import Table

from ledger.format.contents import Contents, Terms
from ledger.format.parts import PartRef
from ledger.store.ledger import Ledger
from projections import keys, tables
from projections.folds.document import Document, fold_document
from projections.folds.intake import NO_EXTRACTOR
from projections.search.ranges import rank
from projections.search.searchable import Searchable

# A value for each of the table's columns, in their order. The first is the document's id.
Row = tuple[str | int | None, ...]
Rows = dict[Table, list[Row]]


def project(ledger: Ledger, subjects: Collection[str], through: int, *, strict: bool) -> Rows:
    """The rows of those subjects that are documents, as of a position, sorted by primary key.

    Unless it is `strict`, a damaged part only leaves its document without some search keys.
    """
    folded = map(fold_document, ledger.about_many(subjects, through=through).values())
    documents = [document for document in folded if document]
    contents = Contents(ledger.parts if strict else ledger.intact_parts)
    contents.preload(ref for document in documents for ref in _searchable_parts(document))
    rows: Rows = {table: [] for table in tables.PROJECTED}
    for document in documents:
        for table, row in (*_state_rows(document), *_search_rows(document, contents)):
            rows[table].append(row)
    return {table: sorted(found) for table, found in rows.items()}


def _state_rows(document: Document) -> Iterator[tuple[Table, Row]]:
    id_ = document.id
    first, last = document.received.position, document.envelopes[-1].position
    yield tables.documents, (id_, first, last, document.state, len(document.holds))
    for conclusion in document.conclusions:
        name, now = conclusion.extractor, conclusion.current
        yield tables.conclusions, (id_, name, first, now.extraction.id, now.position, now.status)
        for then in conclusion.history:
            findings = then.findings.part.commitment if then.findings else None
            what = (then.extraction.id, then.cause, then.status, findings)
            yield tables.revisions, (id_, then.position, name, *what)
    yield from _kind_rows(document)
    if (days := document.received.event.erase_after_days) and document.state != "erased":
        yield tables.expiries, (id_, days, first)
    for extraction in document.extractions.values():
        version, model = extraction.extractor_version, extraction.request.model
        how = (version, model, extraction.engine_id, extraction.status)
        yield tables.extractions, (id_, extraction.id, extraction.requested.position, *how)
        for source in extraction.sources - {extraction.engine_id}:
            yield tables.other_sources, (id_, extraction.id, source)
    for decision in (recorded.event for recorded in document.decisions):
        yield tables.decisions, (id_, decision.decision_id, decision.extractor, decision.revision)


def _kind_rows(document: Document) -> Iterator[tuple[Table, Row]]:
    id_, intake, conclusions = document.id, document.intake, document.conclusions
    if intake.classification and (status := document.kind_status):
        first, asked = document.received.position, intake.classification
        now = intake.kinds[-1] if intake.kinds else asked.requested
        yield tables.conclusions, (id_, NO_EXTRACTOR, first, asked.id, now.position, status)
    if document.state == "active" and len(conclusions) == 1:
        [only] = conclusions
        if only.last_review:
            yield tables.known_kinds, (id_, only.extractor, only.last_review.position)
        elif intake.kind == only.extractor and intake.kinds[-1].event.decided_by == "person":
            yield tables.known_kinds, (id_, only.extractor, intake.kinds[-1].position)


def lookup_parts(document: Document) -> Iterator[PartRef]:
    yield document.received.event.label
    for conclusion in document.conclusions:
        if conclusion.current.findings:
            yield conclusion.current.findings.part


def _searchable_parts(document: Document) -> Iterator[PartRef]:
    yield from lookup_parts(document)
    yield document.reading
    for conclusion in document.conclusions:
        if conclusion.last_review:
            yield conclusion.last_review.event.terms


def _search_rows(document: Document, contents: Contents) -> Iterator[tuple[Table, Row]]:
    found, arrival = Searchable(document, contents), document.received.position
    for key in found.keys:
        yield tables.lookups, (document.id, key, arrival)
    for key, ranked in {(key, rank(value)) for key, value in found.points}:
        yield tables.ranks, (document.id, key, ranked, arrival)
    if found.words:
        yield tables.texts, (document.id, arrival, found.words)
    if document.state != "active":
        return
    for conclusion in document.conclusions:
        review = conclusion.last_review
        if review and (terms := contents.get(review.event.terms, Terms)):
            yield tables.precedents, (document.id, conclusion.extractor, review.position)
            for key in {keys.term_key(conclusion.extractor, term) for term in terms.terms}:
                yield tables.precedent_terms, (document.id, key, review.position)
