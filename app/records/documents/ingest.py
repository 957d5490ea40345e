"""Stores new documents and requests extractions. Nothing here loads a model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

from sqlalchemy import Connection

from app.extraction.values.locales import check_locale
from app.queue.backends import queue_of
from app.queue.protocol import SHORT_CHARACTERS, Job, Priority, QueuePosition
from app.records.append import new_id, retrying
from app.records.catalog import extractors
from app.records.documents.submission import Submission, arrival_events
from app.records.idempotency import EarlierResult, Idempotency, require_same
from app.state.catalog import definition_of
from app.state.intake import count_unclassified
from app.state.record import load_document, pick_conclusion, require_active, require_no_parent
from app.state.search import Filter
from ledger.database.connections import read_transaction
from ledger.format.contents import Contents, DocumentLabel
from ledger.format.events import ExtractionRequested, Periods
from ledger.format.events.extractions import RequestPriority
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.catalog import ExtractorVersion
from projections.folds.conclusion import RULE
from projections.folds.document import Document


@dataclass(frozen=True)
class ExtractionOptions:
    """What to extract, and how. In a re-extraction, None keeps the document's current choice."""

    extractor: str | None
    locale: str | None = None
    model: str | None = None
    candidate: bool = False
    bulk: bool = False
    priority: RequestPriority = "normal"


class Target(NamedTuple):
    """A document to re-extract, and how."""

    document_id: str
    options: ExtractionOptions


class _Request(NamedTuple):
    """An extraction request that has been validated but not yet appended."""

    event: ExtractionRequested
    idempotency: Idempotency
    is_short: bool = False


def require_queue_room(
    ledger: Ledger,
    max_pending: int,
    *,
    actor: str,
    idempotency_key: str | None = None,
    priority: RequestPriority = "normal",
) -> None:
    """Refuses an upload while the queue is full, before any of it has to be read."""
    if not Idempotency(actor, "ingest", idempotency_key).lookup(ledger):
        _require_room(ledger, max_pending, bulk=priority == "low")


@retrying
def ingest(
    ledger: Ledger,
    submission: Submission,
    options: ExtractionOptions,
    *,
    actor: str,
    worker: str | None = None,
    idempotency_key: str | None = None,
    periods: Periods | None = None,
) -> Job:
    """Stores the file, its text and the request together. When this returns, they are durable."""
    idempotency = Idempotency(actor, "ingest", idempotency_key)
    if earlier := idempotency.lookup(ledger):
        document = load_document(ledger, earlier.document_id)
        require_same_file(ledger, document, submission)
        return original_job(document, earlier, options)

    document_id = new_id("doc")
    version = extractors.resolve(ledger, options.extractor or "")
    request = request_event(ledger, document_id, version, options, options.locale)
    events, parts = arrival_events(document_id, submission, periods)
    is_short = len(submission.reading.text) <= SHORT_CHARACTERS
    ledger.append(
        [*events, request],
        actor=actor,
        parts=parts,
        also=_enqueue_hook(ledger, [_Request(request, idempotency, is_short)], worker),
    )
    return Job(document_id, request.extraction_id)


def select_targets(
    documents: Iterable[Document], criteria: Filter, options: ExtractionOptions
) -> list[Target]:
    """The bulk work for a search result: the named extractor, or else each matching conclusion."""
    return [
        Target(document.id, replace(options, extractor=extractor, bulk=True))
        for document in documents
        if document.conclusions
        for extractor in (
            [options.extractor]
            if options.extractor
            else [each.extractor for each in document.conclusions if criteria.matches(each)]
        )
    ]


def reextract(
    ledger: Ledger,
    document_id: str,
    options: ExtractionOptions,
    *,
    actor: str,
    worker: str | None = None,
    idempotency_key: str | None = None,
    max_pending: int | None = None,
) -> Job:
    """Requests a new extraction of the stored text. Earlier extractions are kept."""
    [job] = reextract_page(
        ledger,
        [Target(document_id, options)],
        actor=actor,
        worker=worker,
        idempotency_key=idempotency_key,
        max_pending=max_pending,
    )
    return job


