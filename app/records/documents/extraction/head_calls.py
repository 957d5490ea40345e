"""The first stage of the cascade: one pass of the model, which the head in use then scores."""

import asyncio
from collections.abc import Sequence
from functools import partial

from app.extraction.choose.context import Context, Passage
from app.extraction.choose.planning import PlannedCall
from app.extraction.heads.calls import EncodedDocument, encode, plan_call, prompt_text
from app.records.catalog import engines
from app.records.documents.extraction.calls import Attempt, store_answer
from app.state.learning.head_answers import HeadWeights, head_answer
from app.state.record import DocumentRecord
from inference.engine import EngineInfo, Parameters, Request, Segment
from inference.hidden_states import StatesEngine
from ledger.format.contents import pack
from ledger.format.events import HeadAnswered
from ledger.store.ledger import Ledger
from projections.folds.heads import KnownHead


async def ask_heads(
    ledger: Ledger,
    engine: StatesEngine,
    record: DocumentRecord,
    attempt: Attempt,
    heads: Sequence[KnownHead],
) -> None:
    """Stores the answer of the head that was fitted to this engine's states, if there is one."""
    own = engine.info.model.weights, engine.info.numerics_version
    if not (head := next((each for each in heads if each.states == own), None)):
        return
    extraction = record.document.extractions[attempt.job.extraction_id]
    extractor = record.definition_of(extraction)
    reading = (await asyncio.to_thread(record.load_reading)).printed
    locale = extraction.request.locale or extractor.locale
    call = await asyncio.to_thread(plan_call, extractor, reading.text, locale, engine, reading)
    document = await encode(call, reading.text, engine)
    await asyncio.to_thread(_score_and_store, ledger, engine.info, record, attempt, head, document)


def _score_and_store(
    ledger: Ledger,
    engine: EngineInfo,
    record: DocumentRecord,
    attempt: Attempt,
    head: KnownHead,
    document: EncodedDocument,
) -> None:
    known = engines.register(ledger, engine)
    weights = record.contents.get(head.fitted.event.weights, HeadWeights)
    if known.retired or weights is None:
        return
    call, fields = document.call, head.fitted.event.fields
    extractor = record.definition_of(record.document.extractions[attempt.job.extraction_id])
    prompt = Segment(text=prompt_text(extractor, document.text, call), token_ids=call.token_ids)
    context = Context(
        stage="head",
        fields=fields,
        method="retrieved" if call.left_out else "whole",
        passages=tuple(Passage(start=start, end=end) for start, end in call.passages),
        left_out=tuple(Passage(start=start, end=end) for start, end in call.left_out),
        retriever=f"heads/{call.scheme}",
    )
    request = Request(prompt=(prompt,), parameters=Parameters(max_tokens=0))
    # The tokens are stored once, in the prompt, so that a replay runs what the explanation shows.
    inputs = pack(record.document.id, call.model_copy(update={"token_ids": ()}))
    event = partial(HeadAnswered, head_id=head.id, fields=fields, inputs=inputs.ref)
    stage = attempt.add_stage(event, known, engine, (PlannedCall(request, ("document",), context),))
    [number] = stage.calls
    store_answer(ledger, stage, number, head_answer(weights, fields, document), inputs)
