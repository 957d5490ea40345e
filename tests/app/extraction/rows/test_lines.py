import pytest

from tests.app.extraction.rows.lists import PAYMENTS, read, reader_of, values

TOTALS = "\nSubtotal 11.50\nLevy 1.15\nT0TAL 12.65\nCash 20.00\nChange 7.35"
TEA, BUN = ("Green tea", "2", "4.00", "8.00"), ("Bun", None, None, "3.50")


@pytest.mark.parametrize(
    "tea",
    [
        "Green tea 2 4.00 8.00",
        "Green tea 4.00 2 pcs 20% 8.00",
        "2 x Green tea @ £4.00 = £8.00",
        "1 Green tea 2 4.00 8.00 A",
        "400123 Green tea 2 4.00 8.00",
        "Green tea\n2 x 4.00 8.00",
        "Green \ntea\n4.00 x2 8.00",
        "2 x 4.00\nGreen tea 8.00",
        "Green tea 8.00\n2 @ 4.00",
        "Green tea\n2PC @ 4.00 8.00",
        "Green tea $4.00 2 $8.00",
        "Item Qty Price Amount\n1099 2 4.00 8.00\nGreen tea",
    ],
)
def test_a_row_is_found_however_its_lines_are_laid_out(tea):
    text = f"Quince Cafe\nTel 020 7946 0123\n14/03/2024 10:15\n{tea}\nBun 3.50{TOTALS}"
    field = read(text)
    assert values(field) == [TEA, BUN]
    assert field.confidence == 0.9


def test_a_name_that_may_run_on_is_doubted():
    field = read("Roast chicken 8.00\nwith rice\nBun 3.50\nTotal 11.50")
    assert [row["name"].confidence for row in field.value] == [0.8, 0.9]


def test_rates_fill_their_columns():
    rows = "{type: list, fields: {name: text, discount: percentage, vat: percentage, sum: money}}"
    assert values(read("Tea 2 5.00 10% 20% 9.00\nTotal 9.00", rows)) == [
        ("Tea", "10", "20", "9.00")
    ]


def test_a_number_in_a_name_stays_there():
    text = "Flour 500 g 1.20\n3 Cola 330 ml 2.70\nTotal 3.90"
    assert values(read(text), "name", "quantity") == [("Flour 500 g", None), ("Cola 330 ml", "3")]


def test_a_space_in_an_amount_is_settled_by_the_product():
    text = "Chaise 2 150,00 300,00\nArmoire 1 1 200,00 1 200,00\nTotal 1 500,00"
    assert values(read(text, locale="fr_FR"), "quantity", "amount") == [
        ("2", "300.00"),
        ("1", "1200.00"),
    ]


def test_an_item_that_equals_the_sum_of_those_above_it_stays():
    assert len(read("Tea 2.00\nBun 3.00\nCake 5.00\nTotal 10.00").value) == 3
    assert len(read("Tea 3.00\nCoffee 3.00\nCake 4.00").value) == 3
    assert len(read("Tea 3.00\nCoffee 3.00").value) == 2


def test_rows_go_on_after_a_sum_that_is_carried_forward():
    text = "Tea 2.00\nBun 3.00\nCarried forward 5.00\nPage 2\nBrought forward 5.00\nCake 4.00"
    assert values(read(text + "\nTotal 9.00"), "name") == [("Tea",), ("Bun",), ("Cake",)]


def test_a_discount_is_no_item_but_counts_in_the_sum():
    field = read("Tea 2.00\nLoyalty -0.50\nBun 3.00\nTotal 4.50")
    assert (values(field, "name"), field.confidence) == ([("Tea",), ("Bun",)], 0.9)


def test_rows_that_do_not_add_up_are_kept_and_doubted():
    field = read("2 x 4.00\nGreen tea 8.00\nBun 3.50\nTotal 14.00")
    assert [row["name"].confidence for row in field.value] == [0.9, 0.6]


@pytest.mark.parametrize(
    "text",
    [
        "Larch Ltd\n22 Mill Row\nNet 900.00\nLevy 180.00\nTotal £1,080.00\nPay within 30 days.",
        "Dear Sir,\nThank you for order 1042.",
    ],
)
def test_no_table_means_no_rows(text):
    reader, spec = reader_of(text)
    assert read(text).value == []
    assert not reader.needs_model(spec)


def test_rows_in_sentences_are_left_to_the_model():
    reader, spec = reader_of("We supplied a desk at £120.00 and a lamp for £30.00 on Monday.")
    assert reader.needs_generation(spec)


def test_deposits_and_withdrawals_in_sections_of_their_own():
    text = (
        "10/01/2026 - 10/31/2026\nBeginning balance $100.00\n10/05 Payroll 500.00\n"
        "Total deposits 500.00\n10/07 Grocer 40.00\nTotal withdrawals 40.00\nEnding balance $560.00"
    )
    assert values(read(text, PAYMENTS, "en_US")) == [
        ("2026-10-05", "Payroll", None, "500.00"),
        ("2026-10-07", "Grocer", "40.00", None),
    ]
