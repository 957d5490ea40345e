import asyncio

import pytest

from app.audit.compare import replay
from app.state.record import load_record
from tests.app.extraction.heads.test_rows import price_list, receipt
from tests.app.extraction.rows.lists import values
from tests.app.records.training.orders import train
from tests.harness import open_harness

BILLS = "name: bills\nreview_below: 0\nfields:\n  items: {type: list, fields: {name: text, amount: money}}\n"  # noqa: E501


@pytest.mark.parametrize(
    ("make", "new", "decider"),
    [(receipt, receipt(20), "model"), (price_list, price_list(20, 160), "rule")],
    ids=["rows", "headings of a long table"],
)
def test_reviewed_rows_teach_a_head_whose_answer_replays(tmp_path, tiny, make, new, decider):
    with open_harness(tmp_path, tiny) as harness:
        harness.register(BILLS)
        for text, rows in map(make, range(6)):
            document_id = harness.extract(text, {"items": []}, extractor="bills")
            harness.correct(document_id, items=[{"name": n, "amount": a} for n, a in rows])
        assert train(harness, "bills").head.fields == ("items",)

        document_id = harness.extract(new[0], {"items": []}, extractor="bills")
        field = harness.conclusion(document_id).fields["items"]
        assert (values(field), field.decided_by) == (new[1], decider)
        assert "items.0.amount" in [one.field for one in harness.explain(document_id).answers]

        record = load_record(harness.ledger, document_id)
        [(_, extraction)] = replay.answered(record)
        replayed = asyncio.run(replay.replay(record, extraction, harness.service.engines.matching))
        assert replayed.calls[0].choices_match
