import pytest

from app.extraction.evaluate.scoring import labelled_fields, matches, score_document, summarise
from ledger.format.fields import Field
from tests.app.extraction.helpers import ROWS, extractor, reading

SHOP = extractor(
    shop="text", total="money", date="date", party="{type: list, of: text}", items=ROWS
)


def got(value, confidence=1.0, quote=None):
    return Field(
        status="found", value=value, quote=quote, confidence=confidence, review=confidence < 0.5
    )


@pytest.mark.parametrize(
    ("name", "gold", "field", "right"),
    [
        ("shop", "ACME, Ltd.", got("Acme Ltd"), True),
        ("shop", "Acme", got("Acme Ltd"), False),
        ("shop", None, Field(status="not_found"), True),
        ("shop", None, got("Acme"), False),
        ("total", "RM 21.50", got("21.5"), True),
        ("total", 3.333, got("3.333"), True),
        ("total", "2.15", got("21.5", quote="21.5"), False),
        ("total", "-5.00", got("5.00", quote="5.00"), False),
        ("date", "24 MAR 2021", got("2021-03-24"), True),
        ("date", "03/04/21", Field(status="ambiguous", quote="03/04/21"), True),
        ("date", "2021-04-03", Field(status="ambiguous", quote="03/04/21"), False),
    ],
)
def test_the_matching_rule(name, gold, field, right):
    assert matches(SHOP.field(name), gold, field) == right


def test_each_item_of_a_list_counts_once():
    fields = {"party": got([got("B"), got("A"), got("A")])}
    party = summarise(SHOP, [("1", {"party": ["a", "b", "c", "d"]}, fields)]).fields["party"]
    assert (party.accuracy, party.precision, party.recall) == (0, 2 / 3, 0.5)
    assert party.f1 == pytest.approx(4 / 7)


def test_a_failed_extraction_is_never_right():
    assert not score_document(SHOP, ("1", {"shop": None}, {}))[0].right


def test_the_summary_finds_a_threshold_the_worst_cases_and_the_unseen():
    cases = [("a", "a", 0.9), ("b", "b", 0.8), ("c", "x", 0.7), ("d", "x", 0.2)]
    items = [(gold, {"shop": gold}, {"shop": got(value, sure)}) for gold, value, sure in cases]
    summary = summarise(SHOP, items, precedents=[{"shop": "A"}], wanted_error_rate=0.1)
    assert [point.error_rate for point in summary.curve] == [0, 0, 1 / 3, 0.5]
    assert (summary.recommended.threshold, summary.recommended.share_accepted) == (0.8, 0.5)
    assert (summary.accepted.share_accepted, summary.accepted.error_rate) == (0.75, 1 / 3)
    assert [one.id for one in summary.worst] == ["c", "d"]
    assert (summary.seen.accuracy, summary.unseen.accuracy) == (1, 1 / 3)


def test_labels_become_fields_and_a_bad_one_is_left_out():
    gold = {"shop": "", "total": "RM 5.00", "date": "soon", "items": [{"name": "Tea", "sku": 1}]}
    fields = labelled_fields(SHOP, reading("Tea\nTotal RM5.00"), None, gold)
    assert {name: field.status for name, field in fields.items()} == {
        "shop": "not_found",
        "total": "found",
        "items": "found",
    }
    assert fields["total"].quote == "5.00"
