import pytest

from app.extraction.conclude.corrections import correct, same_value
from ledger.format.fields import Field
from onrecord.errors import RefusalError
from tests.app.extraction.helpers import ROWS, conclude, extractor, reading

TEXT = "Acme Ltd\n24/03/2021\nBolt 2.00\nNut 2.00\nWasher 3.00\nCash 7.00\nTotal €7.00"
ORDER = extractor(
    shop="text",
    date="date",
    total="money",
    count="integer",
    paid="boolean",
    term="duration",
    size="{type: choice, choices: [Small, Large]}",
    items=ROWS,
)


def corrected(changes, locale=None):
    rows = [{"name": "Bolt", "amount": "2.00"}, {"name": "Nut", "amount": "2.00"}]
    current = conclude(ORDER, TEXT, dict.fromkeys(ORDER.field_names) | {"items": rows}).fields
    return correct(ORDER, reading(TEXT), locale=locale, current=current, changes=changes)


def rows(changes):
    items = corrected(changes)["items"]
    assert (items.source, items.review) == ("person", False)
    return [tuple(cell.value for cell in row.values()) for row in items.value]


@pytest.mark.parametrize(
    ("name", "given", "value", "quote"),
    [
        ("shop", "ACME ltd", "ACME ltd", "Acme Ltd"),
        ("shop", "Apex", "Apex", None),
        ("shop", "Ac", "Ac", None),
        ("date", "2021-03-24", "2021-03-24", "24/03/2021"),
        ("date", "4 March 2021", "2021-03-04", None),
        ("total", 7, "7", "7.00"),
        ("total", "1.234", "1.234", None),
        ("total", "(1.234,50 €)", "-1234.50", None),
        ("count", "000123", "000123", None),
        ("paid", "No", False, None),
        ("term", "2 years", "P2Y", None),
        ("term", "P1Y6M", "P1Y6M", None),
        ("size", "small", "Small", None),
        ("total", None, None, None),
    ],
)
def test_a_value_is_read_by_its_type_and_cited_if_it_stands_there(name, given, value, quote):
    (field,) = corrected({name: given}).values()
    assert (field.value, field.quote, field.source) == (value, quote, "person")
    assert field.status == ("not_found" if given is None else "found")
    assert all(TEXT[at.start : at.end] == quote for at in field.evidence)


def test_a_corrected_total_is_cited_at_its_label():
    total = corrected({"total": "7.00"})["total"]
    assert (total.evidence[0].start, total.currency) == (len(TEXT) - 4, "EUR")


@pytest.mark.parametrize(
    ("changes", "code", "expected"),
    [
        ({"date": "03/04/2021"}, "invalid_value", "2021-04-03 or 2021-03-04"),
        ({"date": "2021-02-30"}, "invalid_value", "a whole date"),
        ({"date": "Aug 21"}, "invalid_value", "a whole date"),
        ({"total": "1,234"}, "invalid_value", "1234 or 1.234"),
        ({"total": "about 5"}, "invalid_value", "an amount"),
        ({"total": "- 5"}, "invalid_value", "an amount"),
        ({"total": float("nan")}, "invalid_value", "an amount"),
        ({"total": True}, "invalid_value", "one value"),
        ({"count": "1.5"}, "invalid_value", "a whole number"),
        ({"shop": " "}, "invalid_value", "blank"),
        ({"size": "huge"}, "invalid_value", "Small, Large"),
        ({"items": "[oops"}, "invalid_value", "not JSON"),
        ({"items.3.name": "x"}, "invalid_value", "there are 2 items"),
        ({"items.0": {"price": 1}}, "unknown_field", "items.0.price"),
        ({"items.x": None}, "unknown_field", "items.0.amount"),
        ({"total.0": "1"}, "unknown_field", "total.0"),
        ({"sum": "1"}, "unknown_field", "shop, date"),
    ],
)
def test_a_bad_change_is_refused_with_the_way_out(changes, code, expected):
    with pytest.raises(RefusalError) as refusal:
        corrected(changes)
    assert refusal.value.code == code
    assert expected in refusal.value.detail


def test_the_locale_settles_what_a_person_typed():
    assert corrected({"date": "03/04/2021"}, "en_GB")["date"].value == "2021-04-03"


def test_cells_and_rows_are_changed_added_and_removed():
    assert rows({"items.1.amount": "2.50"}) == [("Bolt", "2.00"), ("Nut", "2.50")]
    assert rows({"items.0": None, "items.1.name": "Cap"}) == [("Cap", "2.00")]
    assert rows({"items.2": '{"name": "Washer", "amount": 3.00}'})[2] == ("Washer", "3.00")
    assert rows({"items": '[{"name": "Nut"}]'}) == [("Nut", None)]
    assert rows({"items": None}) == []


def test_a_cell_is_cited_on_its_own_row():
    amount = corrected({"items.1.amount": "2"})["items"].value[1]["amount"]
    assert amount.evidence[0].start == TEXT.index("Nut") + 4


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("9.0", "9.00", True),
        ("Weir\n Lane", "Weir Lane", True),
        ("000123", "123", False),
        ("Acme", "ACME", False),
        (False, None, False),
        (None, [], True),
        ([Field(status="found", value="1")], [Field(status="found", value="1.0")], True),
        ([Field(status="found", value="1")], [], False),
    ],
)
def test_same_value(first, second, same):
    assert (
        same_value(Field(status="found", value=first), Field(status="found", value=second)) == same
    )
