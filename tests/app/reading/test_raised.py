import io

import pytest
from openpyxl import Workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from app.reading.formats.dispatch import read_any
from tests.app.reading.samples import docx, run

RAISED = '<w:vertAlign w:val="superscript"/>'


def as_html(before, raised):
    return f"<html><p>{before}<sup>{raised}</sup></p>".encode()


def as_docx(before, raised):
    return docx(f"<w:p>{run(before)}{run(raised, RAISED)}</w:p>")


def as_xlsx(before, raised):
    workbook = Workbook()
    workbook.active["A1"] = CellRichText(
        before, TextBlock(InlineFont(vertAlign="superscript"), raised)
    )
    workbook.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("save", [as_html, as_docx, as_xlsx])
@pytest.mark.parametrize(
    ("before", "raised", "text"),
    [
        ("Total $18", "40", "Total $18.40"),
        ("Total 250", "3", "Total 250 ³"),
        ("In 2019", "12", "In 2019 ¹²"),
        ("12 m", "2", "12 m²"),
        ("May 1", "st", "May 1st"),
    ],
)
def test_raised_digits_do_not_fuse_with_a_number(save, before, raised, text):
    assert read_any(save(before, raised)).text.split("\n")[-1] == text


def test_a_link_to_a_footnote_is_not_cents():
    assert read_any(as_html("Total $18", '<a href="#n">40</a>')).text == "Total $18 ⁴⁰"
