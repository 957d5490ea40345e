import io
from datetime import date, datetime

import pytest
from openpyxl import Workbook
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from app.reading.formats.dispatch import read_any
from app.reading.formats.office.xlsx_numbers import format_number


def reading_of(workbook):
    workbook.save(file := io.BytesIO())
    return read_any(file.getvalue())


@pytest.mark.parametrize(
    ("stored", "code", "shown"),
    [
        ("42", "000000", "000042"),
        ("0.19", "0%", "19%"),
        ("0.075", "0.0%", "7.5%"),
        ("12.5", "0.00", "12.50"),
        ("2.6749999999999998", "0.00", "2.68"),
        ("1234.5", "#,##0.00\\ [$€-407]", "1234.50 €"),
        ("-70", '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_)', "$-70.00"),
        ("-70", "#,##0.00;[Red]#,##0.00", "-70.00"),
        ("5", '0 "days"', "5 days"),
        ("5550123", "000\\-0000", "555-0123"),
        ("0.30000000000000004", "General", "0.3"),
        ("1.2E+11", "General", "120000000000"),
        ("107505301260286111", "General", "107505301260286111"),
        ("1500000", '#,##0,,"M"', "1500000"),
        ("1500", "0.00E+00", "1500"),
        ("45355", "dd/mm/yy", "2024-03-04"),
        ("45355", "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy", "2024-03-04"),
        ("0.75", "h:mm AM/PM", "18:00"),
        ("1.5", "[h]:mm", "36:00"),
    ],
)
def test_numbers_read_as_their_format_shows_them(stored, code, shown):
    assert format_number(stored, code) == shown


@pytest.mark.parametrize("counts_from_1904", [False, True])
def test_rows_are_lines_and_sheets_are_pages(counts_from_1904):
    workbook = Workbook()
    if counts_from_1904:
        workbook.epoch = CALENDAR_MAC_1904
    workbook.active.append(["Date", date(2024, 3, 4), datetime(2024, 3, 4, 9, 30)])
    workbook.active.append(["Total", None, 12.5])
    workbook.active["C2"].number_format = "0.00"
    workbook.create_sheet("Terms")["XFD1048576"] = "Net 30"
    reading = reading_of(workbook)
    rows = "Date\t2024-03-04\t2024-03-04 09:30:00\nTotal\t\t12.50"
    assert reading.text == f"Sheet\n{rows}\n\nTerms\nNet 30"
    assert reading.page_at(reading.text.index("Net")) == 2


def test_a_formula_without_a_result_makes_its_sheet_unread():
    workbook = Workbook()
    workbook.active.append(["Total", "=1+2"])
    reading = reading_of(workbook)
    assert reading.unread_pages == (1,)
    assert "B1" in reading.notes[0]


def test_a_hidden_sheet_is_left_out_and_noted():
    workbook = Workbook()
    workbook.active["A1"] = "Total"
    workbook.create_sheet("Margins")["A1"] = "Cost"
    workbook["Margins"].sheet_state = "hidden"
    reading = reading_of(workbook)
    assert reading.text == "Sheet\nTotal"
    assert "Margins" in reading.notes[0]
