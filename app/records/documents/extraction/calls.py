"""Stores each call's answer verbatim, before it is parsed, with everything that produced it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from app.extraction.choose.planning import PlannedCall
from app.queue.protocol import Job
from app.records.append import SYSTEM
from app.state.calls import CallInputs, Failure
from app.state.catalog import guarantee_of
from app.workspaces import directory
from inference.engine import Answer, Engine, EngineInfo, Remote
from inference.errors import InferenceError
from inference.openai.usage import without_usage
from ledger.format.contents import pack
from ledger.format.events import ModelAnswered
from ledger.format.parts import Part, PartRef
from ledger.store.ledger import Ledger
from projections.folds.catalog import KnownEngine


@dataclass
class Attempt:
    """One run of an extraction, through every stage that it needs."""

    id: str
    job: Job
    extractor_version: str
    num_calls: int = 0
    """How many calls its stages have planned so far."""

    def add_stage(
        self,
        event: Callable[..., ModelAnswered],
        known: KnownEngine,
        info: EngineInfo,
        calls: tuple[PlannedCall, ...],
    ) -> "PlannedStage":
        numbered = dict(enumerate(calls, self.num_calls))
        self.num_calls += len(calls)
        return PlannedStage(self, event, known.id, info, guarantee_of(known, info), numbered)


@dataclass(frozen=True)
class PlannedStage:
    attempt: Attempt
    event: Callable[..., ModelAnswered]
    """Makes the event that records each of its calls."""
    engine_id: str
    engine: EngineInfo
    guarantee: str
    calls: dict[int, PlannedCall]
    """By their number in the attempt."""


async def generate(ledger: Ledger, engine: Engine, stage: PlannedStage) -> set[str]:
    """Makes a stage's calls together. Returns the error codes of those that got no answer."""
    codes = await asyncio.gather(*(_call_model(ledger, engine, stage, n) for n in stage.calls))
    return set(filter(None, codes))


async def _call_model(
    ledger: Ledger, engine: Engine, stage: PlannedStage, number: int
) -> str | None:
    try:
        answer = await engine.generate(stage.calls[number].request)
    except InferenceError as error:
        is_alive = engine.is_alive
        if is_alive or error.remote:
            failure = Failure(code=error.code, text=error.detail, remote=error.remote)
            await asyncio.to_thread(store_answer, ledger, stage, number, failure)
        if not is_alive:
            raise
        return error.code
    await asyncio.to_thread(store_answer, ledger, stage, number, answer)
    return None


def store_answer(
    ledger: Ledger, stage: PlannedStage, number: int, result: Answer | Failure, *more: Part
) -> None:
    """`more` are the further parts that the stage's event refers to."""
    attempt, call = stage.attempt, stage.calls[number]
    if result.remote and directory.count_changes(ledger):
        result = _without_cache_use(result, result.remote)
    document_id, request = attempt.job.document_id, call.request
    inputs = CallInputs(
        grammar=request.grammar, parameters=request.parameters, context=call.context
    )
    parts = [pack(document_id, inputs), pack(document_id, result)]
    inputs_ref, result_ref = (part.ref for part in parts)
    # A probe's guarantee holds only for the stack that it ran on, and a server can change stacks.
    probed, remote = stage.engine.libraries.get("system_fingerprint"), result.remote
    stack_changed = remote is not None and (remote.system_fingerprint or None) != probed
    event = stage.event(
        document_id=document_id,
        extraction_id=attempt.job.extraction_id,
        attempt=attempt.id,
        call=number,
        num_calls=max(stage.calls) + 1,
        engine_id=stage.engine_id,
        guarantee="none" if stack_changed else stage.guarantee,
        prompt=_store_prompt(ledger, attempt, call, parts),
        recipe=inputs_ref,
        answer=result_ref if isinstance(result, Answer) else None,
        error=None if isinstance(result, Answer) else result_ref,
    )
    ledger.append([event], actor=SYSTEM, parts=[*parts, *more])


def _without_cache_use(result: Answer | Failure, remote: Remote) -> Answer | Failure:
    """A server has one prefix cache for all workspaces. A hit would show what another sent."""
    changes: dict[str, object] = {"remote": without_usage(remote)}
    if isinstance(result, Answer):
        changes["conditions"] = result.conditions.model_copy(update={"cached_tokens": None})
    return result.model_copy(update=changes)


def _store_prompt(
    ledger: Ledger, attempt: Attempt, call: PlannedCall, parts: list[Part]
) -> tuple[PartRef, ...]:
    """Stores each turn as a part owned by its source, so that erasing a precedent erases its turns.

    An extractor's or a precedent's turns appear in many prompts, and are stored once.
    """
    owners = {"extractor": attempt.extractor_version, "document": attempt.job.document_id}
    turns = zip(call.sources, call.request.prompt, strict=True)
    stored = ledger.deduplicate([pack(owners.get(source, source), turn) for source, turn in turns])
    parts += stored
    return tuple(part.ref for part in stored)
