import pytest
from reportlab.pdfbase.pdfmetrics import stringWidth

from app.reading import ocr
from app.reading.formats.dispatch import read_any
from tests.app.reading.samples import column, pdf, raw_pdf, stream

HELVETICA = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>"


def drawn(content, font=HELVETICA, *others):
    return read_any(raw_pdf(f"BT /F 12 Tf 20 150 Td {content} ET", font, *others))


def up(text):
    return f"/F 7 Tf 4 Ts ({text}) Tj /F 12 Tf 0 Ts"


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (f"(Total $18) Tj {up('40')}", "Total $18.40"),
        (f"(Total 1.218) Tj {up('40')} ( EUR) Tj", "Total 1.218,40 EUR"),
        (f"(Total 18.) Tj {up('40')}", "Total 18.40"),
        ("(Total $18) Tj /F 7 Tf (40) Tj", "Total $18.40"),
        (f"(Total 250) Tj {up('3')}", "Total 250 ³"),
        ("(Total 250) Tj 4 Ts (3) Tj", "Total 250 ³"),
        (f"(Total 9.50) Tj {up('12')}", "Total 9.50 ¹²"),
        (f"(Total 250) Tj {up('12')} 0 -80 Td {up('12')} (Net) Tj", "Total 250 ¹²\n¹² Net"),
        (f"{up('2')} (250 in all) Tj", "² 250 in all"),
        (f"(12 m) Tj {up('2')} ( on the 1) Tj {up('st')}", "12 m² on the 1st"),
    ],
)
def test_raised_digits_do_not_fuse_with_a_number(content, text):
    reading = drawn(content)
    assert reading.text == text
    assert any("cents" in note for note in reading.notes) == ("40" in text)


def letter_by_letter(x, y, text):
    return [(x + stringWidth(text[:n], "Helvetica", 10), y, char) for n, char in enumerate(text)]


@pytest.mark.parametrize("draw", [letter_by_letter, lambda *item: [item]])
@pytest.mark.parametrize("x", [120, 170])
def test_cells_that_overlap_stay_whole(draw, x):
    article = "Walnut board with waxed edges"
    items = [*draw(50, 100, article), *draw(x, 100, "Wyeford")]
    assert read_any(pdf(items)).text.split() == [*article.split(), "Wyeford"]


@pytest.mark.parametrize("shift", [(0, 0), (0.4, 0), (1, 1)])
def test_text_that_is_printed_twice_is_read_once(shift):
    others = column(50, 120, *(f"Bill {n}: 11.00" for n in range(8)))
    again = (50 + shift[0], 100 + shift[1], "Total 1100.00")
    text = read_any(pdf([(50, 100, "Total 1100.00"), *others, again])).text
    assert text.split("\n") == ["Total 1100.00", *(line for _, _, line in others)]


def with_letters(content, letters):
    """Draws with a font in which a, b, c and so on stand for `letters`."""
    pairs = (f"<{97 + n:02X}> <{text.encode('utf-16-be').hex()}>" for n, text in enumerate(letters))
    mapping = stream(f"{len(letters)} beginbfchar {' '.join(pairs)} endbfchar")
    return drawn(content, HELVETICA.replace(">>", "/ToUnicode 6 0 R >>"), mapping).text


@pytest.mark.parametrize(
    ("shown", "letters", "text"),
    [
        ("120.50 :edc ba", "סךהכל", "סך הכל: 120.50"),
        ("(edc) ba", "סךהכל", "סך (הכל)"),
        ("17%-c ba", "סךה", "סך ה-17%"),
        ("AB CD edc ba", "סךהכל", "סך הכל AB CD"),
        ("SOLD TO edc ba TODAY", "סךהכל", "SOLD TO סך הכל TODAY"),
        ("cba", "ﺳﻼﻡ", "سلام"),
        ("cba", ["س", "لا", "م"], "سلام"),
    ],
)
def test_right_to_left_text_is_stored_in_reading_order(shown, letters, text):
    assert with_letters(f"({shown}) Tj", letters) == text


def test_a_right_to_left_table_starts_on_the_right():
    content = "(cba) Tj 80 0 Td (ed) Tj 80 0 Td (abc) Tj -160 -15 Td (9.00) Tj 160 0 Td (ace) Tj"
    assert with_letters(content, "אבגדה") == "גבא\tדה\tאבג\nהגא\t\t9.00"


@pytest.mark.skipif(not ocr.is_installed(), reason="needs the `ocr` extra")
def test_ocr_names_a_ligature_that_the_font_does_not():
    font = HELVETICA.replace(">>", "/Encoding << /Differences [1 /fi] >> /ToUnicode 6 0 R >>")
    mapping = stream("1 beginbfchar <01> <FFFD> endbfchar")
    assert drawn(r"(Sold to Hay\001eld Mill) Tj", font, mapping).text == "Sold to Hayfield Mill"
