"""A head for the kind: it compares a document's mean hidden state with those of reviewed ones.

A kind's weights are the mean of its examples. Sums are of integers, so the examples and their
order fix every bit. The weights are never stored, and so keep no trace of an erased document.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from app.extraction.choose.planning import PlannedCall
from app.extraction.heads.calls import layers_of, to_bytes
from app.extraction.heads.linear.arithmetic import Integers
from app.intake.kinds import opening_context, opening_of
from inference.engine import Answer, Parameters, Request, Segment
from inference.hidden_states import STATES_DIGEST_SCHEME, HiddenStates, StatesEngine
from ledger.format.value import Value

PREAMBLE = "Document:\n"
# A mean state keeps this many steps between two values of a byte.
PRECISION = 16


class KindScore(Value):
    extractor: str
    similarity: float
    """The cosine of the document and the kind's mean, both seen from the centre of all kinds."""
    usual: float
    """The median of the same for the kind's own examples, each against the mean of the others."""


class KindScores(Value):
    """A head's raw output, best first."""

    scores: tuple[KindScore, ...]


class Encoded(NamedTuple):
    mean: Integers
    states: HiddenStates


def plan_reading(text: str, engine: StatesEngine) -> PlannedCall:
    """A replay plans its examples again, so what this gives for a text must never change."""
    opening, end = opening_of(text, lambda part: len(engine.tokenize(part).ids))
    shown = PREAMBLE + opening
    prompt = Segment(text=shown, token_ids=tuple(engine.tokenize(shown).ids))
    request = Request(prompt=(prompt,), parameters=Parameters(max_tokens=0))
    context = opening_context(text, end).model_copy(update={"stage": "head"})
    return PlannedCall(request, ("document",), context)


async def encode(token_ids: Sequence[int], engine: StatesEngine) -> Encoded:
    states = await engine.hidden_states(token_ids, layers_of(engine.num_layers))
    # The first token's state is an outlier whatever the text.
    rows = to_bytes(states.values)[1:]
    return Encoded(rows.sum(0, np.int64) * PRECISION // len(rows), states)


def score(examples: Mapping[str, Sequence[Integers]], mean: Integers) -> KindScores:
    """Needs two kinds or more, with two examples or more of each."""
    stacks = {name: np.stack(means) for name, means in examples.items()}
    centre = sum(stack.sum(0) // len(stack) for stack in stacks.values()) // len(stacks)
    scores = []
    for name, stack in stacks.items():
        total = (own := stack - centre).sum(0)
        held_out = sorted(_cosine(row, total - row) for row in own)
        similarity, usual = _cosine(mean - centre, total), held_out[len(held_out) // 2]
        scores.append(KindScore(extractor=name, similarity=similarity, usual=usual))
    return KindScores(scores=tuple(sorted(scores, key=lambda each: -each.similarity)))


def head_answer(examples: Mapping[str, Sequence[Integers]], document: Encoded) -> Answer:
    return Answer(
        text=score(examples, document.mean).model_dump_json(),
        finish_reason="stop",
        steps=(),
        logits_digest=document.states.digest,
        digest_scheme=STATES_DIGEST_SCHEME,
        conditions=document.states.conditions,
    )


def _cosine(a: Integers, b: Integers) -> float:
    lengths = float(np.sqrt(float(a @ a) * float(b @ b)))
    return round(int(a @ b) / lengths, 4) if lengths else 0.0
