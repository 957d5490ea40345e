"""Runs one extraction, and stores each of the model's answers before it is parsed."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import structlog
from sqlalchemy.exc import SQLAlchemyError

from app.extraction.choose.planning import PlannedCall, plan
from app.logs import describe_exception
from app.queue.protocol import Job
from app.records.append import SYSTEM, new_id
from app.records.catalog import engines
from app.records.catalog.extractors import require_in_service
from app.records.documents.conclude import conclude, record_failure
from app.records.documents.precedents import find_precedents
from app.state.calls import CallInputs, Failure
from app.state.catalog import guarantee_of
from app.state.record import load_record
from inference.engine import Answer, Engine, EngineInfo
from inference.errors import InferenceError
from ledger.format.contents import pack
from ledger.format.events import ModelAnswered
from ledger.format.parts import Part, PartRef
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError, RefusalError

log = structlog.get_logger()

# An outage of the model's server costs one attempt, however long it lasts. The limit stops a
# request that keeps failing on a healthy server.
MAX_OUTAGE_ATTEMPTS = 3


@dataclass(frozen=True)
class _Attempt:
    id: str
    job: Job
    extractor_version: str
    engine_id: str
    engine: EngineInfo
    guarantee: str
    calls: tuple[PlannedCall, ...]


async def extract(ledger: Ledger, engine: Engine, job: Job, *, retry_outages: bool = False) -> None:
    """Runs a queued extraction to its outcome: plan the calls, ask the model, conclude."""
    async with _recording_failures(ledger, engine, job):
        attempts_left = MAX_OUTAGE_ATTEMPTS if retry_outages else 1
        # Each attempt is planned anew, because a precedent may have been erased meanwhile.
        while attempt := await asyncio.to_thread(_plan_attempt, ledger, engine, job):
            calls = (_call_model(ledger, engine, attempt, n) for n in range(len(attempt.calls)))
            error_codes = await asyncio.gather(*calls)
            attempts_left -= 1
            if not attempts_left or engines.SERVER_FAULTS.isdisjoint(error_codes):
                break
            await engines.wait_for_server(engine)
        await asyncio.to_thread(conclude, ledger, job, attempt.id if attempt else None)


@asynccontextmanager
async def _recording_failures(ledger: Ledger, engine: Engine, job: Job) -> AsyncIterator[None]:
    """Fails the extraction on an error. A database error or a dead engine leaves it pending."""
    try:
        yield
    except (RefusalError, InferenceError) as error:
        if isinstance(error, InferenceError) and not engine.is_alive:
            raise
        await asyncio.to_thread(record_failure, ledger, job, error.code, error.detail)
    except LedgerError as error:
        # The document was erased meanwhile, and the erasure has already failed the extraction.
        if error.code != Code.ERASED:
            raise
    except SQLAlchemyError:
        raise
    except Exception as error:
        # A bug would recur on every retry, so it is recorded as the outcome.
        crash = describe_exception(error)
        log.error("extraction crashed", extraction_id=job.extraction_id, **crash)
        detail = f"onrecord has a fault: {error!r}. Please report it."
        await asyncio.to_thread(record_failure, ledger, job, Code.INTERNAL_ERROR, detail)


def _plan_attempt(ledger: Ledger, engine: Engine, job: Job) -> _Attempt | None:
    """Plans the calls. Returns None if the extraction has ended or its answers are stored."""
    record = load_record(ledger, job.document_id)
    extraction = record.document.extractions[job.extraction_id]
    if extraction.status != "pending" or extraction.answered_attempt():
        return None
    version = require_in_service(record.extractor_of(extraction))
    known = engines.require_model_in_service(engines.register(ledger, engine.info))
    extractor = record.definition_of(extraction)
    reading = record.load_reading()
    precedents = []
    if extractor.precedents:
        precedents = find_precedents(ledger, version.name, job.document_id, reading)
    locale = extraction.request.locale or extractor.locale
    calls = plan(extractor, reading, locale=locale, precedents=precedents, engine=engine)
    guarantee = guarantee_of(known, engine.info)
    return _Attempt(new_id("try"), job, version.id, known.id, engine.info, guarantee, calls)


async def _call_model(ledger: Ledger, engine: Engine, attempt: _Attempt, number: int) -> str | None:
    """Makes one call and stores the result. Returns the error code if there was no answer."""
    try:
        answer = await engine.generate(attempt.calls[number].request)
    except InferenceError as error:
        is_alive = engine.is_alive
        if is_alive or error.remote:
            failure = Failure(code=error.code, text=error.detail, remote=error.remote)
            await asyncio.to_thread(_store_answer, ledger, attempt, number, failure)
        if not is_alive:
            raise
        return error.code
    await asyncio.to_thread(_store_answer, ledger, attempt, number, answer)
    return None


def _store_answer(ledger: Ledger, attempt: _Attempt, number: int, result: Answer | Failure) -> None:
    """Appends the engine's answer or error verbatim, with everything that produced it."""
    call, document_id = attempt.calls[number], attempt.job.document_id
    request = call.request
    inputs = CallInputs(
        grammar=request.grammar, parameters=request.parameters, context=call.context
    )
    parts = [pack(document_id, inputs), pack(document_id, result)]
    inputs_ref, result_ref = (part.ref for part in parts)
    # A probe's guarantee holds only for the stack that it ran on, and a server can change stacks.
    probed, remote = attempt.engine.libraries.get("system_fingerprint"), result.remote
    stack_changed = remote is not None and (remote.system_fingerprint or None) != probed
    event = ModelAnswered(
        document_id=document_id,
        extraction_id=attempt.job.extraction_id,
        attempt=attempt.id,
        call=number,
        num_calls=len(attempt.calls),
        engine_id=attempt.engine_id,
        guarantee="none" if stack_changed else attempt.guarantee,
        prompt=_store_prompt(ledger, attempt, call, parts),
        recipe=inputs_ref,
        answer=result_ref if isinstance(result, Answer) else None,
        error=None if isinstance(result, Answer) else result_ref,
    )
    ledger.append([event], actor=SYSTEM, parts=parts)


def _store_prompt(
    ledger: Ledger, attempt: _Attempt, call: PlannedCall, parts: list[Part]
) -> tuple[PartRef, ...]:
    """Stores each turn as a part owned by its source, so that erasing a precedent erases its turns.

    An extractor's or a precedent's turns appear in many prompts, and are stored once.
    """
    owners = {"extractor": attempt.extractor_version, "document": attempt.job.document_id}
    turns = zip(call.sources, call.request.prompt, strict=True)
    stored = ledger.deduplicate([pack(owners.get(source, source), turn) for source, turn in turns])
    parts += stored
    return tuple(part.ref for part in stored)
