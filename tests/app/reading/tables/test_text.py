import pytest

from app.reading.result import Reading
from app.reading.tables.find import find_tables
from tests.app.reading.tables.helpers import grid, grids

STATEMENT = [
    "Date|Details|Out|In|Balance",
    "02/03/2025|Yard rent|400.00||600.00",
    "05/03/2025|Alder Ltd||55.10|655.10",
    "|Bank fee|5.00||650.10",
]


@pytest.mark.parametrize("delimiter", ["\t", ",", ";", "|"])
@pytest.mark.parametrize("title", ["", "Statement for March\n\n"])
def test_blank_cells_keep_their_columns(delimiter, title):
    assert grids(title + "\n".join(STATEMENT).replace("|", delimiter)) == [STATEMENT]


def test_quoted_cells_hold_commas_and_line_breaks():
    text = 'Item,Qty,Amount\n"Plank, oak\n2 m",1,"1,200.00"\nHinge,4,8.00\n'
    assert grids(text) == [["Item|Qty|Amount", "Plank, oak 2 m|1|1,200.00", "Hinge|4|8.00"]]


def test_a_csv_file_needs_no_headings():
    text = "2025-03-02,Yard rent,-400.00\n2025-03-05,Alder Ltd,55.10"
    assert grids(text) == [["||", "2025-03-02|Yard rent|-400.00", "2025-03-05|Alder Ltd|55.10"]]


def test_a_markdown_table():
    text = "| Item | Amount |\n|---|--:|\n| Plank | 9.00 |\n| Hinge | 8.00 |"
    assert grids(text) == [["Item|Amount", "Plank|9.00", "Hinge|8.00"]]


def test_columns_lined_up_with_spaces():
    text = """
Larch Joinery                                  Invoice 17

Item                        Qty       Unit      Amount
                                     price
------------------------------------------------------
Oak plank, planed on both     2      12.00       24.00
sides
Hinge                         4       2.00        8.00
  Colour: brass
Delivery                                          5.00
------------------------------------------------------
                                     Total       37.00
"""
    assert grids(text) == [
        [
            "Item|Qty|Unit price|Amount",
            "Oak plank, planed on both sides|2|12.00|24.00",
            "Hinge|4|2.00|8.00 [Colour: brass]",
            "Delivery|||5.00",
            "||Total|37.00",
        ]
    ]


def test_an_old_reading_has_tables_and_says_where_blank_cells_were_lost():
    head = "Item\tQty\tPrice\tAmount"
    text = (
        f"{head}\nPlank\t2\t12.00\t24.00\nplaned twice\nCarried over\t24.00\nPage 1\n\n"
        f"{head}\nFrom page 1\t24.00\nHinge\t4\t8.00"
    )
    stored = {"text": text, "media_type": "application/pdf", "reader": "pdf/1"}
    (table,) = find_tables(Reading.model_validate(stored))
    assert grid(table, text) == [
        "Item|Qty|Price|Amount",
        "Plank planed twice|2|12.00|24.00",
        "Carried over|||24.00 [Page 1] (guessed) (carried)",
        "From page 1|||24.00 (guessed) (carried)",
        "Hinge||4|8.00 (guessed)",
    ]


def test_a_row_that_ends_in_blank_cells_is_not_moved_right():
    rows = ["Date|Details|Out|In", "02/03|Rent|400.00|", "05/03|Alder||55.10"]
    assert grids("\n".join(row.rstrip("|") for row in rows).replace("|", "\t")) == [rows]


def test_words_in_place_of_figures_do_not_start_a_table():
    rows = ["Item|Qty|Amount", "Plank|2|24.00", "Advice|some|free", "Hinge|4|8.00"]
    assert grids("\n".join(rows).replace("|", "\t")) == [rows]


@pytest.mark.parametrize("gap", ["\n", "\n\n", "\n\nTax\n"])
def test_two_tables_stay_apart(gap):
    items, tax = (
        ["Item|Qty|Price|Amount", "Plank|2|12.00|24.00"],
        ["Rate|Net|Tax", "20%|24.00|4.80"],
    )
    assert grids(gap.join(map("\n".join, (items, tax))).replace("|", "\t")) == [items, tax]


@pytest.mark.parametrize(
    "text",
    [
        "Dear Ada, Bo, and Cy,\nwe met on 4 May, 5 May, and 6 May.  It rained.  We left.",
        "-|-",
        "TEA 2 1,500 3,000\nBUN 1 2,000 2,000\nTOTAL 5,000",
        "Larch Joinery          Number    4471\n4 Mill Lane            Date      02.03.2025",
    ],
)
def test_prose_receipts_and_letterheads_are_not_tables(text):
    assert grids(text) == []


@pytest.mark.parametrize("line", ["{}\t{}\t{}", "{},{},{}", "{:<12}{:<14}{:>9}"])
def test_five_thousand_rows_come_out_whole(line):
    rows = [("Date", "Details", "Amount")]
    rows += [("02/03/2025", f"Sale no. {n}", f"{n}.50") for n in range(5000)]
    assert grids("\n".join(line.format(*row) for row in rows)) == [list(map("|".join, rows))]
