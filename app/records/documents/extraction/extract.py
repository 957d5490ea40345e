"""Runs one extraction through the cascade: heads, generation, a second model."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

import structlog
from sqlalchemy.exc import SQLAlchemyError

from app.extraction.choose.planning import plan
from app.extraction.evidence.stated import stated_fields
from app.extraction.spec.extractor import Extractor
from app.logs import describe_exception
from app.queue.protocol import Job
from app.records.append import new_id
from app.records.catalog import engines
from app.records.catalog.extractors import require_in_service
from app.records.catalog.other_engines import OtherEngines
from app.records.documents.conclude import conclude, fields_to_ask, record_failure
from app.records.documents.extraction.calls import Attempt, PlannedStage, generate
from app.records.documents.extraction.precedents import find_precedents
from app.state.learning.heads import usable_heads
from app.state.record import DocumentRecord, load_record
from inference.engine import Engine
from inference.errors import InferenceError
from ledger.format.events import ModelAnswered, SecondModelAnswered
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError, RefusalError
from projections.folds.extraction import Extraction

log = structlog.get_logger()

# An outage of the model's server costs one attempt, however long it lasts. The limit stops a
# request that keeps failing on a healthy server.
MAX_OUTAGE_ATTEMPTS = 3


async def extract(
    ledger: Ledger,
    engine: Engine,
    job: Job,
    others: OtherEngines | None = None,
    *,
    retry_outages: bool = False,
) -> None:
    """Runs a queued extraction to its outcome: ask each stage in turn, then conclude."""
    others = others or OtherEngines(ledger)
    async with _recording_failures(ledger, engine, job):
        attempts_left, attempt = MAX_OUTAGE_ATTEMPTS if retry_outages else 1, None
        # Each attempt is planned anew, because a precedent may have been erased meanwhile.
        while record := await asyncio.to_thread(_load_unfinished, ledger, job):
            version = record.document.extractions[job.extraction_id].extractor_version
            attempt = Attempt(new_id("try"), job, version)
            error_codes = await _run_attempt(ledger, engine, others, record, attempt)
            attempts_left -= 1
            if not attempts_left or engines.SERVER_FAULTS.isdisjoint(error_codes):
                break
            attempt = None
            await engines.wait_for_server(engine)
        await asyncio.to_thread(conclude, ledger, job, attempt.id if attempt else None)


async def _run_attempt(
    ledger: Ledger, engine: Engine, others: OtherEngines, record: DocumentRecord, attempt: Attempt
) -> set[str]:
    """Returns the error codes of the generating model's calls that got no answer."""
    extraction = record.document.extractions[attempt.job.extraction_id]
    extractor = await asyncio.to_thread(record.definition_of, extraction)
    second_model = extractor.cascade if extractor.cascade != engine.info.model.name else None
    if second_model:
        others.require_offered(second_model)

    async def ask(engine: Engine, event: type[ModelAnswered], fields: list[str]) -> set[str]:
        stage = await asyncio.to_thread(_plan_stage, ledger, record, attempt, engine, event, fields)
        return await generate(ledger, engine, stage)

    fields = await asyncio.to_thread(_unstated_fields, record, extractor)
    if fields and await _ask_heads(ledger, others, record, attempt):
        fields = await asyncio.to_thread(_open_fields, ledger, attempt)
    if fields and (error_codes := await ask(engine, ModelAnswered, fields)):
        return error_codes
    fields = await asyncio.to_thread(_open_fields, ledger, attempt) if second_model else []
    if second_model and fields and (second := await asyncio.to_thread(others.second, second_model)):
        await ask(second, SecondModelAnswered, fields)
    return set()


def _unstated_fields(record: DocumentRecord, extractor: Extractor) -> list[str]:
    """No model is asked for what an e-invoice states, which may be everything."""
    has_terms = any(spec.term for spec in extractor.fields)
    stated = stated_fields(extractor, record.load_reading()) if has_terms else {}
    return [name for name in extractor.field_names if name not in stated]


