"""Runs a stored request again and compares the result, bit for bit. It stores nothing."""

import asyncio
from collections.abc import Callable, Collection, Iterator
from typing import Literal

from sqlalchemy import select

from app.state.calls import load_call
from app.state.intake import KindExample, KindExamples
from app.state.record import CATALOGS, DocumentRecord, document_id_of, load_record
from app.state.search import documents_among
from inference.engine import Answer, Comparison, Engine, EngineInfo, Request
from inference.errors import InferenceError
from inference.loading import require_numerics
from ledger.format.contents import Contents
from ledger.format.events import HeadAnswered, KindAnswered, ModelAnswered
from ledger.format.value import Value
from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError
from projections.folds.extraction import Extraction, stage_of
from projections.folds.intake import Classification
from projections.runner import catch_up
from projections.tables import documents

Verdict = Literal[
    "identical",
    "numerics_differ",
    "decoder_differs",
    "inputs_erased",
    "inputs_withheld",
    "model_unavailable",
    "not_guaranteed",
    "reported",
]
# Returns an engine with the recorded model and numerics version, or raises InferenceError.
EngineSource = Callable[[EngineInfo], Engine]
Asked = Extraction | Classification


class CallReplay(Value):
    call: int
    verdict: Verdict
    detail: str
    numerics_match: bool | None = None
    choices_match: bool | None = None
    first_difference: int | None = None
    """The step of the answer."""
    stored_digest: str | None = None
    replayed_digest: str | None = None


class Replay(Value):
    extraction_id: str
    document_id: str
    verdict: Verdict
    """The verdict of the first call that is not identical."""
    detail: str
    calls: tuple[CallReplay, ...]


def find(ledger: Ledger, extraction_id: str) -> tuple[DocumentRecord, Asked]:
    """Also takes the id of a classification."""
    subject = ledger.subject_of(extraction_id) if extraction_id.startswith("cls_") else None
    record = load_record(ledger, subject or document_id_of(ledger, extraction_id))
    extraction = next(each for each in _asked_about(record) if each.id == extraction_id)
    if not (_answered_calls(extraction) or _is_reported(extraction)):
        raise RefusalError(Code.NO_ANSWER, f"{extraction_id} has no model answer to replay.")
    return record, extraction


def find_all(ledger: Ledger) -> Iterator[tuple[DocumentRecord, Asked]]:
    catch_up(ledger)
    for document in documents_among(ledger, select(documents.c.document_id)):
        catalogs = ledger.about_many(CATALOGS)
        record = DocumentRecord.fold(ledger.size() - 1, document, catalogs, Contents(ledger.parts))
        yield from answered(record)


def answered(record: DocumentRecord) -> list[tuple[DocumentRecord, Asked]]:
    return [(record, x) for x in _asked_about(record) if _answered_calls(x) or _is_reported(x)]


def _is_reported(asked: Asked) -> bool:
    return isinstance(asked, Extraction) and asked.reported is not None


def _asked_about(record: DocumentRecord) -> list[Asked]:
    kind = record.document.intake.classification
    return [*([kind] if kind else []), *record.document.extractions.values()]


def _answered_calls(asked: Asked) -> list[ModelAnswered]:
    calls = (asked.deciding_calls if isinstance(asked, Extraction) else None) or asked.calls
    return [call.event for call in calls if call.event.answer]


async def replay(
    record: DocumentRecord,
    extraction: Asked,
    engines: EngineSource,
    withheld: Collection[str] = (),
) -> Replay:
    """Replays an extraction's calls. `withheld` names what a bundle or pack may have left out."""
    if _is_reported(extraction):
        return Replay(
            extraction_id=extraction.id,
            document_id=record.document.id,
            verdict="reported",
            detail="The caller reported this answer. It ran elsewhere, and cannot be run again.",
            calls=(),
        )
    calls = [
        await _replay_call(record, call, engines, withheld) for call in _answered_calls(extraction)
    ]
    deciding = next((call for call in calls if call.verdict != "identical"), calls[0])
    return Replay(
        extraction_id=extraction.id,
        document_id=record.document.id,
        verdict=deciding.verdict,
        detail=deciding.detail,
        calls=tuple(calls),
    )


