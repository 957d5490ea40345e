"""The document page: its explanation, downloads, replay, proof check and re-extraction."""

import re
from http import HTTPStatus
from itertools import pairwise
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool

from app.audit.compare import replay
from app.audit.compare.diff import Diff, diff
from app.audit.explain.explanation import CallView, ExtractionView, ReportView
from app.audit.verify.bundle_writer import make_bundle
from app.audit.verify.integrity import verify_bundle
from app.console.pages.intake import render_intake
from app.console.rendering import page, redirect, render
from app.console.view_models.document import DocumentViewModel, build_view_model
from app.console.view_models.tokens import NEAR_TIE, tokens
from app.http.auth.access import Auditor, ServerDep, ServiceDep, VisibleDocument, Writer
from app.http.downloads import bundle_download, file_download, file_size
from app.http.ingestion import resolve_model
from app.reading.layout.boxes import words_at
from app.reading.read import draw_page
from app.reading.result import Reading
from app.records.documents.ingest import ExtractionOptions, reextract
from app.state.record import require_content
from ledger.format.contents import Contents
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.document import Document

NO_SUCH_MOMENT = (Code.INVALID_TIME, Code.INVALID_POSITION, Code.UNKNOWN_DOCUMENT)

Fraction = Annotated[float, Query(ge=0, le=1)]

router = APIRouter(prefix="/console/documents/{document_id}")


@router.get("")
def explanation_page(
    request: Request,
    document: VisibleDocument,
    service: ServiceDep,
    extractor: str | None = None,
    as_of: str | None = None,
    extraction: str | None = None,
) -> Response:
    if not document.conclusions:
        return render_intake(request, service.ledger, document)
    caller, typed, problem = request.scope["caller"], as_of, None
    try:
        as_of = as_of and _with_day(as_of, document)
        view = build_view_model(service.ledger, caller, document.id, extractor, as_of)
    except RefusalError as refusal:
        if as_of is None or refusal.code not in NO_SUCH_MOMENT:
            raise
        as_of, problem = None, refusal.detail
        view = build_view_model(service.ledger, caller, document.id, extractor)
    extraction_id = extraction or view.conclusion.extraction_id
    shown = next((each for each in view.extractions if each.extraction_id == extraction_id), None)
    if shown is None:
        raise RefusalError(
            Code.UNKNOWN_EXTRACTION, f"This page has no extraction {extraction_id!r}."
        )
    return page(
        request,
        "explanation.html",
        HTTPStatus.UNPROCESSABLE_ENTITY if problem else HTTPStatus.OK,
        view=view,
        as_of=as_of,
        typed=typed,
        problem=problem,
        extraction=shown,
        calls=[(call, list(tokens(call))) for call in shown.calls],
        near_tie=NEAR_TIE,
        diffs=_diffs(service.ledger, view),
    )


def _with_day(as_of: str, document: Document) -> str:
    """The timeline prints a day only once, so a bare time takes that of its event."""
    if not (clock := re.fullmatch(r"([0-9]{2}:[0-9]{2}(?::[0-9]{2})?)(?: UTC)?", as_of.strip())):
        return as_of
    times = [envelope.time for envelope in document.envelopes]
    day = ([time for time in times if time[11:].startswith(clock[1])] or times)[-1][:10]
    return f"{day} {clock[1]} UTC"


def _diffs(ledger: Ledger, view: DocumentViewModel) -> dict[str, Diff]:
    """Compares each answered extraction with the one before it."""
    answered = [
        each.extraction_id
        for each in view.extractions
        if each.status != "pending" and {x.raw_output is not None for x in _outputs(each)} == {True}
    ]
    return {right: next(diff(ledger, left, right, "values")) for left, right in pairwise(answered)}


def _outputs(extraction: ExtractionView) -> list[CallView] | list[ReportView]:
    calls = [call for call in extraction.calls if not call.superseded]
    return [extraction.reported] if extraction.reported else calls


@router.get("/file")
def get_file(document: VisibleDocument, service: ServiceDep) -> Response:
    return file_download(service.ledger, document)


@router.get("/bundle")
def get_bundle(
    document_id: str, service: ServiceDep, _: Auditor, with_precedents: bool = False
) -> Response:
    return bundle_download(service, document_id, with_precedents=with_precedents)


@router.get("/pages/{number}")
async def get_page_image(document: VisibleDocument, number: int, server: ServerDep) -> Response:
    require_content(document)
    ledger = server.service.ledger

    def draw() -> tuple[bytes, str]:
        file = Contents(ledger.parts).require_part(document.received.event.file)
        return draw_page(file.content, number)

    async with server.upload_budget.loading(await run_in_threadpool(file_size, ledger, document)):
        picture, media_type = await run_in_threadpool(draw)
    return Response(picture, media_type=media_type)


@router.get("/pages/{number}/words")
def get_words(
    document: VisibleDocument,
    number: int,
    service: ServiceDep,
    left: Fraction,
    top: Fraction,
    right: Fraction,
    bottom: Fraction,
) -> Response:
    """The words inside a box drawn on a page image, and where in the text they are."""
    reading = Contents(service.ledger.parts).require(document.reading, Reading)
    spans = reading.spans_in_box(number, (left, top, right, bottom))
    start, end = (spans[0][0], spans[-1][1]) if spans else (None, None)
    return JSONResponse({"words": words_at(reading.text, spans), "start": start, "end": end})


@router.post("/replay")
async def replay_answer(
    request: Request, extraction: str, service: ServiceDep, _: Auditor
) -> Response:
    record, stored = await run_in_threadpool(replay.find, service.ledger, extraction)
    result = await replay.replay(record, stored, service.engines.matching)
    return render(request, "replay.html", replay=result)


@router.post("/proof")
def check_proof(
    request: Request, document: VisibleDocument, service: ServiceDep, _: Auditor
) -> Response:
    """Builds the document's bundle and verifies it, as `onrecord verify` would."""
    bundle = make_bundle(service.ledger, service.signer, document.id)
    verified = verify_bundle(bundle, service.signer.verifier_key())
    return render(request, "proof.html", verified=verified)


@router.post("/extractions")
def extract_again(
    document_id: str, extractor: str, server: ServerDep, caller: Writer, after: str | None = None
) -> Response:
    """`after` is the last extraction that the page showed. A repeat of it asks for nothing."""
    service, options = server.service, ExtractionOptions(extractor, model=resolve_model(server))
    reextract(
        service.ledger,
        document_id,
        options,
        actor=caller.id,
        idempotency_key=after and f"console, after {after}",
        max_pending=service.settings.max_pending,
    )
    return redirect(f"/console/documents/{document_id}", extractor=extractor)
