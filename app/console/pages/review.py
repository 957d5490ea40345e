"""The review queue, and the form in which a conclusion is corrected or approved."""

from http import HTTPStatus
from typing import Literal

from fastapi import APIRouter, Request, Response

from app.console.authenticator import FormDep
from app.console.pages.documents import PAGE_SIZE, Position
from app.console.rendering import page, redirect
from app.console.view_models.conflicts import carry_over
from app.console.view_models.document import DocumentViewModel, build_view_model
from app.console.view_models.readings import ValueReading, ask_which, describe_reading
from app.console.view_models.review_form import Draft, changes, read_draft
from app.extraction.evidence.fields import AmbiguousValueError
from app.extraction.evidence.typed_values import parse_place
from app.http.auth.access import AnyRole, Reviewer, ServiceDep, VisibleDocument
from app.http.paging import take_page
from app.records.documents import review
from app.state.record import require_active
from app.state.search import Filter, search, view_matches
from onrecord.errors import Code, RefusalError

# The form shows this as the placeholder, so the reviewer sees what goes on record.
DEFAULT_APPROVAL_REASON = "Checked against the document."

Queue = Literal["needs_review", "failed"]
Done = Literal["approved", "corrected"]

router = APIRouter(prefix="/console")


@router.get("/review")
def queue_page(
    request: Request,
    service: ServiceDep,
    _: AnyRole,
    queue: Queue = "needs_review",
    after: Position = None,
    done: Done | None = None,
    last: str | None = None,
) -> Response:
    """Lists the review queue, oldest first. `last` is the document that was just `done`."""
    ledger, criteria = service.ledger, Filter(status=queue)
    found = search(ledger, criteria, ledger.size() - 1, -1 if after is None else after)
    documents, later = take_page(found, PAGE_SIZE, lambda each: str(each.received.position))
    views = list(view_matches(ledger, documents, criteria))
    place = {"queue": queue, "after": after, "later": later}
    return page(request, "queue.html", documents=views, done=done, last=last, **place)


@router.get("/documents/{document_id}/review/next")
def next_in_queue(
    document: VisibleDocument,
    service: ServiceDep,
    _: Reviewer,
    extractor: str,
    queue: Queue,
    done: Done | None = None,
) -> Response:
    """Redirects to the next item in the queue, or to the queue's page after the last."""
    ledger, criteria, here = service.ledger, Filter(status=queue), document.received.position
    last = document.id if done else None
    for found in search(ledger, criteria, ledger.size() - 1, here - 1):
        for name in sorted(each.extractor for each in found.conclusions if criteria.matches(each)):
            if (found.received.position, name) > (here, extractor):
                path = f"/console/documents/{found.id}/review"
                return redirect(path, extractor=name, queue=queue, done=done, last=last)
    return redirect("/console/review", queue=queue, done=done, last=last)


@router.get("/documents/{document_id}/review")
def review_page(
    request: Request,
    document: VisibleDocument,
    service: ServiceDep,
    _: Reviewer,
    extractor: str | None = None,
    queue: Queue | None = None,
    done: Done | Literal["saved"] | None = None,
    last: str | None = None,
) -> Response:
    view = build_view_model(service.ledger, request.scope["caller"], document.id, extractor)
    if not view.is_editable:
        return redirect(view.path, extractor=extractor)
    return _render_form(request, view, Draft(), queue, done=done, last=last)


@router.post("/documents/{document_id}/review/reading")
def read_typed_value(
    document: VisibleDocument, service: ServiceDep, _: Reviewer, form: FormDep, extractor: str
) -> ValueReading:
    """How a value would be read. It is a POST so that no value is in an address."""
    path, text, at = (str(form.get(name, "")) for name in ("path", "text", "place"))
    try:
        place = parse_place(path, at) if at else None
        field = review.read_value(service.ledger, document.id, extractor, path, text, place)
    except AmbiguousValueError as ambiguity:
        return ask_which(ambiguity.values)
    except RefusalError as refusal:
        if refusal.code != Code.INVALID_VALUE:
            raise
        return ValueReading(problem=f"It {refusal.detail.removeprefix(f'{path} ')}.")
    return describe_reading(field)


@router.post("/documents/{document_id}/review")
def submit_review(
    request: Request,
    document: VisibleDocument,
    service: ServiceDep,
    caller: Reviewer,
    form: FormDep,
    extractor: str,
    revision: int,
    queue: Queue | None = None,
) -> Response:
    require_active(document)
    ledger, action = service.ledger, str(form.get("action"))
    shown = build_view_model(ledger, caller, document.id, extractor, str(revision))
    draft = read_draft(form, shown.entries)
    values, places = changes(draft, shown.entries)
    try:
        _require_matching_action(action, has_edits=bool(values))
        if values:
            updated = review.correct(
                ledger,
                document.id,
                values,
                draft.reason,
                actor=caller.id,
                extractor=extractor,
                revision=revision,
                places=places,
            )
        else:
            # An approval has a box of its own, so that it never takes a correction's reason.
            reason = str(form.get("approval", "")).strip() or DEFAULT_APPROVAL_REASON
            updated = review.approve(
                ledger, document.id, reason, actor=caller.id, extractor=extractor, revision=revision
            )
    except RefusalError as refusal:
        view = build_view_model(ledger, caller, document.id, extractor)
        kept = carry_over(draft, shown.entries, view.entries)
        return _render_form(request, view, kept, queue, refusal=refusal, seen=revision)

    if queue is None:
        return redirect(shown.path, extractor=extractor)
    if values and updated.status == "needs_review":
        return redirect(f"{shown.path}/review", extractor=extractor, queue=queue, done="saved")
    done = "corrected" if values else "approved"
    return redirect(f"{shown.path}/review/next", extractor=extractor, queue=queue, done=done)


@router.post("/documents/{document_id}/revocation")
def revoke_approval(
    document_id: str,
    service: ServiceDep,
    caller: Reviewer,
    form: FormDep,
    extractor: str,
    revision: int,
) -> Response:
    reason = str(form.get("reason", ""))
    review.revoke_approval(
        service.ledger, document_id, reason, actor=caller.id, extractor=extractor, revision=revision
    )
    return redirect(f"/console/documents/{document_id}", extractor=extractor)


def _require_matching_action(action: str, *, has_edits: bool) -> None:
    if has_edits and action != "correct":
        detail = "You have changed values. Save the correction, or undo them to approve."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    if not has_edits and action != "approve":
        detail = "No value has been changed. Change one, or approve them as they are."
        raise RefusalError(Code.INVALID_REQUEST, detail)


def _render_form(
    request: Request,
    view: DocumentViewModel,
    draft: Draft,
    queue: Queue | None,
    *,
    done: str | None = None,
    last: str | None = None,
    refusal: RefusalError | None = None,
    seen: int | None = None,
) -> Response:
    return page(
        request,
        "review.html",
        refusal.code.status if refusal else HTTPStatus.OK,
        view=view,
        draft=draft,
        queue=queue,
        done=done,
        last=last,
        refusal=refusal,
        missed=[each for each in view.history if seen is not None and each.position > seen],
        approval=DEFAULT_APPROVAL_REASON,
    )
