"""Nested objects and computed fields, from an answer through corrections to search."""

import pytest

from app.records.documents import review
from app.state.search import Filter, search
from tests.harness import reasons, refused

SHIPMENT = """\
name: shipment
review_below: 0
fields:
  to: {type: object, required: false, fields: {street: text, city: text}}
  order:
    type: object
    fields:
      lines:
        type: list
        fields: {name: text, price: {type: object, fields: {net: money}}}
      net: {type: money, compute: sum(order.lines.price.net)}
  total: {type: money, label: false}
  tax: {type: money, compute: total - order.net}
  rate: {type: percentage, compute: "round(100 * tax / order.net, 1)"}
checks:
  - total <= metadata.limit
  - received > date('2020-01-01') and to.city != 'Hull'
"""
TEXT = "To: 3 Mill Lane, York\nBolt £4.00\nNut £6.00\nTotal £12.00\nLeeds depot\n"
LINES = [{"name": "Bolt", "price.net": "4.00"}, {"name": "Nut", "price.net": "6.00"}]
ANSWER = {"to.street": "3 Mill Lane", "to.city": "York", "order.lines": LINES, "total": "12.00"}


@pytest.fixture
def shipment(harness):
    harness.register(SHIPMENT)
    return harness.extract(TEXT, ANSWER, extractor="shipment", metadata='{"limit": 20}')


def correct(harness, document_id, changes):
    return review.correct(harness.ledger, document_id, changes, "Misread.", actor=harness.actor)


def test_values_come_out_nested_and_computed(harness, shipment):
    conclusion = harness.conclusion(shipment)
    lines = [{"name": "Bolt", "price": {"net": "4.00"}}, {"name": "Nut", "price": {"net": "6.00"}}]
    assert conclusion.model_dump()["values"] == {
        "to": {"street": "3 Mill Lane", "city": "York"},
        "order": {"lines": lines, "net": "10.00"},
        "total": "12.00",
        "tax": "2.00",
        "rate": "20.0",
    }
    assert [check.outcome for check in conclusion.checks] == ["passed", "passed"]
    assert conclusion.status == "accepted"
    assert (conclusion.fields["tax"].decided_by, conclusion.fields["tax"].currency) == (
        "rule",
        "GBP",
    )
    (account,) = harness.explain(shipment, field="tax").answers
    assert account.summary == "tax is 2.00 GBP, because it is computed as total - order.net."
    wanted = Filter(values={"to.city": "york", "order.lines.price.net": "6", "tax": "2"})
    assert [each.id for each in search(harness.ledger, wanted, harness.head)] == [shipment]


def test_a_correction_reaches_into_objects_and_renews_what_is_computed(harness, shipment):
    changes = {"to": '{"city": "Leeds"}', "order.lines.1.price": {"net": "1.00"}, "total": "30"}
    conclusion = correct(harness, shipment, changes)
    assert conclusion.values["to"] == {"street": "3 Mill Lane", "city": "Leeds"}
    assert conclusion.fields["to.city"].quote == "Leeds"
    assert conclusion.values["tax"] == "25.00"
    assert reasons(conclusion) == [("check_failed", None)]
    explained = harness.explain(shipment, field="to")
    assert [each.field for each in explained.answers] == ["to.street", "to.city"]
    assert [change.field for change in explained.history[-1].changes] == ["to.city"]
    (cell,) = harness.explain(shipment, field="order.lines.1.price.net").answers
    assert "Before that it was: 6.00" in cell.summary

    harness.reextract(shipment, ANSWER)
    assert harness.conclusion(shipment).values["tax"] == "25.00"
    assert correct(harness, shipment, {"to": None}).values["to"] is None
    harness.assert_consistent()


def test_a_computed_field_that_cannot_be_worked_out_needs_review(harness, shipment):
    zeros = {"order.lines.0.price.net": "0", "order.lines.1.price.net": "0"}
    conclusion = correct(harness, shipment, zeros)
    assert conclusion.fields["rate"].status == "invalid"
    assert reasons(conclusion) == [("check_failed", None)]
    assert correct(harness, shipment, {"order.lines": None}).values["rate"] is None
    assert harness.conclusion(shipment).status == "accepted"


def test_a_path_that_cannot_be_corrected_is_refused(harness, shipment):
    for changes, code in [
        ({"tax": "1"}, "invalid_value"),
        ({"to": "York"}, "invalid_value"),
        ({"to": {}}, "invalid_value"),
        ({"to.county": "York"}, "unknown_field"),
        ({"order.lines.0.price.gross": "1"}, "unknown_field"),
    ]:
        with refused(code):
            correct(harness, shipment, changes)
