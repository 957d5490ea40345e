import io

import pypdfium2
import pytest
from reportlab.lib.pdfencrypt import StandardEncryption

from app.reading.formats.dispatch import read_any
from app.reading.limits import MAX_PAGES
from app.reading.read import read
from tests.app.reading.samples import box_of, column, pdf, picture, raw_pdf, refusal, stream

pytestmark = pytest.mark.usefixtures("without_ocr")

LEFT = [f"the left column goes on with line {name}" for name in "abcde"]
RIGHT = [f"the right column then follows with line {name}" for name in "abcde"]
SCAN = picture(("Total", "42.50"))


def lines(*items):
    return read_any(pdf(items)).text.split("\n")


@pytest.mark.parametrize("colon", [":", ""])
def test_labels_stay_beside_values_that_were_drawn_first(colon):
    labels = [f"{label}{colon}" for label in ("Number", "Date", "Customer")]
    values = ["INV-AB7", "4 March 2024", "Alder Ltd"]
    assert lines(*column(400, 100, *values), *column(300, 100, *labels)) == [
        f"{label}\t{value}" for label, value in zip(labels, values, strict=True)
    ]


def test_a_table_drawn_column_by_column_is_read_by_rows():
    assert lines(
        *column(50, 100, "Code", "A1", "B2"),
        *column(120, 100, "Item", "Oak plank", "Brass hinge"),
        *column(300, 100, "Qty", "1", "12"),
        *column(340, 100, "Price", "399,00", "120,00"),
    ) == ["Code\tItem\tQty\tPrice", "A1\tOak plank\t1\t399,00", "B2\tBrass hinge\t12\t120,00"]


@pytest.mark.parametrize("is_drawn_by_rows", [False, True])
def test_columns_of_prose_are_read_one_after_the_other(is_drawn_by_rows):
    items = [*column(50, 100, *LEFT), *column(300, 100, *RIGHT)]
    if is_drawn_by_rows:
        items.sort(key=lambda item: item[1])
    title = "A title that is long enough to cross the gutter between the columns"
    assert lines((100, 80, title), *items) == [title, *LEFT, *RIGHT]


def test_addresses_side_by_side_stay_whole_above_a_table():
    seller = ["Larch Joinery", "4 Mill Lane", "Exton"]
    buyer = ["Alder Ltd", "19 Quay Street", "Wyeford"]
    table = [*column(50, 200, *["Plank"] * 5), *column(300, 200, *["9.00"] * 5)]
    text = lines(*column(50, 100, *seller), *column(300, 100, *buyer), *table)
    assert text == [*seller, *buyer, *["Plank\t9.00"] * 5]


def test_a_watermark_does_not_break_into_lines():
    def watermark(canvas):
        canvas.rotate(45)
        canvas.setFont("Helvetica", 40)
        canvas.drawString(500, 380, "DRAFT")

    assert lines(*column(50, 100, *LEFT), watermark) == [*LEFT, "DRAFT"]


def test_a_hyphen_at_a_line_end_is_kept():
    assert lines(*column(50, 100, "this non-", "disclosure deed")) == [
        "this non-",
        "disclosure deed",
    ]


def test_hebrew_drawn_from_the_left_is_read_from_the_right():
    letters = "5 beginbfchar <61> <05E1> <62> <05DA> <63> <05D4> <64> <05DB> <65> <05DC> endbfchar"
    font = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /ToUnicode 6 0 R >>"
    data = raw_pdf("BT /F 12 Tf 50 100 Td (120 edc ba) Tj ET", font, stream(letters))
    assert read_any(data).text == "סך הכל 120"


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_boxes_cover_the_ink_of_the_page_as_displayed(rotation):
    document = pypdfium2.PdfDocument(pdf([(100, 200, "Total 9.00")]))
    document[0].set_rotation(rotation)
    document[0].set_cropbox(40, 300, 500, 700)
    document.save(file := io.BytesIO())
    image = pypdfium2.PdfDocument(file.getvalue())[0].render().to_pil().convert("L")
    ink = image.point(lambda shade: 255 - shade).getbbox()
    expected = [edge / side for edge, side in zip(ink, image.size * 2, strict=True)]
    assert box_of(read_any(file.getvalue()), "Total 9.00") == pytest.approx(expected, abs=0.012)