async def _ask_heads(
    ledger: Ledger, others: OtherEngines, record: DocumentRecord, attempt: Attempt
) -> bool:
    """Returns whether any head answered."""
    arguments = ledger, record.heads, attempt.extractor_version, record.contents
    heads = await asyncio.to_thread(usable_heads, *arguments) if record.heads else []
    if heads and (engine := await asyncio.to_thread(others.for_one_of, heads)):
        # Imported here because it loads NumPy, which most commands do without.
        from app.records.documents.extraction.head_calls import ask_heads

        await ask_heads(ledger, engine, record, attempt, heads)
    return attempt.num_calls > 0


@asynccontextmanager
async def _recording_failures(ledger: Ledger, engine: Engine, job: Job) -> AsyncIterator[None]:
    """Fails the extraction on an error. A fault of the infrastructure leaves it pending."""
    try:
        yield
    except (RefusalError, InferenceError) as error:
        if isinstance(error, InferenceError) and not engine.is_alive:
            raise
        if error.code == Code.ENGINE_CLOSED:  # Another engine has hung. It is opened afresh.
            raise
        # A job is queued in one transaction with its document, which is never removed.
        if error.code == Code.UNKNOWN_DOCUMENT:
            detail = f"The database did not return {job.document_id}. Is it a lagging replica?"
            raise LedgerError(Code.DATABASE_UNAVAILABLE, detail) from None
        await asyncio.to_thread(record_failure, ledger, job, error.code, error.detail)
    except LedgerError as error:
        # The document was erased meanwhile, and the erasure has already failed the extraction.
        if error.code != Code.ERASED:
            raise
    except (SQLAlchemyError, OSError, MemoryError):
        raise
    except Exception as error:
        # A bug would recur on every retry, so it is recorded as the outcome.
        crash = describe_exception(error)
        log.error("extraction crashed", extraction_id=job.extraction_id, **crash)
        detail = f"onrecord has a fault: {error!r}. Please report it."
        await asyncio.to_thread(record_failure, ledger, job, Code.INTERNAL_ERROR, detail)


def _load_unfinished(ledger: Ledger, job: Job) -> DocumentRecord | None:
    """Returns None if the extraction has ended, or all the answers that it needs are stored."""
    record = load_record(ledger, job.document_id)
    extraction = record.document.extractions[job.extraction_id]
    if extraction.status != "pending" or _has_finished_attempt(record, extraction):
        return None
    require_in_service(record.extractor_of(extraction))
    return record


def _has_finished_attempt(record: DocumentRecord, extraction: Extraction) -> bool:
    """An attempt that stopped between stages is not resumed: two workers could both continue it."""
    if extraction.reported:
        return True
    if not (attempt := extraction.answered_attempt()):
        return False
    last_stage = SecondModelAnswered if record.definition_of(extraction).cascade else ModelAnswered
    is_last = type(extraction.calls_of(attempt)[-1].event) is last_stage
    return is_last or not fields_to_ask(record, extraction, attempt)


def _open_fields(ledger: Ledger, attempt: Attempt) -> list[str]:
    record = load_record(ledger, attempt.job.document_id)
    extraction = record.document.extractions[attempt.job.extraction_id]
    return fields_to_ask(record, extraction, attempt.id) if extraction.status == "pending" else []


def _plan_stage(
    ledger: Ledger,
    record: DocumentRecord,
    attempt: Attempt,
    engine: Engine,
    event: type[ModelAnswered],
    fields: list[str],
) -> PlannedStage:
    extraction = record.document.extractions[attempt.job.extraction_id]
    known = engines.require_model_in_service(engines.register(ledger, engine.info))
    extractor = record.definition_of(extraction).only(fields)
    reading = record.load_reading().printed
    precedents = []
    if extractor.precedents:
        precedents = find_precedents(ledger, extractor.name, record.document.id, reading)
    locale = extraction.request.locale or extractor.locale
    calls = plan(extractor, reading, locale=locale, precedents=precedents, engine=engine)
    if event is SecondModelAnswered:
        second = {"stage": "second_model"}
        calls = tuple(replace(c, context=c.context.model_copy(update=second)) for c in calls)
    return attempt.add_stage(event, known, engine.info, calls)
