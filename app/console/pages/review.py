"""The review queue, and the form in which a conclusion is corrected or approved."""

from http import HTTPStatus
from typing import Literal

from fastapi import APIRouter, Request, Response

from app.console.authenticator import TheForm
from app.console.pages.documents import PAGE_SIZE, Position
from app.console.rendering import page, redirect
from app.console.view_models.document import DocumentViewModel, build_view_model
from app.console.view_models.review_form import Draft, carry_over, changes, read_draft
from app.http.access import Anyone, Reviewer, TheService, VisibleDocument
from app.http.paging import take_page
from app.records.documents import review
from app.state.record import require_active
from app.state.search import Filter, search, view_matches
from onrecord.errors import Code, RefusalError

# The form shows this where the reason goes, so nobody signs words that they have not seen.
APPROVAL = "Checked against the document."
SETTLED = {"approve": "approved", "correct": "corrected"}

Queue = Literal["needs_review", "failed"]
Done = Literal["approved", "corrected"]

router = APIRouter(prefix="/console")


@router.get("/review")
def queue_page(
    request: Request,
    service: TheService,
    _: Anyone,
    queue: Queue = "needs_review",
    after: Position = None,
    done: Done | None = None,
) -> Response:
    """Oldest first."""
    ledger, wanted = service.ledger, Filter(status=queue)
    found = search(ledger, wanted, ledger.size() - 1, -1 if after is None else after)
    documents, later = take_page(found, PAGE_SIZE, lambda last: str(last.received.position))
    views = list(view_matches(ledger, documents, wanted))
    return page(
        request, "queue.html", documents=views, queue=queue, after=after, later=later, done=done
    )


@router.get("/documents/{document_id}/review/next")
def next_in_queue(
    document: VisibleDocument,
    service: TheService,
    _: Reviewer,
    extractor: str,
    queue: Queue,
    done: Done | None = None,
) -> Response:
    """The item after this one, or the queue itself at its end."""
    ledger, wanted, here = service.ledger, Filter(status=queue), document.received.position
    for found in search(ledger, wanted, ledger.size() - 1, here - 1):
        for name in sorted(each.extractor for each in found.conclusions if wanted.admits(each)):
            if (found.received.position, name) > (here, extractor):
                path = f"/console/documents/{found.id}/review"
                return redirect(path, extractor=name, queue=queue, done=done)
    return redirect("/console/review", queue=queue, done=done)


@router.get("/documents/{document_id}/review")
def review_page(
    request: Request,
    document: VisibleDocument,
    service: TheService,
    _: Reviewer,
    extractor: str | None = None,
    queue: Queue | None = None,
    done: Done | Literal["saved"] | None = None,
) -> Response:
    dossier = build_view_model(service.ledger, request.scope["caller"], document.id, extractor)
    if not dossier.is_editable:
        return redirect(dossier.path, extractor=extractor)
    return _form(request, dossier, Draft(), queue, done=done)


@router.post("/documents/{document_id}/review")
def settle(
    request: Request,
    document: VisibleDocument,
    service: TheService,
    caller: Reviewer,
    form: TheForm,
    extractor: str,
    revision: int,
    queue: Queue | None = None,
) -> Response:
    require_active(document)
    ledger, action = service.ledger, str(form.get("action"))
    shown = build_view_model(ledger, caller, document.id, extractor, str(revision))
    draft = read_draft(form, shown.entries)
    edits = changes(draft, shown.entries)
    try:
        _require_fit(action, has_edits=bool(edits))
        if edits:
            now = review.correct(
                ledger,
                document.id,
                edits,
                draft.reason,
                actor=caller.id,
                extractor=extractor,
                revision=revision,
            )
        else:
            why = draft.reason or APPROVAL
            now = review.approve(
                ledger, document.id, why, actor=caller.id, extractor=extractor, revision=revision
            )
    except RefusalError as refusal:
        dossier = build_view_model(ledger, caller, document.id, extractor)
        kept = carry_over(draft, shown.entries, dossier.entries)
        return _form(request, dossier, kept, queue, refusal=refusal, seen=revision)

    if queue is None:
        return redirect(shown.path, extractor=extractor)
    if now.status == "needs_review":
        return redirect(f"{shown.path}/review", extractor=extractor, queue=queue, done="saved")
    done = SETTLED[action]
    return redirect(f"{shown.path}/review/next", extractor=extractor, queue=queue, done=done)


def _require_fit(action: str, *, has_edits: bool) -> None:
    if has_edits and action != "correct":
        detail = "You have changed values. Save the correction, or undo them to approve."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    if not has_edits and action != "approve":
        detail = "No value has been changed. Change one, or approve them as they are."
        raise RefusalError(Code.INVALID_REQUEST, detail)


def _form(
    request: Request,
    dossier: DocumentViewModel,
    draft: Draft,
    queue: Queue | None,
    *,
    done: str | None = None,
    refusal: RefusalError | None = None,
    seen: int | None = None,
) -> Response:
    status = HTTPStatus.OK
    if refusal:
        status = refusal.code.status
    return page(
        request,
        "review.html",
        status,
        dossier=dossier,
        draft=draft,
        queue=queue,
        done=done,
        refusal=refusal,
        missed=[each for each in dossier.history if seen is not None and each.position > seen],
        approval=APPROVAL,
    )
