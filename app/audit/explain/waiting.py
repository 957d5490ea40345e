"""Finds the pending extractions that no live worker can run, and says why."""

from app.queue import workers
from app.queue.backends import queue_of
from app.queue.protocol import Job, Priority, QueuePosition, Route
from app.state.record import load_document
from app.state.views import ConclusionView, DocumentView
from ledger.database.connections import read_transaction
from ledger.format.events import ExtractionRequested
from ledger.format.fields import Reason
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from projections.folds.document import Document
from projections.folds.extraction import Extraction


class UnservedJob(Value):
    document_id: str
    extraction_id: str
    detail: str


class QueueState(Value):
    pending: int
    unserved: tuple[UnservedJob, ...]


def find_unserved(ledger: Ledger) -> list[Job]:
    routes = _served_routes(ledger)
    with read_transaction(ledger.database) as connection:
        return queue_of(ledger).unserved(connection, routes)


def _served_routes(ledger: Ledger) -> set[Route]:
    with read_transaction(ledger.default.database) as connection:
        return workers.served_routes(connection)


def view_queue(ledger: Ledger) -> QueueState:
    unserved = []
    for job in find_unserved(ledger):
        request = load_document(ledger, job.document_id).extractions[job.extraction_id].request
        unserved.append(UnservedJob(**vars(job), detail=_describe(request)))
    with read_transaction(ledger.database) as connection:
        pending = queue_of(ledger).count(connection, Priority.BULK)
    return QueueState(pending=pending, unserved=tuple(unserved))


def find_waiting_reason(ledger: Ledger, extraction: Extraction) -> Reason | None:
    """The reason `no_worker`, if it holds now. It is the queue's state, and not on record."""
    if extraction.status != "pending":
        return None
    if QueuePosition.of(extraction.request).route in _served_routes(ledger):
        return None
    with read_transaction(ledger.database) as connection:
        # A command that extracts has claimed its own jobs, and serves no route.
        if not queue_of(ledger).is_unclaimed(connection, extraction.id):
            return None
    return Reason(code="no_worker", detail=_describe(extraction.request))


def with_waiting_reason(ledger: Ledger, document: Document, view: ConclusionView) -> ConclusionView:
    if view.status != "pending":
        return view
    reason = find_waiting_reason(ledger, document.extractions[view.extraction_id])
    return view.model_copy(update={"reasons": (reason,)}) if reason else view


def with_waiting_reasons(ledger: Ledger, document: Document, view: DocumentView) -> DocumentView:
    conclusions = tuple(with_waiting_reason(ledger, document, each) for each in view.conclusions)
    return view.model_copy(update={"conclusions": conclusions})


def _describe(request: ExtractionRequested) -> str:
    needs = {"ONRECORD_MODEL": request.model, "ONRECORD_CASCADE_MODELS": request.cascade_model}
    if settings := " and ".join(f"{name}={model}" for name, model in needs.items() if model):
        return f"No worker in service has its models. Start `onrecord worker` with {settings}."
    return "No worker is in service. Start `onrecord worker`, or see the log of one that runs."
