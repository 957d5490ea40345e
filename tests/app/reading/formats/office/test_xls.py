import io
from datetime import date

import xlwt

from app.reading.formats.dispatch import read_any
from app.reading.tables.find import find_tables
from tests.app.reading.samples import refusal


def workbook():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Orders")
    for column, heading in enumerate(("Item", "Code", "Day", "Rate", "Price")):
        sheet.write(0, column, heading)
    sheet.write(1, 0, "Thé")
    cells = (42, "000000"), (date(2024, 3, 4), "DD/MM/YY"), (0.19, "0%"), (-1234.5, '#,##0.00 "€"')
    for column, (value, code) in enumerate(cells, 1):
        sheet.write(1, column, value, xlwt.easyxf(num_format_str=code))
    sheet.write_merge(2, 2, 0, 3, "Total")
    sheet.write_rich_text(2, 4, ["340", ("1", xlwt.easyfont("escapement superscript"))])
    hidden = book.add_sheet("Costs")
    hidden.write(0, 0, "Margin")
    hidden.visibility = 1
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def test_cells_read_as_their_formats_show_them():
    reading = read_any(workbook())
    assert reading.text == (
        "Orders\nItem\tCode\tDay\tRate\tPrice\nThé\t000042\t2024-03-04\t19%\t-1234.50 €\n"
        "Total\t\t\t\t340 ¹"
    )
    assert reading.notes == ("The hidden sheet 'Costs' was left out.",)
    assert find_tables(reading)[0].rows[-1].cells[0].column_span == 4


def test_a_workbook_that_is_cut_short_is_refused():
    assert refusal(workbook()[:2000], read_any).code == "corrupt"
