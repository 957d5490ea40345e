import pytest

from app.extraction.rows.fields import read_fields
from app.extraction.rows.read import RowReader
from app.extraction.values.typed_text import TypedText
from tests.app.extraction.helpers import ROWS, extractor, reading
from tests.app.extraction.rows.lists import table, values

SLIP = [
    *("Basic pay|2,000.00", "Overtime|150.00", "Total earnings|2,150.00"),
    *("Income tax|300.00", "Pension|100.00", "Total deductions|400.00"),
]


def lists(text, *names):
    spec = extractor(**dict.fromkeys(names, ROWS))
    reader = RowReader(spec, reading(text), TypedText(text, "en_GB"))
    return [read_fields(reader, field)[0] for field in spec.fields]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(SLIP).replace("|", " "),
        table("Earnings|Amount", *SLIP[:3], "", "Deductions|Amount", *SLIP[3:]),
    ],
)
def test_each_list_takes_the_rows_that_the_document_names_so(text):
    deductions, earnings = lists(text, "deductions", "earnings")
    assert values(deductions, "name") == [("Income tax",), ("Pension",)]
    assert values(earnings, "name") == [("Basic pay",), ("Overtime",)]


def test_lists_of_taxes_and_payments_take_what_the_items_leave():
    text = (
        "Tea 10.00\nBun 20.00\nSubtotal 30.00\nCity tax 3.00\nTotal 33.00\nCash 13.00\nVisa 20.00"
    )
    names = [values(one, "name") for one in lists(text, "items", "taxes", "payments")]
    assert names == [[("Tea",), ("Bun",)], [("City tax",)], [("Cash",), ("Visa",)]]


def test_a_second_list_that_nothing_names_is_in_doubt():
    items, extras = lists("Tea 10.00\nBun 20.00\nTotal 30.00", "items", "extras")
    assert (items.confidence, extras.confidence) == (0.9, 0.6)
