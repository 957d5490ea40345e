"""An extractor's Accuracy page, and training on request."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from app.audit.search.error_rate import estimate_errors
from app.audit.search.tallies import tally_extractors
from app.console.pages.extractors.overview import request_extractions
from app.console.rendering import page, redirect
from app.console.view_models.extractors.curve import learning_curve
from app.console.view_models.extractors.family import FamilyDep
from app.http.auth.access import Admin, Auditor, ServerDep, ServiceDep
from app.records.catalog import extractors
from app.records.documents.ingest import ExtractionOptions, Target
from app.records.training.progress import (
    MAX_DOCUMENTS,
    heads_of,
    latest_calibration,
    measure_accuracy,
)
from app.records.training.trials import is_asked
from app.state.record import load_document
from app.worker.training import MIN_REVIEWS

router = APIRouter(prefix="/console/extractors/{extractor_name}")


@router.get("/accuracy")
def accuracy_page(
    request: Request, service: ServiceDep, _: Auditor, family: FamilyDep, trained: str = ""
) -> Response:
    ledger, name = service.ledger, family.name
    accuracy, heads = measure_accuracy(ledger, name), heads_of(ledger, name)
    own = [each for each in heads if each.extractor_version == family.shown.version]
    estimates = []
    if accuracy.accepted.whole:
        estimates = estimate_errors(ledger, ledger.size() - 1, extractor=name, since=accuracy.since)
    return page(
        request,
        "extractors/accuracy.html",
        family=family,
        tally=tally_extractors(ledger)[name],
        accuracy=accuracy,
        estimate=estimates[0] if estimates else None,
        calibration=latest_calibration(ledger, family.id_of(family.shown)),
        head=own[-1] if own else None,
        curve=learning_curve(heads),
        trained=trained,
        auto_train=service.settings.auto_train,
        min_reviews=MIN_REVIEWS,
        max_documents=MAX_DOCUMENTS,
    )


@router.post("/training")
async def train_now(server: ServerDep, caller: Admin, family: FamilyDep) -> Response:
    ledger = server.service.ledger
    version = await run_in_threadpool(extractors.resolve, ledger, family.name)
    done = await server.service.trainer.train(version, actor=caller.id)
    outcome = "changed" if done.changed else "same" if done.head else "nothing"

    def ask(document_ids: tuple[str, ...]) -> None:
        options = ExtractionOptions(version.id, candidate=True, bulk=True)
        wanted = [
            id_ for id_ in document_ids if not is_asked(load_document(ledger, id_), version.id)
        ]
        request_extractions(server, [Target(id_, options) for id_ in wanted], caller.id)

    if done.thresholds and done.thresholds.unanswered:
        await run_in_threadpool(ask, done.thresholds.unanswered)
        outcome = "unanswered"
    return redirect(f"{family.path}/accuracy", trained=outcome)
