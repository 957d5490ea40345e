"""The page that says what was concluded and why, and what its buttons do."""

from itertools import pairwise
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from app.api.routes.audit import get_bundle, replay_extraction
from app.api.routes.documents import get_file
from app.api.routes.ingestion import Reextraction, reextract_document
from app.audit.compare.diff import Diff, diff
from app.audit.verify.bundle_writer import make_bundle
from app.audit.verify.integrity import verify_bundle
from app.console.rendering import page, redirect, render
from app.console.view_models.document import DocumentViewModel, build_view_model
from app.console.view_models.tokens import NEAR_TIE, tokens
from app.http.access import Auditor, TheServer, TheService, VisibleDocument, Writer
from app.reading.read import draw_page
from app.reading.result import Reading
from app.state.record import require_content
from ledger.format.contents import Contents
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError

Fraction = Annotated[float, Query(ge=0, le=1)]

router = APIRouter(prefix="/console/documents/{document_id}")
router.get("/file")(get_file)
router.get("/bundle")(get_bundle)


@router.get("")
def explanation_page(
    request: Request,
    document: VisibleDocument,
    service: TheService,
    extractor: str | None = None,
    as_of: str | None = None,
    extraction: str | None = None,
) -> Response:
    dossier = build_view_model(
        service.ledger, request.scope["caller"], document.id, extractor, as_of
    )
    wanted = extraction or dossier.conclusion.extraction_id
    shown = next((each for each in dossier.extractions if each.extraction_id == wanted), None)
    if shown is None:
        raise RefusalError(Code.UNKNOWN_EXTRACTION, f"This page has no extraction {wanted!r}.")
    return page(
        request,
        "explanation.html",
        dossier=dossier,
        as_of=as_of,
        extraction=shown,
        calls=[(call, list(tokens(call))) for call in shown.calls],
        near_tie=NEAR_TIE,
        diffs=_diffs(service.ledger, dossier),
    )


def _diffs(ledger: Ledger, dossier: DocumentViewModel) -> dict[str, Diff]:
    """Each answered extraction against the one before it."""
    answered = [
        each.extraction_id
        for each in dossier.extractions
        if each.status != "pending"
        and {call.raw_output is not None for call in each.calls if not call.superseded} == {True}
    ]
    return {right: next(diff(ledger, left, right, "values")) for left, right in pairwise(answered)}


@router.get("/pages/{number}")
def get_page_image(document: VisibleDocument, number: int, service: TheService) -> Response:
    require_content(document)
    file = Contents(service.ledger.parts).require_part(document.received.event.file)
    picture, media_type = draw_page(file.content, number)
    return Response(picture, media_type=media_type)


@router.get("/pages/{number}/words")
def get_words(
    document: VisibleDocument,
    number: int,
    service: TheService,
    left: Fraction,
    top: Fraction,
    right: Fraction,
    bottom: Fraction,
) -> Response:
    """What a box drawn on a page image selects."""
    reading = Contents(service.ledger.parts).require(document.reading, Reading)
    return PlainTextResponse(reading.within(number, (left, top, right, bottom)))


@router.post("/replay")
async def replay_answer(
    request: Request, extraction: str, service: TheService, caller: Auditor
) -> Response:
    replay = await replay_extraction(extraction, service, caller)
    return render(request, "replay.html", replay=replay)


@router.post("/proof")
def check_proof(
    request: Request, document: VisibleDocument, service: TheService, _: Auditor
) -> Response:
    """Does to the document's bundle what `onrecord verify` would."""
    bundle = make_bundle(service.ledger, service.signer, document.id)
    verified = verify_bundle(bundle, service.signer.verifier_key())
    return render(request, "proof.html", verified=verified)


@router.post("/extractions")
async def extract_again(
    document_id: str, extractor: str, server: TheServer, caller: Writer
) -> Response:
    await reextract_document(document_id, server, caller, Reextraction(extractor=extractor))
    return redirect(f"/console/documents/{document_id}", extractor=extractor)
