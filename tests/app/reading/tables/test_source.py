import io
from email.message import EmailMessage

from openpyxl import Workbook

from app.reading.formats.dispatch import read_any
from app.reading.result import Reading
from tests.app.reading.samples import docx, paragraph
from tests.app.reading.tables.helpers import grids

HTML = """<html><p>Rooms</p><table><tr><td><table><caption>Prices</caption>
<thead><tr><th rowspan=2>Site<th rowspan=2>Room<th colspan=2>Rent<tr><th>Day<th>Week</thead>
<tfoot><tr><th colspan=3>Total<th>90.00</tfoot>
<tr><td rowspan=2>Mill<td><p>Attic</p><p>north side</p><td>9.00<td>40.00
<tr><td>Cellar<td><td>50.00
</table></table>"""
ROOMS = [
    "Site|Room|Rent Day|Rent Week",
    "Mill|Attic north side|9.00|40.00",
    "|Cellar||50.00",
    "Total|||90.00",
]


def test_merged_cells_in_html():
    reading = read_any(HTML.encode())
    assert grids(HTML) == [ROOMS]
    assert reading.text.endswith("\n\tCellar\t\t50.00\nTotal\t\t\t90.00")
    first, _, total = reading.tables[0].rows
    assert (first.cells[0].row_span, total.cells[0].column_span) == (2, 3)
    assert Reading.model_validate_json(reading.model_dump_json()).tables == reading.tables


def test_an_attachment_keeps_its_tables():
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "a@a.example", "b@b.example", "Rooms"
    message.set_content("See the list.")
    message.add_attachment(HTML, subtype="html", filename="rooms.html")
    assert grids(bytes(message)) == [ROOMS]


def test_merged_and_skipped_cells_in_docx():
    def cell(text, settings=""):
        return f"<w:tc><w:tcPr>{settings}</w:tcPr>{paragraph(text)}</w:tc>"

    rows = [
        cell("Site") + cell("Room") + cell("Rent"),
        cell("Mill", '<w:vMerge w:val="restart"/>') + cell("Attic") + cell("40.00"),
        cell("", "<w:vMerge/>") + cell("Cellar") + cell("50.00"),
        '<w:trPr><w:gridBefore w:val="1"/></w:trPr>' + cell("Shed") + cell("5.00"),
        cell("Total", '<w:gridSpan w:val="2"/>') + cell("95.00"),
    ]
    data = docx(f"{paragraph('Rooms')}<w:tbl><w:tr>{'</w:tr><w:tr>'.join(rows)}</w:tr></w:tbl>")
    assert grids(data) == [
        ["Site|Room|Rent", "Mill|Attic|40.00", "|Cellar|50.00", "|Shed|5.00", "Total||95.00"]
    ]
    assert read_any(data).tables[0].rows[0].cells[0].row_span == 2


def test_a_sheet_holds_several_tables():
    workbook = Workbook()
    rows = [["Order 17"], [], ["Item", "Qty", "Amount"], ["Plank", 2, 24], ["Total", None, 24], []]
    for row in [*rows, [None, "Rate", "Tax"], [None, "20%", 4.8]]:
        workbook.active.append(row)
    workbook.active.merge_cells("A5:B5")
    workbook.save(file := io.BytesIO())
    assert grids(file.getvalue()) == [
        ["Item|Qty|Amount", "Plank|2|24", "Total||24"],
        ["Rate|Tax", "20%|4.8"],
    ]
    assert read_any(file.getvalue()).tables[0].rows[1].cells[0].column_span == 2
