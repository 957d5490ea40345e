"""The page on which a person sees, and changes, a document's kind and where its file splits."""

from http import HTTPStatus

from fastapi import APIRouter, Request, Response

from app.audit.explain.explain import explain
from app.console.authenticator import FormDep
from app.console.rendering import page, redirect
from app.console.view_models.highlights import mark
from app.http.auth.access import SEE_WITHDRAWN, Reviewer, ServiceDep, VisibleDocument
from app.intake.boundaries import can_split
from app.reading.result import Reading
from app.records.catalog.extractors import list_available
from app.records.intake.kinds import set_kind
from app.records.intake.splits import set_split
from app.state.intake import view_with_found
from ledger.format.contents import Contents
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.document import Document
from projections.folds.intake import NO_EXTRACTOR

router = APIRouter(prefix="/console/documents/{document_id}")


@router.get("/intake")
def intake_page(request: Request, document: VisibleDocument, service: ServiceDep) -> Response:
    return render_intake(request, service.ledger, document)


@router.post("/kind")
def change_kind(
    request: Request,
    document: VisibleDocument,
    service: ServiceDep,
    caller: Reviewer,
    form: FormDep,
) -> Response:
    kind, reason = str(form.get("kind", "")), str(form.get("reason", ""))
    try:
        if not kind:
            raise RefusalError(Code.INVALID_REQUEST, "Choose a kind.")
        extractor = None if kind == NO_EXTRACTOR else kind
        set_kind(service.ledger, document.id, extractor, reason, actor=caller.id)
    except RefusalError as refusal:
        return render_intake(request, service.ledger, document, refusal, kind=kind, why_kind=reason)
    return redirect(f"/console/documents/{document.id}")


@router.post("/split")
def change_split(
    request: Request,
    document: VisibleDocument,
    service: ServiceDep,
    caller: Reviewer,
    form: FormDep,
) -> Response:
    pages = map(str, form.getlist("starts"))
    starts = [int(each) for each in pages if each.isdecimal() and len(each) < 10]
    reason, password = str(form.get("reason", "")), str(form.get("password", "")) or None
    try:
        set_split(service.ledger, document.id, starts, reason, actor=caller.id, password=password)
    except RefusalError as refusal:
        ledger = service.ledger
        return render_intake(request, ledger, document, refusal, starts=starts, why_split=reason)
    return redirect(f"/console/documents/{document.id}")


def render_intake(
    request: Request,
    ledger: Ledger,
    document: Document,
    refusal: RefusalError | None = None,
    **typed: object,
) -> Response:
    """`typed` is what a refused form held."""
    with_withdrawn = request.scope["caller"].role in SEE_WITHDRAWN
    explanation = explain(ledger, document.id, with_withdrawn=with_withdrawn)
    reading = Contents(ledger.parts).get(document.reading, Reading)
    kinds = {each.name: each for each in list_available(ledger) if not each.retired}
    standing = [each.extractor for each in document.conclusions]
    return page(
        request,
        "intake.html",
        refusal.code.status if refusal else HTTPStatus.OK,
        explanation=explanation,
        found=view_with_found(ledger, document).found,
        is_parent=document.intake.is_parent,
        reading=reading,
        pages=mark(reading, ()) if reading else [],
        can_split=reading is not None and can_split(reading),
        kinds={name: kinds[name].definition.description for name in sorted(kinds)},
        no_kind=NO_EXTRACTOR,
        refusal=refusal,
        form={
            "kind": document.intake.kind or next(iter(standing), None),
            "starts": [run.first for run in document.intake.runs],
            "why_kind": "",
            "why_split": "",
        }
        | typed,
    )
