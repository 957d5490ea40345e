"""The page that shows a possible duplicate beside its twin."""

from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from app.console.authenticator import FormDep
from app.console.rendering import page, redirect
from app.console.view_models.document import DocumentViewModel, build_view_model
from app.http.auth.access import Admin, AnyRole, ServiceDep, VisibleDocument
from app.records.documents import retention
from app.records.documents.flags import find_same_key
from app.state.changes import diff_fields, leaf_fields
from app.state.record import load_document
from ledger.format.fields import Field
from ledger.store.ledger import Ledger
from projections.folds.document import Document

router = APIRouter(prefix="/console/documents/{document_id}")


class Comparison(NamedTuple):
    path: str
    values: tuple[Field | None, Field | None]
    differs: bool


@router.get("/duplicate")
def duplicate_page(
    request: Request,
    document: VisibleDocument,
    service: ServiceDep,
    caller: AnyRole,
    extractor: str | None = None,
    twin: str | None = None,
) -> Response:
    """`twin` chooses among several. The default is the oldest."""
    ledger = service.ledger
    view = build_view_model(ledger, caller, document.id, extractor)
    twins = _twins(ledger, document, view)
    other, compared = None, []
    if twins:
        name = view.conclusion.extractor
        other = build_view_model(ledger, caller, twin if twin in twins else twins[0], name)
        compared = _compare(view, other)
    return page(request, "duplicate.html", view=view, twin=other, twins=twins, compared=compared)


def _compare(view: DocumentViewModel, twin: DocumentViewModel) -> list[Comparison]:
    """The key fields, then each value or cell that differs."""
    own, other = (dict(leaf_fields(each.conclusion.fields)) for each in (view, twin))
    differing = [change.field for change in diff_fields(other, own)]
    paths = dict.fromkeys([*view.extractor.key, *differing])
    return [Comparison(path, (own.get(path), other.get(path)), path in differing) for path in paths]


def _twins(ledger: Ledger, document: Document, view: DocumentViewModel) -> list[str]:
    """The active documents with the same key fields, and the first with the same bytes."""
    if document.state == "erased":
        return []
    twins = [x.id for x in find_same_key(ledger, document, view.extractor, view.conclusion.fields)]
    if first := view.explanation.document.duplicate_of:
        copy = load_document(ledger, first)
        extractors = [each.extractor for each in copy.conclusions]
        if copy.state == "active" and view.conclusion.extractor in extractors:
            twins.append(first)
    return list(dict.fromkeys(twins))


@router.post("/withdrawal")
def withdraw_copy(document_id: str, service: ServiceDep, caller: Admin, form: FormDep) -> Response:
    retention.withdraw(service.ledger, document_id, str(form.get("reason", "")), actor=caller.id)
    return redirect(f"/console/documents/{document_id}")
