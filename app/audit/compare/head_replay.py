"""Runs a head's stored call again: the model's pass, and then the scoring."""

import asyncio

from app.extraction.heads.calls import HeadCall, encode
from app.state.learning.head_answers import HeadWeights, head_answer
from app.state.record import DocumentRecord
from inference.engine import Answer, Comparison, Engine, Request
from inference.errors import InferenceError
from inference.hidden_states import StatesEngine
from ledger.format.events import HeadAnswered
from onrecord.errors import Code


async def replay_head(
    record: DocumentRecord, event: HeadAnswered, engine: Engine, request: Request, stored: Answer
) -> Comparison:
    if not isinstance(engine, StatesEngine):
        raise InferenceError(Code.MODEL_UNAVAILABLE, f"{engine.info.engine} has no hidden states.")
    weights = record.contents.require(record.heads[event.head_id].fitted.event.weights, HeadWeights)
    call = record.contents.require(event.inputs, HeadCall)
    call = call.model_copy(update={"token_ids": tuple(request.token_ids)})
    document = await encode(call, record.load_reading().printed.text, engine)
    answer = await asyncio.to_thread(head_answer, weights, event.fields, document)
    return Comparison(
        logits_digest=answer.logits_digest,
        numerics_match=answer.logits_digest == stored.logits_digest,
        numerics_differ_at=None,
        choices_match=answer.text == stored.text,
        choices_differ_at=None,
    )
