"""Read models of documents and conclusions."""

from collections.abc import Sequence

from pydantic import JsonValue, computed_field
from sqlalchemy import select

from app.intake.unpack import LeftOut
from app.state.changes import diff_fields, fields_of, plain_values
from ledger.database import id_lists
from ledger.database.connections import read_transaction
from ledger.database.statements import Statement
from ledger.format.contents import Contents, DocumentLabel
from ledger.format.events import FindingsRef
from ledger.format.fields import CheckResult, Field, Findings, Reason
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from projections.folds.conclusion import Conclusion, Status
from projections.folds.document import Document, State
from projections.folds.extraction import Extraction
from projections.folds.intake import KindStatus
from projections.keys import content_key
from projections.rows import lookup_parts
from projections.runner import catch_up
from projections.tables import lookups

ERASED = Findings(fields={}, reasons=(Reason(code="erased", detail="The document was erased."),))

_key = id_lists.each("keys")
_OLDEST = select(lookups.c.document_id).order_by(lookups.c.position)
_first = _OLDEST.where(lookups.c.key == _key).limit(1)
_FIRST_WITH_KEY = Statement(select(_key, _first.scalar_subquery()))


class ConclusionView(Value):
    document_id: str
    extractor: str
    extractor_version: int
    extraction_id: str
    status: Status
    reasons: tuple[Reason, ...]
    fields: dict[str, Field]
    checks: tuple[CheckResult, ...]
    revision: int
    """The position of the last change. Give it with an edit, and a stale one is refused."""
    approved: bool
    """Whether a person has approved these values."""
    reported: bool = False
    """Whether it rests on an answer that the caller says it got elsewhere, with no guarantee."""

    @computed_field  # type: ignore[prop-decorator]  # mypy takes no decorator on a property.
    @property
    def values(self) -> dict[str, JsonValue]:
        """The fields' values alone, with objects nested as the extractor defines them."""
        return plain_values(self.fields)


class DocumentFacts(Value):
    document_id: str
    state: State
    received_at: str
    file_name: str | None
    reference: str | None
    metadata: dict[str, JsonValue]
    size: int | None
    sha256: str | None
    holds: tuple[str, ...]
    """The ids of the legal holds in force."""
    duplicate_of: str | None
    """The first document with the same bytes, if that is another one."""
    parent_id: str | None = None
    """The archive, message or PDF that it came out of."""
    pages: tuple[int, int] | None = None
    """Its first and last page in the parent, if it was split off."""
    children: tuple[str, ...] = ()
    """The documents that came directly out of it."""
    kind_status: KindStatus | None = None
    """Set while it waits for the model, or for a person, to say what kind it is."""


class DocumentView(DocumentFacts):
    conclusions: tuple[ConclusionView, ...]
    found: tuple["DocumentView", ...] = ()
    """The active documents in it, at any depth. Lists of documents leave this empty."""
    left_out: tuple[LeftOut, ...] = ()
    """Its members that became no document. Lists of documents leave this empty."""


def view_conclusion(conclusion: Conclusion, contents: Contents) -> ConclusionView:
    now = conclusion.current
    approved = False
    if conclusion.approval and now.status == "accepted":
        approved_fields = fields_of(conclusion.approval.event.findings, contents)
        approved = not diff_fields(approved_fields, fields_of(now.findings, contents))
    return _view(now.extraction, now.status, now.findings, contents, now.position, approved)


def view_outcome(document: Document, extraction_id: str, contents: Contents) -> ConclusionView:
    """Returns the conclusion if it comes from this extraction, or else the extraction's result."""
    extraction = document.extractions[extraction_id]
    conclusion = document.by_extractor[extraction.request.extractor]
    if conclusion.history and conclusion.current.extraction is extraction:
        return view_conclusion(conclusion, contents)
    status: Status = "failed" if extraction.failure else "pending"
    if extraction.findings:
        status = "needs_review" if extraction.findings.flags else "accepted"
    last = (
        extraction.parses[-1] if extraction.parses else extraction.failure or extraction.requested
    )
    return _view(extraction, status, extraction.findings, contents, last.position, approved=False)


def _view(
    extraction: Extraction,
    status: Status,
    ref: FindingsRef | None,
    contents: Contents,
    revision: int,
    approved: bool,
) -> ConclusionView:
    if ref:
        findings = contents.get(ref.part, Findings) or ERASED
    else:
        failure = failure_reason(extraction, contents)
        findings = Findings(fields={}, reasons=(failure,) if failure else ())
    return ConclusionView(
        document_id=extraction.request.document_id,
        extractor=extraction.request.extractor,
        extractor_version=extraction.request.extractor_version,
        extraction_id=extraction.id,
        status=status,
        reasons=findings.reasons,
        fields=findings.fields,
        checks=findings.checks,
        revision=revision,
        approved=approved,
        reported=extraction.reported is not None,
    )


def failure_reason(extraction: Extraction, contents: Contents) -> Reason | None:
    if extraction.failure is None or extraction.parses:
        return None
    failure = extraction.failure.event
    return Reason(
        code=failure.code, detail=contents.note(failure.detail) or ERASED.reasons[0].detail
    )


def view_facts(document: Document, contents: Contents, duplicate_of: str | None) -> DocumentFacts:
    label = contents.get(document.received.event.label, DocumentLabel)
    return DocumentFacts(
        document_id=document.id,
        state=document.state,
        received_at=document.received.time,
        file_name=label.file_name if label else None,
        reference=label.reference if label else None,
        metadata=label.metadata if label else {},
        size=label.size if label else None,
        sha256=label.sha256 if label else None,
        holds=tuple(document.holds),
        duplicate_of=duplicate_of,
        parent_id=document.intake.parent_id,
        pages=document.intake.found.event.pages if document.intake.found else None,
        children=tuple(document.intake.children),
        kind_status=document.kind_status,
    )


def view_document(ledger: Ledger, document: Document, contents: Contents) -> DocumentView:
    return view_documents(ledger, [document], contents)[0]


def view_documents(
    ledger: Ledger, documents: Sequence[Document], contents: Contents
) -> list[DocumentView]:
    contents.preload(ref for document in documents for ref in lookup_parts(document))
    firsts = _first_copies(ledger, documents, contents)
    return [
        DocumentView(
            **vars(view_facts(document, contents, firsts.get(document.id))),
            conclusions=tuple(view_conclusion(each, contents) for each in document.conclusions),
        )
        for document in documents
    ]


def find_first_copy(ledger: Ledger, document: Document, contents: Contents) -> str | None:
    return _first_copies(ledger, [document], contents).get(document.id)


def _first_copies(
    ledger: Ledger, documents: Sequence[Document], contents: Contents
) -> dict[str, str]:
    """Maps each duplicate's id to the id of the first document with the same bytes."""
    labels = {each.id: contents.get(each.received.event.label, DocumentLabel) for each in documents}
    keys = {id_: content_key(label.sha256) for id_, label in labels.items() if label}
    catch_up(ledger)
    first = dict(_FIRST_WITH_KEY.fetch(ledger.database, keys=id_lists.pack_ids(keys.values())))
    return {id_: first[key] for id_, key in keys.items() if first[key] not in (None, id_)}


def find_copies(ledger: Ledger, document: Document, contents: Contents) -> list[str]:
    """Lists the documents with the same bytes as this one, itself included, oldest first."""
    label = contents.get(document.received.event.label, DocumentLabel)
    if label is None:
        return []
    catch_up(ledger)
    with read_transaction(ledger.database) as connection:
        return list(connection.scalars(_OLDEST.where(lookups.c.key == content_key(label.sha256))))
