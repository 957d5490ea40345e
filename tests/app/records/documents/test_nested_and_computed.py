"""Nested objects and computed fields, from an answer through corrections, search and eval."""

import json
from pathlib import Path

import pytest

from app.audit.compare.diff import diff
from app.records.documents import review
from app.state.search import Filter, search
from projections.search.ranges import parse_range
from tests.app.cli.conftest import onrecord  # noqa: F401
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


def test_ranges_and_diff_reach_nested_and_computed_fields(harness, shipment):
    for text, found in [("order.lines.price.net=5..7", 1), ("rate=20..", 1), ("order.net=..9", 0)]:
        wanted = Filter(ranges=(parse_range(text),))
        assert len(list(search(harness.ledger, wanted, harness.head))) == found

    harness.reextract(shipment, ANSWER | {"to.city": "Leeds", "total": "6.00"})
    [compared] = diff(harness.ledger, shipment, None, "values")
    assert [change.field for change in compared.changes] == ["to.city", "total", "tax", "rate"]


@pytest.mark.parametrize(
    ("now", "answer", "field"),
    [
        ("to: text\n  total: money", {"to": "York", "total": "12.00"}, "to"),
        (
            "to: {type: object, fields: {city: {type: object, fields: {name: text}}}}\n"
            "  total: money",
            {"to.city.name": "York", "total": "12.00"},
            "to.city.name",
        ),
        ("net: money\n  total: {type: money, compute: net * 2}", {"net": "4.00"}, "total"),
    ],
)
def test_a_correction_whose_field_is_replaced_needs_review(harness, shipment, now, answer, field):
    correct(harness, shipment, {"total": "30"} if field == "total" else {"to.city": "Leeds"})
    harness.register(f"name: shipment\nreview_below: 0\nfields:\n  {now}\n")
    harness.reextract(shipment, answer)
    conclusion = harness.conclusion(shipment)
    assert reasons(conclusion) == [("type_changed", field)]
    assert conclusion.fields.keys() == {*answer, "total"}
    assert [each.field for each in harness.explain(shipment).answers] == list(conclusion.fields)
    assert harness.approve(shipment).status == "accepted"
    harness.assert_consistent()


PAYMENT = """\
name: payment
review_below: 0
fields:
  payee: {type: object, fields: {iban: iban, vat: vat_number, email: email}}
  rate: {type: percentage, maximum: 100}
  share: {type: object, fields: {part: {type: number, compute: rate / 100}}}
"""
PAYEE = {"iban": "GB33 BUKB 2020 1555 5555 55", "vat": "DE136695976", "email": "pay@Example.org"}
ADVICE = "IBAN {iban}\nVAT number {vat}\nE-mail {email}\nRate 7.5%\n".format(**PAYEE)


def test_eval_scores_nested_labels_of_each_type_and_computed_ones(onrecord):  # noqa: F811
    right = {"payee": PAYEE, "rate": 7.5, "share": {"part": 0.075}}
    wrong = {"payee": {"iban": "GB82WEST12345698765432"}, "share": None}
    lines = (json.dumps({"text": ADVICE, "gold": gold}) for gold in (right, wrong))
    Path("labels.jsonl").write_text("\n".join(lines))
    Path("payment.yaml").write_text(PAYMENT)
    done = onrecord("eval", "labels.jsonl", "--extractor", "payment.yaml", "--no-model", "--json")
    scores = done.lines[-1]["summary"]["fields"]
    assert {name: score["accuracy"] for name, score in scores.items()} == {
        "payee.iban": 0.5,
        "payee.vat": 1,
        "payee.email": 1,
        "rate": 1,
        "share.part": 0.5,
    }


def test_corrected_texts_are_read_again_as_the_types_that_they_became(harness):
    texts = "{iban: text, vat: text, email: text}}\n  rate: text\n"
    harness.register(PAYMENT.partition("{iban")[0] + texts)
    answer = {f"payee.{name}": value for name, value in PAYEE.items()} | {"rate": "7.5%"}
    id_ = harness.extract(ADVICE, dict.fromkeys(answer, "Rate"), extractor="payment")
    correct(harness, id_, answer)
    harness.register(PAYMENT)
    harness.reextract(id_, answer | {"rate": "7.5"})
    conclusion = harness.conclusion(id_)
    assert conclusion.values == {
        "payee": {
            "iban": "GB33BUKB20201555555555",
            "vat": "DE136695976",
            "email": "pay@example.org",
        },
        "rate": "7.5",
        "share": {"part": "0.075"},
    }
    assert (conclusion.fields["payee.iban"].source, conclusion.reasons) == ("person", ())
    for name in ("iban", "email"):
        wanted = Filter(values={f"payee.{name}": PAYEE[name]})
        assert [each.id for each in search(harness.ledger, wanted, harness.head)] == [id_]
