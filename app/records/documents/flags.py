"""Reasons for review that concern a whole document: its split, its kind and its duplicates."""

import re
from collections.abc import Iterator

from sqlalchemy import select

from app.extraction.spec.extractor import Extractor
from app.intake.boundaries import seems_several
from app.queue.protocol import Job
from app.reading.pages import page_ranges
from app.state.changes import fields_of
from app.state.record import DocumentRecord, load_document
from ledger.database.connections import read_transaction
from ledger.format.contents import Contents
from ledger.format.fields import Field, Findings, Reason
from ledger.store.ledger import Ledger
from projections.folds.conclusion import Conclusion
from projections.folds.document import Document, fold_document
from projections.keys import value_key
from projections.runner import catch_up
from projections.tables import lookups

POSSIBLE_DUPLICATE = "possible_duplicate"
# A value that more documents have, such as a seller's name, is too common to search by alone.
MAX_NAMESAKES = 20


def flag_document(
    ledger: Ledger, record: DocumentRecord, extractor: Extractor, findings: Findings
) -> Findings:
    reasons, document = list(_doubts(record)), record.document
    fields = dict(findings.fields)
    if extractor.key and (conclusion := _conclusion_by(document, extractor)):
        now = fields_of(conclusion.current.findings, record.contents)
        fields |= {name: now[name] for name in conclusion.corrections if name in now}
    reasons += _duplicate_reasons(ledger, document, extractor, fields)
    return findings.model_copy(update={"reasons": (*findings.reasons, *reasons)})


def recheck_duplicate(
    ledger: Ledger, document: Document, extractor: Extractor, findings: Findings
) -> Findings:
    others = (each for each in findings.reasons if each.code != POSSIBLE_DUPLICATE)
    found = _duplicate_reasons(ledger, document, extractor, findings.fields)
    return findings.model_copy(update={"reasons": (*others, *found)})


def _duplicate_reasons(
    ledger: Ledger, document: Document, extractor: Extractor, fields: dict[str, Field]
) -> list[Reason]:
    others = find_same_key(ledger, document, extractor, fields)
    if not others or others[0].received.position > document.received.position:
        return []
    detail = f"{others[0].id} came earlier with the same {' and '.join(extractor.key)}."
    return [Reason(code=POSSIBLE_DUPLICATE, detail=detail)]


def unflagged_copies(ledger: Ledger, document_id: str, extractor: Extractor) -> Iterator[Job]:
    """Of a document and those with its key, the ones that are not the first and do not say so."""
    if not extractor.key:
        return
    document = load_document(ledger, document_id)
    if document.state != "active" or not (own := _conclusion_by(document, extractor)):
        return
    fields = fields_of(own.current.findings, Contents(ledger.parts))
    copies = [document, *find_same_key(ledger, document, extractor, fields)]
    for later in sorted(copies, key=lambda each: each.received.position)[1:]:
        now = later.by_extractor[extractor.name].current
        refs = filter(None, (now.findings, now.extraction.findings))
        if all(flag.code != POSSIBLE_DUPLICATE for ref in refs for flag in ref.flags):
            yield Job(later.id, now.extraction.id)


def _conclusion_by(document: Document, extractor: Extractor) -> Conclusion | None:
    return next((x for x in document.conclusions if x.extractor == extractor.name), None)


def find_same_key(
    ledger: Ledger, document: Document, extractor: Extractor, fields: dict[str, Field]
) -> list[Document]:
    """The other active documents whose key fields have these values, in order of arrival."""
    if (key := _key_of(extractor, fields)) is None:
        return []
    ids = _namesakes(ledger, [value_key(x, str(fields[x].value)) for x in extractor.key])
    others = filter(None, map(fold_document, ledger.about_many(ids - {document.id}).values()))
    contents = Contents(ledger.intact_parts)
    same = [
        other
        for other in others
        for conclusion in other.conclusions
        if other.state == "active"
        and conclusion.extractor == extractor.name
        and _key_of(extractor, fields_of(conclusion.current.findings, contents)) == key
    ]
    return sorted(same, key=lambda other: other.received.position)


def _key_of(extractor: Extractor, fields: dict[str, Field]) -> list[str] | None:
    """None unless every key field has a value. Case, spacing and punctuation do not count."""
    values = [fields[name].value if name in fields else None for name in extractor.key]
    if not values or None in values:
        return None
    return [_plain(str(value)) for value in values]


def _plain(value: str) -> str:
    if re.fullmatch(r"-?\d+\.\d+", value):
        return value.rstrip("0").removesuffix(".")
    # A mark between two digits counts: 1-23 is another number than 12-3.
    spaced = re.sub(r"[\W_]+", " ", value.casefold())
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)


def _namesakes(ledger: Ledger, keys: list[str]) -> set[str]:
    """The documents that have one of the values, if it is rare, or else all of them."""
    catch_up(ledger)
    rows, found = lookups.c, set[str]()
    oldest = select(rows.document_id).order_by(rows.position).limit(MAX_NAMESAKES + 1)
    with read_transaction(ledger.database) as connection:
        for key in keys:
            ids = connection.scalars(oldest.where(rows.key == key)).all()
            found.update(ids if len(ids) <= MAX_NAMESAKES else ())
        if not found:
            other = lookups.alias().c
            has = select(other.key).where(other.document_id == rows.document_id)
            rest = (has.where(other.key == key).exists() for key in keys[:-1])
            found.update(connection.scalars(oldest.where(rows.key == keys[-1], *rest)))
    return found


def _doubts(record: DocumentRecord) -> Iterator[Reason]:
    intake = record.document.intake
    if intake.kinds and intake.kinds[-1].event.is_doubtful:
        detail = f"It is doubtful whether this is of the kind {intake.kind}."
        yield Reason(code="doubtful_kind", detail=detail)
    for fact, whose in ((intake.found, "its parent"), (next(reversed(intake.splits), None), "it")):
        if fact and fact.event.doubtful_pages:
            pages = page_ranges(fact.event.doubtful_pages)
            detail = f"It is doubtful whether a new document starts on {pages} of {whose}."
            yield Reason(code="doubtful_split", detail=detail)
    if not (intake.found or intake.splits) and seems_several(record.load_reading()):
        detail = "The file seems to hold several documents. Send it with the extractor `auto`."
        yield Reason(code="several_documents", detail=detail)
