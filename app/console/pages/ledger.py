"""The Ledger page, and the impact of retiring a model or an extractor version."""

from fastapi import APIRouter, BackgroundTasks, Request, Response

from app.audit.compare.impact import impact
from app.audit.compare.retirement import Consequences, of_retiring_model, of_retiring_version
from app.audit.search.statistics import count_depending_on, ledger_statistics
from app.audit.verify import runs
from app.audit.verify.attesters import list_attesters
from app.console.authenticator import FormDep
from app.console.pages.documents import PAGE_SIZE
from app.console.rendering import page, redirect
from app.http.auth.access import Admin, AnyRole, Auditor, ServerDep, ServiceDep
from app.http.downloads import Download
from app.http.paging import IdCursor, take_page
from app.http.verification import verify_unattended
from app.records.catalog import engines, extractors
from app.state.catalog import list_engines, list_extractors
from app.state.record import load_document
from app.state.views import view_facts
from ledger.format.contents import Contents
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError, RefusalError

NUM_RECENT = 10

router = APIRouter(prefix="/console/ledger")


@router.get("")
def ledger_page(request: Request, service: ServiceDep, _: AnyRole) -> Response:
    ledger, size = service.ledger, service.ledger.size()
    try:
        details = {
            "figures": ledger_statistics(ledger, service.signer),
            "attesters": list_attesters(ledger, service.signer.attesters),
            "engines": list_engines(ledger),
            "extractors": list_extractors(ledger),
            "recent": ledger.read(max(size - NUM_RECENT, 0) - 1, NUM_RECENT)[::-1],
        }
    except LedgerError as error:
        # The verdict must show even on a ledger too damaged for the rest.
        details = {"unreadable": error.detail}
    return page(
        request,
        "ledger.html",
        size=size,
        verification=runs.verification_status(ledger),
        verify_hours=service.settings.verify_hours,
        **details,
    )


@router.post("/verification")
def start_verification(server: ServerDep, _: Auditor, tasks: BackgroundTasks) -> Response:
    if number := runs.begin(server.service.ledger):
        tasks.add_task(verify_unattended, server, number)
    return redirect("/console/ledger")


@router.get("/checkpoint")
def get_checkpoint(service: ServiceDep, _: AnyRole) -> Response:
    signed = service.signer.attested_checkpoint(with_timestamps=False)
    return Download.named("checkpoint.txt", signed.encode())


@router.get("/impact")
def impact_page(
    request: Request,
    service: ServiceDep,
    _: Auditor,
    model: str | None = None,
    extractor: str | None = None,
    cursor: IdCursor = "",
) -> Response:
    """Lists what depends on a model (given as `ModelIdentity.weights`) or extractor version."""
    ledger, contents = service.ledger, Contents(service.ledger.parts)
    model_engines = [each for each in list_engines(ledger) if each.model.weights == model]
    versions = [
        each for each in list_extractors(ledger) if f"{each.name}@{each.version}" == extractor
    ]
    if not (model_engines or versions):
        raise RefusalError(Code.UNKNOWN_MODEL, "Choose a model or an extractor on the Ledger page.")
    found = impact(ledger, model=model, extractor=extractor, after=cursor)
    impacts, next_cursor = take_page(found, PAGE_SIZE, lambda last: last.document_id)
    return page(
        request,
        "impact.html",
        name=extractor or model_engines[0].model.name,
        subject={"model": model, "extractor": extractor},
        retired=versions[0].retired if versions else model_engines[0].retired,
        consequences=_consequences(ledger, model, extractor),
        total=count_depending_on(
            ledger, [extractor] if extractor else [e.engine_id for e in model_engines]
        ),
        impacts=[
            (view_facts(load_document(ledger, each.document_id), contents, None), each)
            for each in impacts
        ],
        next_cursor=next_cursor,
    )


@router.post("/retirement")
def retire(
    service: ServiceDep,
    caller: Admin,
    form: FormDep,
    model: str | None = None,
    extractor: str | None = None,
) -> Response:
    """Retires nothing if extraction would stop and the form did not consent to that."""
    ledger, reason = service.ledger, str(form.get("reason", ""))
    if form.get("stop") or not _consequences(ledger, model, extractor).stops:
        if model is not None:
            engines.retire_model(ledger, model, reason, actor=caller.id)
        else:
            extractors.retire(ledger, extractor or "", reason, actor=caller.id)
    return redirect("/console/ledger/impact", model=model, extractor=extractor)


def _consequences(ledger: Ledger, model: str | None, extractor: str | None) -> Consequences:
    if model is not None:
        return of_retiring_model(ledger, model)
    return of_retiring_version(ledger, extractor or "")
