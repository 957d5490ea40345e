# ruff: noqa: E501
from datetime import date, timedelta

import pytest

from app.extraction.rows.fields import read_fields
from app.extraction.rows.tables.columns import Advice, heading_key
from app.extraction.values.typed_text import TypedText
from tests.app.extraction.rows.lists import ITEMS, PAYMENTS, read, reader_of, table, values

GOODS = [("Oak plank", "4", "12.50", "50.00"), ("Brass screws", "200", "0.05", "10.00")]


@pytest.mark.parametrize(
    "headings",
    [
        "Ref|Description|Unit price|VAT|Qty|Amount",
        "Art.-Nr.|Bezeichnung|Einzelpreis|MwSt|Menge|Betrag",
        "Koodi|Tuote|Hinta|ALV|Kpl|Yhteensä",
    ],
)
def test_columns_are_told_by_headings_or_else_by_arithmetic(headings):
    text = table(headings, "A-1|Oak plank|12.50|20%|4|50.00", "B-7|Brass screws|0.05|20%|200|10.00")
    assert values(read(text)) == GOODS


@pytest.mark.parametrize("mark", [",", ";", " | "])
def test_delimited_text_is_a_table(mark):
    rows = [("Item", "Qty", "Price", "Total"), *GOODS]
    assert values(read("\n".join(map(mark.join, rows)))) == GOODS


def test_titles_subtotals_and_taxes_are_no_items():
    text = table(
        "Description|Qty|Price|Amount",
        "Timber|||",
        "Oak plank|4|12.50|50.00",
        "Subtotal timber|||50.00",
        "Fixings|||",
        "Brass screws|200|0.05|10.00",
        "Subtotal fixings|||10.00",
        "VAT 20%|||12.00",
        "Total|204||72.00",
    )
    assert values(read(text)) == GOODS


def test_a_total_in_an_unknown_language_is_told_by_its_sum():
    text = table(
        "Tuote|Kpl|Hinta|Summa",
        *map("|".join, GOODS),
        "Veroton|||60.00",
        "Vero|||14.40",
        "Maksettava|||74.40",
    )
    assert values(read(text)) == GOODS


def test_items_that_sound_like_totals_stay():
    text = table(
        "Description|Qty|Price|Amount",
        "Total Care shampoo|2|3.00|6.00",
        "Cash box|1|9.00|9.00",
        "Annual tax return preparation|||15.00",
        "Total|||30.00",
    )
    assert values(read(text), "amount") == [("6.00",), ("9.00",), ("15.00",)]


def test_a_blank_cell_is_absent_and_every_other_has_its_evidence():
    text = table("Item|Qty|Price|Amount", "Oak plank|4|12.50|50.00", "Carriage|||7.50")
    field = read(text)
    assert values(field)[1] == ("Carriage", None, None, "7.50")
    for cell in (cell for row in field.value for cell in row.values()):
        assert cell.decided_by == "rule"
        assert cell.ranking[0].rules
        assert [text[at.start : at.end] for at in cell.evidence] == [cell.quote] * bool(cell.value)


def test_a_column_that_the_table_lacks_takes_no_other():
    text = table("Item|Tax|Amount", "Oak plank|10.00|50.00", "Screws|2.00|10.00")
    assert values(read(text))[0] == ("Oak plank", None, None, "50.00")


def test_only_the_row_whose_product_fails_is_in_doubt():
    rows = [f"Part {n}|2|{n}.00|{2 * n + (n == 40)}.00" for n in range(1, 81)]
    field = read(table("Item|Qty|Price|Amount", *rows))
    assert [n for n, row in enumerate(field.value) if row["amount"].confidence < 0.9] == [39]


def test_an_unreadable_amount_keeps_its_row():
    text = table("Item|Qty|Price|Amount", *map("|".join, GOODS), "Glue|1|3.00|3.O0")
    assert read(text).value[2]["amount"].status == "invalid"


def test_a_table_with_no_money_is_mapped_by_its_headings():
    rows = "{type: list, fields: {guest: text, room: text, arrival: date}}"
    text = table("Room|Arrival|Guest", "Attic|2 May 2024|A. Quince", "Loft|3 May 2024|B. Sloe")
    assert values(read(text, rows))[1] == ("B. Sloe", "Loft", "2024-05-03")


MOVES = [
    ("2024-03-02", "Rent", "400.00", None),
    ("2024-03-09", "Total Fuels refund", None, "25.00"),
    ("2024-03-15", "Cash", "50.00", None),
]


