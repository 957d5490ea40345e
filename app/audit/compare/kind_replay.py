"""Runs the call of a kind's head again: its examples, the model's pass, and the scoring."""

from collections import defaultdict
from collections.abc import Sequence

from app.intake.kind_head import encode, head_answer, plan_reading
from app.reading.result import Reading
from app.state.intake import KindExample
from inference.engine import Answer, Comparison, Engine, Request
from inference.errors import InferenceError
from inference.hidden_states import StatesEngine
from ledger.format.contents import Contents
from onrecord.errors import Code


async def replay_kind_head(
    contents: Contents,
    examples: Sequence[KindExample],
    engine: Engine,
    request: Request,
    stored: Answer,
) -> Comparison:
    if not isinstance(engine, StatesEngine):
        raise InferenceError(Code.MODEL_UNAVAILABLE, f"{engine.info.engine} has no hidden states.")
    means = defaultdict(list)
    for example in examples:
        call = plan_reading(contents.require(example.reading, Reading).text, engine)
        means[example.extractor].append((await encode(call.request.token_ids, engine)).mean)
    answer = head_answer(means, await encode(request.token_ids, engine))
    return Comparison(
        logits_digest=answer.logits_digest,
        numerics_match=answer.logits_digest == stored.logits_digest,
        numerics_differ_at=None,
        choices_match=answer.text == stored.text,
        choices_differ_at=None,
    )