def test_a_span_has_a_box_for_each_line_on_its_first_page():
    reading = read_any(pdf(column(50, 100, "At 4 Mill Lane", "Exton"), [(50, 100, "Wessex")]))
    first, second = reading.boxes(reading.text.index("4 Mill"), len(reading.text))
    assert first[0] > second[0]
    assert first[1] < second[1]


def test_form_values_stand_beside_their_labels():
    def fields(canvas):
        canvas.acroForm.textfield(
            name="buyer", x=150, y=696, width=99, height=14, value="Alder Ltd"
        )
        canvas.acroForm.checkbox(name="paid", x=150, y=656, size=14, checked=True)
        terms = [("Net 30", "a"), ("Net 60", "b")]
        canvas.acroForm.choice(
            name="terms", x=150, y=616, width=99, height=14, options=terms, value="b"
        )

    text = lines((50, 100, "Buyer"), (50, 140, "Paid"), (50, 180, "Terms"), fields)
    assert text == ["Buyer\tAlder Ltd", "Paid\t[x]", "Terms\tNet 60"]


def test_a_password_opens_a_locked_pdf():
    locked = pdf([(50, 100, "Total 9.00")], encrypt="sesame")
    assert refusal(locked, read_any).code == "encrypted"
    assert "does not open" in refusal(locked, read_any, password="wrong").detail
    assert read(locked, password="sesame").text == "Total 9.00"


@pytest.mark.parametrize("password", [None, "for another file"])
def test_a_pdf_that_only_forbids_copying_needs_no_password(password):
    data = pdf([(50, 100, "Total 9.00")], encrypt=StandardEncryption("", "owner", canCopy=0))
    assert read_any(data, password).text == "Total 9.00"


def test_a_cut_revision_is_not_read_as_the_one_before():
    data = pdf([(50, 100, "Total 9.00")]) + b"9 0 obj\n<< /Length 99 >>\nstream\nBT (Total 1"
    assert refusal(data, read_any).code == "corrupt"


def test_too_many_pages_are_refused():
    assert "2,000 pages" in refusal(pdf(*[[]] * (MAX_PAGES + 1)), read_any).detail


@pytest.mark.parametrize("stamp", [[], [(50, 780, "Scanned on 4 March, page 2 of 3")]])
def test_a_scan_between_pages_of_text_is_reported_unread(stamp):
    reading = read_any(pdf([(50, 100, "Invoice")], [(50, 50, SCAN), *stamp], [(50, 100, "Terms")]))
    assert reading.unread_pages == (2,)
    assert reading.page_at(reading.text.index("Terms")) == 3
    assert "[ocr]" in reading.notes[0]


def test_blank_pages_logos_and_letterheads_are_not_unread():
    logo, paper = picture(("L",), size=(60, 60)), picture(("Larch",), size=(600, 800))
    letter = [(0, 0, paper), *column(50, 200, *LEFT, *RIGHT)]
    data = pdf([(50, 50, logo), (50, 200, "Total 9.00")], [], [(0, 0, picture())], letter)
    assert read_any(data).unread_pages == ()


def test_a_scan_that_brings_its_own_text_needs_no_ocr():
    def hidden(canvas):
        canvas.drawString(70, 700, "Total 42.50", mode=3)

    reading = read_any(pdf([(50, 50, SCAN), hidden]))
    assert (reading.text, reading.unread_pages) == ("Total 42.50", ())


def test_a_pdf_of_scans_alone_is_refused_with_advice():
    error = refusal(pdf([(50, 50, SCAN)]), read_any)
    assert error.code == "no_text_layer"
    assert "[ocr]" in error.detail


def test_a_font_without_a_unicode_map_is_unread_and_not_gibberish():
    font = (
        "<< /Type /Font /Subtype /Type3 /FontBBox [0 0 1 1] /FontMatrix [1 0 0 1 0 0] "
        "/FirstChar 65 /LastChar 66 /Widths [1 1] /CharProcs << /g1 6 0 R /g2 6 0 R >> "
        "/Encoding << /Differences [65 /g1 /g2] >> >>"
    )
    data = raw_pdf("BT /F 12 Tf 50 100 Td (ABBA) Tj ET", font, stream("1 0 d0 0 0 .8 .8 re f"))
    assert "page 1 is unread" in refusal(data, read_any).detail