async def _replay_call(
    record: DocumentRecord, call: ModelAnswered, engines: EngineSource, withheld: Collection[str]
) -> CallReplay:
    def not_run(verdict: Verdict, detail: str) -> CallReplay:
        return CallReplay(call=call.call, verdict=verdict, detail=detail)

    stored = await asyncio.to_thread(load_call, call, record.contents)
    if stored is None:
        if record.document.id in withheld:
            return not_run("inputs_withheld", "The file lacks a part of this call.")
        return not_run("inputs_erased", "The document has been erased.")
    if stored.request is None:
        missing = {ref.owner for ref in call.prompt if record.contents.part(ref) is None}
        if erased := sorted(missing - set(withheld)):
            return not_run("inputs_erased", f"The precedent {erased[0]} has been erased.")
        return not_run("inputs_withheld", "The file was made without its precedents.")
    if isinstance(call, HeadAnswered):
        weights = record.heads[call.head_id].fitted.event.weights
        if await asyncio.to_thread(record.contents.part, weights) is None:
            if call.head_id in withheld:
                return not_run("inputs_withheld", f"The file lacks the weights of {call.head_id}.")
            return not_run("inputs_erased", f"The weights of {call.head_id} have been erased.")
    for example in await asyncio.to_thread(_kind_examples, record, call):
        if record.contents.part(example.reading) is None:
            if example.document_id in withheld:
                return not_run("inputs_withheld", "The file lacks the examples of a kind's head.")
            return not_run("inputs_erased", f"The example {example.document_id} has been erased.")
    info = record.contents.require(record.engines[call.engine_id].registered.event.info, EngineInfo)
    try:
        require_numerics(info.engine, info.numerics_version)
        engine = await asyncio.to_thread(engines, info)
        found = await _run_again(record, call, engine, stored.request, stored.answer)
    except (InferenceError, RefusalError) as error:
        return not_run("model_unavailable", error.detail)

    verdict: Verdict
    if found.numerics_match is not False and found.choices_match:
        verdict, detail = "identical", _describe_match(call, stored.answer, found)
    elif call.guarantee == "none":
        verdict, detail = "not_guaranteed", "It differs, and its engine promised nothing else."
    elif found.numerics_match is None:
        verdict, detail = "not_guaranteed", "The text differs, and the server told no logits."
    elif call.guarantee != "portable" and engine.info.stack != info.stack:
        verdict = "not_guaranteed"
        detail = f"It differs here, and was promised only for {info.backend} on {info.hardware}."
    elif stage_of(call) == "head":
        verdict = "decoder_differs" if found.numerics_match else "numerics_differ"
        detail = f"The {'scores' if found.numerics_match else 'hidden states'} differ."
    elif found.numerics_match is False:
        verdict = "numerics_differ"
        detail = f"The logits differ at step {found.numerics_differ_at}."
    else:
        verdict = "decoder_differs"
        detail = (
            f"The logits are the same, but step {found.choices_differ_at} is decided otherwise."
        )
    steps = (found.numerics_differ_at, found.choices_differ_at)
    return CallReplay(
        call=call.call,
        verdict=verdict,
        detail=detail,
        numerics_match=found.numerics_match,
        choices_match=found.choices_match,
        first_difference=min((step for step in steps if step is not None), default=None),
        stored_digest=stored.answer.logits_digest,
        replayed_digest=found.logits_digest,
    )


def _kind_examples(record: DocumentRecord, call: ModelAnswered) -> tuple[KindExample, ...]:
    if not (isinstance(call, KindAnswered) and call.examples):
        return ()
    examples = record.contents.require(call.examples, KindExamples).examples
    record.contents.preload(each.reading for each in examples)
    return examples


async def _run_again(
    record: DocumentRecord, call: ModelAnswered, engine: Engine, request: Request, answer: Answer
) -> Comparison:
    if stage_of(call) != "head":
        return await engine.replay(request, answer)
    # Imported here because they load NumPy, which most commands do without.
    from app.audit.compare.head_replay import replay_head
    from app.audit.compare.kind_replay import replay_kind_head

    if isinstance(call, HeadAnswered):
        return await replay_head(record, call, engine, request, answer)
    examples = _kind_examples(record, call)
    return await replay_kind_head(record.contents, examples, engine, request, answer)


def _describe_match(call: ModelAnswered, answer: Answer, found: Comparison) -> str:
    if stage_of(call) == "head":
        return "The hidden states and the head's scores are the same, bit for bit."
    if found.numerics_match is None:
        return "The text is the same. That is weak evidence: the server tells no logits."
    if not answer.steps or answer.steps[0].mask_digest is None:
        return "Every choice is the same, and so are the logprobs that the engine reports."
    return "The logits and every choice are the same, bit for bit."
