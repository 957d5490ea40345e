"""The Ledger page, and the impact of retiring a model or an extractor version."""

from fastapi import APIRouter, Request, Response

from app.api.routes.audit import get_impact
from app.api.routes.documents import Download
from app.audit.search.statistics import count_resting_on, ledger_statistics
from app.console.authenticator import TheForm
from app.console.pages.documents import PAGE_SIZE
from app.console.rendering import page, redirect
from app.http.access import Admin, Anyone, Auditor, TheService
from app.http.paging import IdCursor
from app.records.catalog import engines, extractors
from app.state.catalog import list_engines, list_extractors
from app.state.record import load_document
from app.state.views import view_facts
from ledger.format.contents import Contents
from onrecord.errors import Code, RefusalError

NUM_RECENT = 10

router = APIRouter(prefix="/console/ledger")


@router.get("")
def ledger_page(request: Request, service: TheService, _: Anyone) -> Response:
    ledger = service.ledger
    found = ledger_statistics(ledger, service.signer)
    return page(
        request,
        "ledger.html",
        figures=found,
        engines=list_engines(ledger),
        extractors=list_extractors(ledger),
        recent=ledger.read(max(found.events - NUM_RECENT, 0) - 1, NUM_RECENT)[::-1],
    )


@router.get("/checkpoint")
def get_checkpoint(service: TheService, _: Anyone) -> Response:
    return Download.named("checkpoint.txt", service.signer.checkpoint().encode())


@router.get("/impact")
def impact_page(
    request: Request,
    service: TheService,
    caller: Auditor,
    model: str | None = None,
    extractor: str | None = None,
    cursor: IdCursor = "",
) -> Response:
    """`model` is what `ModelIdentity.weights` gives."""
    ledger, contents = service.ledger, Contents(service.ledger.parts)
    ran_it = [each for each in list_engines(ledger) if each.model.weights == model]
    versions = [
        each for each in list_extractors(ledger) if f"{each.name}@{each.version}" == extractor
    ]
    if not (ran_it or versions):
        raise RefusalError(Code.UNKNOWN_MODEL, "Choose a model or an extractor on the Ledger page.")
    found = get_impact(service, caller, model, extractor, cursor, PAGE_SIZE)
    return page(
        request,
        "impact.html",
        name=extractor or ran_it[0].model.name,
        subject={"model": model, "extractor": extractor},
        retired=versions[0].retired if versions else ran_it[0].retired,
        total=count_resting_on(ledger, [extractor] if extractor else [e.engine_id for e in ran_it]),
        impacts=[
            (view_facts(load_document(ledger, each.document_id), contents, None), each)
            for each in found.items
        ],
        next_cursor=found.next_cursor,
    )


@router.post("/retirement")
def retire(
    service: TheService,
    caller: Admin,
    form: TheForm,
    model: str | None = None,
    extractor: str | None = None,
) -> Response:
    reason = str(form.get("reason", ""))
    if model is not None:
        engines.retire_model(service.ledger, model, reason, actor=caller.id)
        return redirect("/console/ledger/impact", model=model)
    extractors.retire(service.ledger, extractor or "", reason, actor=caller.id)
    return redirect("/console/ledger/impact", extractor=extractor)