@retrying
def reextract_page(
    ledger: Ledger,
    targets: Sequence[Target],
    *,
    actor: str,
    worker: str | None = None,
    idempotency_key: str | None = None,
    max_pending: int | None = None,
) -> list[Job]:
    """Requests every target in one transaction. If one is refused, none is stored."""
    jobs, requests, unchanged = [], [], dict[str, int]()
    resolve = cache(partial(extractors.resolve, ledger))
    for document_id, options in targets:
        key = idempotency_key
        if key and options.bulk:
            key = f"{key} {document_id} {options.extractor}"
        idempotency = Idempotency(actor, "reextract", key)
        earlier, document = idempotency.lookup(ledger), load_document(ledger, document_id)
        if earlier:
            require_same(earlier.document_id == document_id)
            jobs.append(original_job(document, earlier, options))
            continue
        require_active(document)
        require_no_parent(document)
        version = resolve(options.extractor or pick_conclusion(document, None).extractor)
        event = request_event(
            ledger, document_id, version, options, options.locale or last_locale(document)
        )
        requests.append(_Request(event, idempotency))
        jobs.append(Job(document_id, event.extraction_id))
        # A document may appear twice, and the first reading of it must still hold.
        unchanged = document.expected_version | unchanged
    if requests:
        events = [each.event for each in requests]
        if max_pending is not None:
            _require_room(ledger, max_pending, bulk=events[0].bulk)
        also = _enqueue_hook(ledger, requests, worker)
        ledger.append(events, actor=actor, unchanged=unchanged, also=also)
    return jobs


def last_locale(document: Document) -> str | None:
    """The locale belongs to the document, so the last one given by a non-candidate still holds."""
    requests = (extraction.request for extraction in document.extractions.values())
    asked = document.intake.classification
    on_arrival = asked.requested.event.options.locale if asked else None
    return [on_arrival, *(each.locale for each in requests if not each.candidate)][-1]


def _require_room(ledger: Ledger, max_pending: int, *, bulk: bool) -> None:
    """Refuses work if the queue is full. Bulk jobs count only against bulk, never uploads."""
    with read_transaction(ledger.database) as connection:
        ahead = queue_of(ledger).count(connection, Priority.BULK if bulk else Priority.LIVE)
        ahead += count_unclassified(connection)
    if ahead >= max_pending:
        raise RefusalError(
            Code.QUEUE_FULL,
            f"{ahead:,} extractions are pending, and ONRECORD_MAX_PENDING is {max_pending:,}. "
            "Nothing was stored. Try again later, or add workers.",
        )


def request_event(
    ledger: Ledger,
    document_id: str,
    version: ExtractorVersion,
    options: ExtractionOptions,
    locale: str | None,
) -> ExtractionRequested:
    return ExtractionRequested(
        document_id=document_id,
        extraction_id=new_id("ext"),
        extractor=version.name,
        extractor_version=version.version,
        locale=check_locale(locale) if locale else None,
        model=options.model,
        cascade_model=definition_of(version, Contents(ledger.parts)).cascade,
        candidate=options.candidate,
        bulk=options.bulk,
        priority=options.priority,
        rule=RULE,
    )


def _enqueue_hook(
    ledger: Ledger, requests: Sequence[_Request], worker: str | None
) -> Callable[[Connection], None]:
    """The hook that queues the jobs in the same transaction as their request events."""
    queue = queue_of(ledger)

    def enqueue(connection: Connection) -> None:
        for event, idempotency, is_short in requests:
            idempotency.store(connection, event.document_id, event.extraction_id)
            queue.add(connection, replace(QueuePosition.of(event), is_short=is_short), worker)

    return enqueue


def require_same_file(ledger: Ledger, document: Document, submission: Submission) -> None:
    label = Contents(ledger.parts).require(document.received.event.label, DocumentLabel)
    # Clients may invent a file name for each attempt, so the name is not compared.
    require_same(dict(label, file_name=None) == dict(submission.label, file_name=None))


def original_job(document: Document, earlier: EarlierResult, options: ExtractionOptions) -> Job:
    require_active(document)
    require_same(earlier.created_id in document.extractions)
    extraction = document.extractions[earlier.created_id]
    request = extraction.request
    require_same(
        options.extractor in (None, request.extractor, extraction.extractor_version)
        and (not options.locale or check_locale(options.locale) == request.locale)
        and (options.model, options.candidate) == (request.model, request.candidate)
    )
    return Job(document.id, extraction.id)
