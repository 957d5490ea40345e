"""Takes in a document, or asks for another extraction of one. Neither needs a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from app.extraction.values.locales import check_locale
from app.queue.backends import queue_of
from app.queue.protocol import Job, Priority, QueuePosition
from app.records.append import new_id, retrying
from app.records.catalog import extractors
from app.records.documents.submission import Submission
from app.records.idempotency import Earlier, Idempotency, require_same
from app.state.record import load_document, pick_conclusion, require_active
from app.state.search import Filter
from ledger.database.connections import read_transaction
from ledger.format.contents import Contents, DocumentLabel, pack
from ledger.format.events import DocumentRead, DocumentReceived, ExtractionRequested
from ledger.format.parts import Part
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.catalog import ExtractorVersion
from projections.conclusion import RULE
from projections.document import Document


@dataclass(frozen=True)
class ExtractionOptions:
    """What to extract, and how. A re-extraction takes what is None from the current conclusion."""

    extractor: str | None
    locale: str | None = None
    model: str | None = None
    candidate: bool = False
    bulk: bool = False

    def for_matches(self, document: Document, wanted: Filter) -> list["ExtractionOptions"]:
        """With no extractor named, each conclusion that a search matched is extracted again."""
        if self.extractor:
            return [replace(self, bulk=True)]
        matched = filter(wanted.admits, document.conclusions)
        return [replace(self, extractor=each.extractor, bulk=True) for each in matched]


def require_queue_room(
    ledger: Ledger, max_pending: int, *, actor: str, idempotency_key: str | None = None
) -> None:
    """Refuses an upload while the queue is full, before any of it has to be read."""
    if not Idempotency(actor, "ingest", idempotency_key).recall(ledger):
        _require_room(ledger, max_pending, bulk=False)


@retrying
def ingest(
    ledger: Ledger,
    submission: Submission,
    order: ExtractionOptions,
    *,
    actor: str,
    worker: str | None = None,
    idempotency_key: str | None = None,
    retention_days: int = 0,
) -> Job:
    """Stores the file, its text and the request together. When this returns, they are durable."""
    once = Idempotency(actor, "ingest", idempotency_key)
    if earlier := once.recall(ledger):
        document = load_document(ledger, earlier.document_id)
        label = Contents(ledger.parts).require(document.received.event.label, DocumentLabel)
        # Clients make up a file name for each attempt, so that alone is no different request.
        require_same(dict(label, file_name=None) == dict(submission.label, file_name=None))
        return _repeated(document, earlier, order)

    id_ = new_id("doc")
    version = extractors.resolve(ledger, order.extractor or "")
    request = _request(id_, version, order, order.locale)
    file = Part.new(id_, submission.file)
    named, text = pack(id_, submission.label), pack(id_, submission.reading)
    events = [
        DocumentReceived(
            document_id=id_, file=file.ref, label=named.ref, retention_days=retention_days
        ),
        DocumentRead(document_id=id_, reader=submission.reading.reader, reading=text.ref),
        request,
    ]
    ledger.append(
        events,
        actor=actor,
        parts=[file, named, text],
        also=_enqueuing(ledger, request, once, worker),
    )
    return Job(id_, request.extraction_id)


@retrying
def reextract(
    ledger: Ledger,
    document_id: str,
    order: ExtractionOptions,
    *,
    actor: str,
    worker: str | None = None,
    idempotency_key: str | None = None,
    max_pending: int | None = None,
) -> Job:
    """A new extraction of the stored text. The earlier ones stay as they are."""
    once = Idempotency(actor, "reextract", idempotency_key)
    document = load_document(ledger, document_id)
    if earlier := once.recall(ledger):
        require_same(earlier.document_id == document_id)
        return _repeated(document, earlier, order)

    require_active(document)
    version = extractors.resolve(
        ledger, order.extractor or pick_conclusion(document, None).extractor
    )
    requests = [extraction.request for extraction in document.extractions.values()]
    # The locale is a fact about the document, so the one that was last given still holds.
    locale = order.locale or [each for each in requests if not each.candidate][-1].locale
    request = _request(document_id, version, order, locale)
    if max_pending is not None:
        _require_room(ledger, max_pending, bulk=order.bulk)
    ledger.append(
        [request],
        actor=actor,
        unchanged=document.as_seen,
        also=_enqueuing(ledger, request, once, worker),
    )
    return Job(document_id, request.extraction_id)


def reextract_page(
    ledger: Ledger,
    orders: Sequence[tuple[str, ExtractionOptions]],
    *,
    actor: str,
    idempotency_key: str | None,
    max_pending: int,
) -> list[Job]:
    """Takes each (document id, order). A full queue refuses the whole page, never half of it."""
    return [
        reextract(
            ledger,
            document_id,
            order,
            actor=actor,
            idempotency_key=idempotency_key
            and f"{idempotency_key} {document_id} {order.extractor}",
            max_pending=None if number else max_pending,
        )
        for number, (document_id, order) in enumerate(orders)
    ]


def _require_room(ledger: Ledger, max_pending: int, *, bulk: bool) -> None:
    """Work counts against its own priority and those below, so bulk never locks out uploads."""
    with read_transaction(ledger.database) as connection:
        ahead = queue_of(ledger).count(connection, Priority.BULK if bulk else Priority.LIVE)
    if ahead >= max_pending:
        raise RefusalError(
            Code.QUEUE_FULL,
            f"{ahead:,} extractions are pending, and ONRECORD_MAX_PENDING is {max_pending:,}. "
            "Nothing was stored. Try again later, or add workers.",
        )


def _request(
    document_id: str, version: ExtractorVersion, order: ExtractionOptions, locale: str | None
) -> ExtractionRequested:
    return ExtractionRequested(
        document_id=document_id,
        extraction_id=new_id("ext"),
        extractor=version.name,
        extractor_version=version.version,
        locale=check_locale(locale) if locale else None,
        model=order.model,
        candidate=order.candidate,
        bulk=order.bulk,
        rule=RULE,
    )


def _enqueuing(
    ledger: Ledger, request: ExtractionRequested, once: Idempotency, worker: str | None
) -> Callable[[Connection], None]:
    """Runs inside the append, so that a request and its job are stored together or not at all."""
    queue = queue_of(ledger)

    def enqueue(connection: Connection) -> None:
        once.remember(connection, request.document_id, request.extraction_id)
        queue.add(connection, QueuePosition.of(request), worker)

    return enqueue


def _repeated(document: Document, earlier: Earlier, order: ExtractionOptions) -> Job:
    require_active(document)
    extraction = document.extractions[earlier.created_id]
    request = extraction.request
    require_same(
        order.extractor in (None, request.extractor, extraction.extractor_version)
        and (not order.locale or check_locale(order.locale) == request.locale)
        and (order.model, order.candidate) == (request.model, request.candidate)
    )
    return Job(document.id, extraction.id)
