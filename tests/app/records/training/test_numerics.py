"""A head outlives a change of the numerics version."""

import asyncio
from dataclasses import replace

from app.audit.compare import replay
from app.state.learning.heads import list_heads
from app.state.record import load_record
from tests.app.extraction.heads.orders import order
from tests.app.records.training.orders import send, train


def head_call(harness, seed):
    """The head that answers a new order, and the numerics version in which its call replays."""
    document_id = send(harness, seed)
    assert harness.values(document_id)["total"] == order(seed)[1]["total"]
    record, engines = load_record(harness.ledger, document_id), []

    def matching(info):
        engines.append(harness.service.engines.matching(info))
        return engines[-1]

    [(_, extraction)] = replay.answered(record)
    assert asyncio.run(replay.replay(record, extraction, matching)).calls[0].verdict == "identical"
    [head] = harness.explain(document_id).extractions[-1].heads
    return head.head_id, engines[0].info.numerics_version


def configure(harness, numerics):
    engines = harness.service.engines
    engines._for_heads = replace(engines._for_heads, numerics=numerics)
    harness.service.other_engines._prepared.clear()


def test_a_head_fitted_under_1_answers_under_2_until_it_is_fitted_again(harness):
    configure(harness, 1)
    old = train(harness).head.head_id
    configure(harness, 2)
    assert head_call(harness, 40) == (old, 1)

    new = train(harness).head.head_id
    assert new != old and head_call(harness, 41) == (new, 2)
    in_use = [head.head_id for head in list_heads(harness.ledger) if head.standing == "in_use"]
    assert in_use == [new]
