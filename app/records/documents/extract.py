"""Runs one extraction: plan the calls, ask the model, store its answers, and conclude."""

import asyncio
from dataclasses import dataclass

import structlog
from sqlalchemy.exc import SQLAlchemyError

from app.extraction.choose.planning import PlannedCall, plan
from app.logs import describe_exception
from app.queue.protocol import Job
from app.reading.result import Reading
from app.records.append import SYSTEM, new_id
from app.records.catalog import engines
from app.records.catalog.extractors import require_in_service
from app.records.documents.conclude import conclude, fail
from app.records.documents.precedents import find_precedents
from app.state.calls import Failure
from app.state.catalog import definition_of, guarantee_of
from app.state.record import CallInputs, load_record
from inference.engine import Answer, Engine, EngineInfo
from inference.errors import InferenceError
from ledger.format.contents import pack
from ledger.format.events import ModelAnswered
from ledger.format.parts import Part, PartRef
from ledger.store.ledger import Ledger
from onrecord.errors import Code, LedgerError, RefusalError

log = structlog.get_logger()

# An outage costs one attempt, however long it lasts. The limit is for a request that fails on a
# server that answers others.
PATIENT_ATTEMPTS = 3


@dataclass(frozen=True)
class _Attempt:
    id: str
    job: Job
    extractor_version: str
    engine_id: str
    engine: EngineInfo
    guarantee: str
    calls: tuple[PlannedCall, ...]


async def extract(ledger: Ledger, engine: Engine, job: Job, *, patient: bool = False) -> None:
    """Ends in the extraction's one outcome. Only a failure of the database, or the death of the
    engine, leaves it pending. A patient one waits for a server that is out of service."""
    try:
        attempt = await _answer(ledger, engine, job, PATIENT_ATTEMPTS if patient else 1)
        await asyncio.to_thread(conclude, ledger, job, attempt)
    except (RefusalError, InferenceError) as error:
        if isinstance(error, InferenceError) and not engine.is_alive:
            raise
        await asyncio.to_thread(fail, ledger, job, error.code, error.detail)
    except LedgerError as error:
        # An erasure that takes the text from under an extraction has given it its outcome.
        if error.code != Code.ERASED:
            raise
    except SQLAlchemyError:
        raise
    except Exception as error:
        # A fault of ours would recur on every retry, so it too is an outcome.
        log.error(
            "extraction crashed", extraction_id=job.extraction_id, **describe_exception(error)
        )
        detail = f"onrecord has a fault: {error!r}. Please report it."
        await asyncio.to_thread(fail, ledger, job, "internal_error", detail)


async def _answer(ledger: Ledger, engine: Engine, job: Job, attempts: int) -> str | None:
    """The id of the last attempt. Each is planned anew, since a precedent may be gone by then."""
    while attempt := await asyncio.to_thread(_prepare, ledger, engine, job):
        codes = await asyncio.gather(
            *(_ask(ledger, engine, attempt, number) for number in range(len(attempt.calls)))
        )
        attempts -= 1
        if not attempts or engines.SERVER_FAULTS.isdisjoint(codes):
            return attempt.id
        await engines.wait_for_server(engine)
    return None


def _prepare(ledger: Ledger, engine: Engine, job: Job) -> _Attempt | None:
    """None if there is nothing to ask: answers that were stored before a crash are used as is."""
    record = load_record(ledger, job.document_id)
    extraction = record.document.extractions[job.extraction_id]
    if extraction.status != "pending" or extraction.answered_attempt():
        return None
    version = require_in_service(record.extractor_of(extraction))
    known = engines.require_model_in_service(engines.register(ledger, engine.info))
    extractor = definition_of(version, record.contents)
    reading = record.contents.require(record.document.reading, Reading)
    precedents = (
        find_precedents(ledger, version.name, job.document_id, reading)
        if extractor.precedents
        else []
    )
    locale = extraction.request.locale or extractor.locale
    calls = plan(extractor, reading, locale=locale, precedents=precedents, engine=engine)
    guarantee = guarantee_of(known, engine.info)
    return _Attempt(new_id("try"), job, version.id, known.id, engine.info, guarantee, calls)


async def _ask(ledger: Ledger, engine: Engine, attempt: _Attempt, number: int) -> str | None:
    """The code of the error, if there was no answer."""
    try:
        answer = await engine.generate(attempt.calls[number].request)
    except InferenceError as error:
        is_alive = engine.is_alive
        if is_alive or error.remote:
            failure = Failure(code=error.code, text=error.detail, remote=error.remote)
            await asyncio.to_thread(_record, ledger, attempt, number, failure)
        if not is_alive:
            raise
        return error.code
    await asyncio.to_thread(_record, ledger, attempt, number, answer)
    return None


def _record(ledger: Ledger, attempt: _Attempt, number: int, result: Answer | Failure) -> None:
    """Stores what the engine gave, verbatim, before anything has looked at it."""
    call, document_id = attempt.calls[number], attempt.job.document_id
    request = call.request
    recipe = CallInputs(
        grammar=request.grammar, parameters=request.parameters, context=call.context
    )
    parts = [pack(document_id, recipe), pack(document_id, result)]
    recipe_ref, result_ref = (part.ref for part in parts)
    # A probe speaks only for the stack that it ran on, and a server may have moved to another.
    probed = attempt.engine.libraries.get("system_fingerprint")
    moved = result.remote is not None and (result.remote.system_fingerprint or None) != probed
    event = ModelAnswered(
        document_id=document_id,
        extraction_id=attempt.job.extraction_id,
        attempt=attempt.id,
        call=number,
        num_calls=len(attempt.calls),
        engine_id=attempt.engine_id,
        guarantee="none" if moved else attempt.guarantee,
        prompt=_store_prompt(ledger, attempt, call, parts),
        recipe=recipe_ref,
        answer=result_ref if isinstance(result, Answer) else None,
        error=None if isinstance(result, Answer) else result_ref,
    )
    ledger.append([event], actor=SYSTEM, parts=parts)


def _store_prompt(
    ledger: Ledger, attempt: _Attempt, call: PlannedCall, parts: list[Part]
) -> tuple[PartRef, ...]:
    """Gives each turn to its source, so that erasing a precedent reaches into this prompt.

    The turns of an extractor or a precedent serve many documents, and are stored once.
    """
    owners = {"extractor": attempt.extractor_version, "document": attempt.job.document_id}
    turns = zip(call.sources, call.request.prompt, strict=True)
    stored = ledger.reusing([pack(owners.get(source, source), turn) for source, turn in turns])
    parts += stored
    return tuple(part.ref for part in stored)