@pytest.mark.parametrize(
    "lines",
    [
        ["Date|Details|Credit|Debit", "2/3/2024|Rent||400.00", "9/3/2024|Total Fuels refund|25.00|", "15/3/2024|Cash||50.00"],
        ["Pvm|Selite|Pano|Otto|Tili", "1/3/2024|Alku|||900.00", "2/3/2024|Rent||400.00|500.00", "9/3/2024|Total Fuels refund|25.00||525.00", "15/3/2024|Cash||50.00|475.00"],
        ["March 2024, issued 31/03/2024", "", "2 Mar|Rent|-400.00", "9 Mar|Total Fuels refund|25.00", "15 Mar|Cash|-50.00"],
        ["Date|Details|Amount", "2/3/2024|Rent|400.00", "9/3/2024|Total Fuels refund|25.00 CR", "15/3/2024|Cash|50.00"],
        ["Opening balance 900.00", "2/3/2024 Rent 400.00 500.00", "9/3/2024 Total Fuels refund 25.00 525.00", "15/3/2024 Cash 50.00 475.00", "Closing balance 475.00"],
        ["Opening balance 900.00", "", "Date|Details|Paid out|Paid in|Balance", "2/3/2024|Rent|400.00|500.00", "9/3/2024|Total Fuels refund|25.00|525.00", "15/3/2024|Cash|50.00|475.00"],
    ],
    ids=["headings", "balance", "signs", "marks", "no grid", "blanks not shown"],
)  # fmt: skip
def test_money_out_is_never_money_in(lines):
    assert values(read(table(*lines), PAYMENTS)) == MOVES


def test_two_columns_of_movements_give_one_signed_amount():
    rows = "{type: list, fields: {date: date, text: text, amount: money}}"
    text = table("Date|Details|Out|In", "2/3/2024|Rent|400.00|", "19/3/2024|Fees||25.00")
    assert values(read(text, rows), "amount") == [("-400.00",), ("25.00",)]


def test_a_day_and_month_take_the_year_of_the_period():
    text = table("15 December 2023 to 14 January 2024", "", "20 Dec|Rent|-4.00", "3 Jan|Pay|9.00")
    field = read(text, PAYMENTS)
    assert values(field, "date") == [("2023-12-20",), ("2024-01-03",)]
    assert field.value[0]["date"].ranking[0].rules[0].rule == "year"


UNKNOWN = table("Pvm|Selite|Pano|Otto", "2/3/2024|Rent||400.00", "19/3/2024|Fees|25.00|")


def test_columns_that_nothing_tells_apart_are_a_guess_until_reviews_settle_them():
    reader, spec = reader_of(UNKNOWN, PAYMENTS)
    assert reader.needs_model(spec)
    assert read_fields(reader, spec)[0].confidence < 0.9
    advice = Advice(headings={heading_key("Otto"): "paid_out", heading_key("Pano"): "paid_in"})
    field = read_fields(reader, spec, advice)[0]
    assert values(field, "paid_out", "paid_in") == [("400.00", None), (None, "25.00")]
    assert field.confidence > 0.9


def statement(count):
    balance, rows = 0, []
    for n in range(count):
        move = (n % 7 + 1) * (-1 if n % 3 else 3)
        balance += move
        cells = f"{-move}.00|" if move < 0 else f"|{move}.00"
        rows.append(f"{date(2020, 1, 1) + timedelta(n // 9)}|Payee {n}|{cells}|{balance}.00")
    return table("Date|Details|Paid out|Paid in|Balance", *rows)


def test_a_long_statement_is_read_whole_with_one_scan_for_each_type(monkeypatch):
    text, scanned, find = statement(5000), [], TypedText._find

    def counted(self, kind, within, cells):
        scanned.append(min(within.end, len(self.text)) - within.start)
        return find(self, kind, within, cells)

    monkeypatch.setattr(TypedText, "_find", counted)
    field = read(text, PAYMENTS)
    assert values(field, "text") == [(f"Payee {n}",) for n in range(5000)]
    assert field.confidence == 0.99
    assert sum(scanned) < 6 * len(text)


def test_labels_beside_values_are_no_rows():
    text = table("Invoice:|771", "Date:|2 May 2024", "Subtotal|900.00", "VAT|180.00", "Due|1080.00")
    assert read(text, ITEMS).value == []


def test_an_only_item_may_be_named_like_a_tax():
    text = table("Description|Amount", "Tax advice|300.00", "Total|300.00")
    assert values(read(text), "name") == [("Tax advice",)]


def test_a_list_with_no_money_has_no_sums():
    text = table("Test|Value", "Total cholesterol|5", "Total protein|70", "Sodium|75")
    assert len(read(text, "{type: list, fields: {test: text, value: number}}").value) == 3
