import io

import pypdfium2
import pytest

from app.reading import ocr
from app.reading.formats.dispatch import read_any
from app.reading.layout import order
from app.reading.tables.find import find_tables
from tests.app.reading.samples import HEIGHT, column, pdf, saved
from tests.app.reading.tables.helpers import grids

HEAD = "Date|Details|Out|In|Balance"


def lines(*rows, top=100, step=14):
    """Two columns of text, then three that are aligned right. An empty row is half a line."""
    items = []
    for row in rows:
        for x, text in zip((50, 120, 380, 450, 520), row.split("|"), strict=False):
            draw = "drawString" if x < 300 else "drawRightString"
            items.append(lambda c, d=draw, x=x, y=top, t=text: getattr(c, d)(x, HEIGHT - y, t))
        top += step if row else step / 2
    return items


@pytest.mark.parametrize("rotation", [0, 90])
def test_blank_cells_keep_their_columns_in_the_table_and_the_text(rotation):
    rows = [HEAD, "2 Mar|Yard rent|400.00||600.00", "|Alder Ltd||55.10|655.10"]
    document = pypdfium2.PdfDocument(pdf(lines(*rows)))
    document[0].set_rotation(rotation)
    document.save(file := io.BytesIO())
    assert grids(file.getvalue()) == [rows]
    assert read_any(file.getvalue()).text == "\n".join(rows).replace("|", "\t")


def test_a_wrapped_cell_is_one_span_with_a_box_for_each_line():
    long = "Hire of the Great Hall and the kitchen for Mrs"
    data = pdf(
        lines(HEAD, f"2 Mar|{long}|400.00||600.00", "|Alder", "3 Mar|Fee|5.00||595.00", "|Card 12")
    )
    assert grids(data) == [
        [HEAD, f"2 Mar|{long} Alder|400.00||600.00", "3 Mar|Fee|5.00||595.00 [Card 12]"]
    ]
    reading = read_any(data)
    cell = reading.tables[0].rows[0].cell(1)
    upper, lower = reading.boxes(cell.start, cell.end)
    assert upper[3] <= lower[1]


def test_figures_may_stand_on_the_last_line_of_a_row():
    data = pdf(
        lines(HEAD, "2 Mar|Rent,", "|Mill Yard|400.00||600.00", "3 Mar|Fee,", "|Card|5.00||595.00")
    )
    assert grids(data) == [
        [HEAD, "2 Mar|Rent, Mill Yard|400.00||600.00", "3 Mar|Fee, Card|5.00||595.00"]
    ]


def test_figures_may_stand_halfway_down_a_row():
    rows = ["|Rent of the", "2 Mar||400.00||600.00", "|Mill Yard", "", "", "", ""]
    rows += ["|Fee for the", "3 Mar||5.00||595.00", "|Card"]
    assert grids(pdf([*lines(HEAD, top=80), *lines(*rows, step=6)])) == [
        [HEAD, "2 Mar|Rent of the Mill Yard|400.00||600.00", "3 Mar|Fee for the Card|5.00||595.00"]
    ]


def test_rules_say_which_row_a_line_belongs_to():
    rows = lines(HEAD, "|Rent|400.00||600.00", "|Fee,", "|Card|5.00||595.00")
    rules = [lambda c, y=y: c.line(45, HEIGHT - y, 525, HEIGHT - y) for y in (104, 118, 146)]
    assert grids(pdf([*rows, *rules])) == [
        [HEAD, "|Rent|400.00||600.00", "|Fee, Card|5.00||595.00"]
    ]


def test_a_rule_parts_cells_that_touch():
    cells = [*column(50, 100, "Item", "Plank"), *column(200, 100, "Qty Price", "120 399,00")]
    data = pdf([*cells, lambda c: c.line(218, HEIGHT - 88, 218, HEIGHT - 118)])
    assert grids(data) == [["Item|Qty|Price", "Plank|120|399,00"]]


@pytest.mark.parametrize("repeated", [[HEAD], []])
def test_a_table_runs_on_across_pages(repeated):
    first = [HEAD, "2 Mar|Rent|400.00||600.00", "|Carried over|||600.00"]
    second = ["|From page 1|||600.00", "5 Mar|Alder||55.10|655.10", "6 Mar|Birch||1.00|656.10"]
    data = pdf([*lines(*first), (280, 770, "Page 1 of 2")], lines(*repeated, *second))
    carried = [f"{row} (carried)" for row in (first[-1], second[0])]
    assert grids(data) == [[*first[:-1], *carried, *second[1:]]]


def test_a_page_without_headings_may_open_above_the_figures_of_its_first_row():
    first = [HEAD, "2 Mar|Rent|400.00||600.00"]
    data = pdf(lines(*first), lines("|Fee for", "3 Mar|the card|5.00||595.00"))
    assert grids(data) == [[*first, "3 Mar|Fee for the card|5.00||595.00"]]


def test_two_tables_on_a_page_stay_apart():
    rows, tax = [HEAD, "2 Mar|Rent|400.00||600.00"], ["||Rate|Net|Tax", "||20%|400.00|80.00"]
    assert grids(pdf(lines(*rows, "", *tax))) == [rows, [row[2:] for row in tax]]


def test_each_line_of_a_long_page_is_looked_at_a_few_times(monkeypatch):
    calls, subtract = [], order._subtract_row
    monkeypatch.setattr(order, "_subtract_row", lambda *a: calls.append(a) or subtract(*a))
    data = pdf(column(50, 20, *["Plank"] * 500), size=(300, 7000))
    assert read_any(data).text.count("Plank") == 500
    assert len(calls) < 10 * 500


def test_every_cell_of_a_long_table_has_a_box():
    rows = [f"2 Mar|Sale {n} paid||{n}.50|9.00" for n in range(200)]
    reading = read_any(pdf(*(lines(HEAD, *rows[n : n + 40]) for n in range(0, 200, 40))))
    (table,) = find_tables(reading)
    assert [row.cell(3).of(reading.text) for row in table.rows] == [f"{n}.50" for n in range(200)]
    assert all(reading.boxes(cell.start, cell.end) for row in table.rows for cell in row.cells)


@pytest.mark.skipif(not ocr.is_installed(), reason="needs the `ocr` extra")
def test_a_crooked_scan_keeps_its_columns():
    rows = [HEAD, "2 Mar|Yard rent|400.00||600.00", "5 Mar|Alder Ltd||55.10|655.10"]
    image = pypdfium2.PdfDocument(pdf(lines(*rows, step=20)))[0].render(scale=2).to_pil()
    scan = image.crop((60, 100, 1100, 400)).rotate(1, fillcolor="white", resample=3)
    assert grids(saved(scan, "PNG")) == [rows]
