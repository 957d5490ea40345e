"""The list of extractors, and the page on which one is tried on files."""

from fastapi import APIRouter, Request, Response

from app.audit.search.tallies import count_pending, tally_extractors
from app.console.rendering import page, redirect
from app.console.view_models.extractors.family import Family, FamilyDep, list_families
from app.http.auth.access import AnyRole, ServerDep, ServerState, ServiceDep, Writer
from app.http.ingestion import resolve_model
from app.reading.limits import MAX_FILE_BYTES
from app.records.documents.ingest import ExtractionOptions, Target, reextract_page
from app.records.training.progress import heads_of
from app.records.training.trials import is_asked
from app.state.search import Filter, newest_first, view_matches
from app.worker.training import MIN_REVIEWS
from projections.folds.document import Document

NUM_LATEST = 20

router = APIRouter(prefix="/console/extractors")


@router.get("")
def extractors_page(request: Request, service: ServiceDep, _: AnyRole) -> Response:
    families, tallies = list_families(service.ledger).values(), tally_extractors(service.ledger)
    return page(request, "extractors/list.html", families=list(families), tallies=tallies)


@router.get("/{extractor_name}")
def extractor_page(request: Request, server: ServerDep, _: AnyRole, family: FamilyDep) -> Response:
    ledger, wanted = server.service.ledger, Filter(extractor=family.name)
    latest = newest_first(ledger, wanted, NUM_LATEST)
    heads = [
        h for h in heads_of(ledger, family.name) if h.extractor_version == family.shown.version
    ]
    return page(
        request,
        "extractors/try.html",
        family=family,
        tally=tally_extractors(ledger)[family.name],
        documents=list(view_matches(ledger, latest, wanted)),
        reviewed={each.id for each in latest if each.by_extractor[family.name].last_review},
        outdated=len(_outdated(family, latest)),
        pending=count_pending(ledger, [family.id_of(family.shown)]),
        head=heads[-1] if heads else None,
        min_reviews=MIN_REVIEWS,
        has_engine=server.has_engine,
        max_bytes=MAX_FILE_BYTES,
    )


@router.post("/{extractor_name}/extractions")
def extract_latest_again(server: ServerDep, caller: Writer, family: FamilyDep) -> Response:
    latest = newest_first(server.service.ledger, Filter(extractor=family.name), NUM_LATEST)
    request_extractions(server, _outdated(family, latest), caller.id)
    return redirect(family.path)


def request_extractions(server: ServerState, targets: list[Target], actor: str) -> None:
    resolve_model(server)
    service = server.service
    reextract_page(service.ledger, targets, actor=actor, max_pending=service.settings.max_pending)


def _outdated(family: Family, documents: list[Document]) -> list[Target]:
    """Those that the live version has not read."""
    if family.live is None:
        return []
    live = family.id_of(family.live)
    return [Target(d.id, ExtractionOptions(live)) for d in documents if not is_asked(d, live)]
