"""Records a document's kind, together with the request for its extraction."""

from functools import partial

from app.intake.decision import Decision
from app.queue.backends import queue_of
from app.queue.protocol import Job, QueuePosition
from app.records.append import note, retrying
from app.records.catalog import extractors
from app.records.documents.ingest import ExtractionOptions, request_event
from app.state.record import load_document, require_active, require_no_parent
from ledger.format.events import EXTRACTORS, Event, KindDecided, KindOptions
from ledger.store.ledger import Ledger
from projections.folds.catalog import ExtractorVersion, fold_extractors
from projections.folds.document import Document


@retrying
def set_kind(
    ledger: Ledger,
    document_id: str,
    extractor: str | None,
    reason: str,
    *,
    actor: str,
    worker: str | None = None,
) -> Job | None:
    """A person's word on the kind. Conclusions by other extractors are set aside, not deleted."""
    document = load_document(ledger, document_id)
    require_active(document)
    require_no_parent(document)
    version = extractors.resolve(ledger, extractor) if extractor else None
    decision = Decision(version.name if version else None, reason, "person")
    return append_kind(ledger, document, decision, actor=actor, worker=worker, version=version)


def append_kind(
    ledger: Ledger,
    document: Document,
    decision: Decision,
    *,
    actor: str,
    worker: str | None,
    version: ExtractorVersion | None = None,
) -> Job | None:
    """Without `version`, the kind's is the one that was offered when the document arrived."""
    options, reason = options_of(document), note(document.id, decision.reason)
    decided = KindDecided(
        document_id=document.id,
        extractor=decision.extractor,
        decided_by=decision.decided_by,
        is_doubtful=decision.is_doubtful,
        reason=reason.ref,
    )
    events: list[Event] = [decided]
    also = job = None
    standing = [each for each in document.conclusions if each.extractor == decision.extractor]
    if standing:
        job = Job(document.id, standing[0].current.extraction.id)
    elif decision.extractor:
        if version is None:
            known = fold_extractors(ledger.about(EXTRACTORS))
            version = {known[x].name: known[x] for x in options.extractors}[decision.extractor]
        how = ExtractionOptions(version.id, priority=options.priority)
        events.append(request := request_event(ledger, document.id, version, how, options.locale))
        job = (position := QueuePosition.of(request)).job
        also = partial(queue_of(ledger).add, position=position, worker=worker)
    unchanged = document.expected_version
    ledger.append(events, actor=actor, parts=[reason], unchanged=unchanged, also=also)
    return job


def options_of(document: Document) -> KindOptions:
    """What it arrived with. For one that came with a named extractor, that is the only kind."""
    if classification := document.intake.classification:
        return classification.requested.event.options
    current = [each.current.extraction for each in document.by_extractor.values() if each.history]
    versions = tuple(each.extractor_version for each in current)
    return KindOptions(extractors=versions, locale=current[-1].request.locale if current else None)
