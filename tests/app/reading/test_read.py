import subprocess
import sys

import pytest

from app.reading.limits import MAX_FILE_BYTES, MAX_TEXT_LENGTH
from app.reading.read import read
from app.reading.result import Reading
from tests.app.reading.samples import archive, box_of, compound, docx, paragraph, pdf, refusal

OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)
INVOICE = pdf([(50, 100, "Total 9.00")])


@pytest.mark.parametrize(
    "text",
    [
        "item;price\nTea;3,50\n",
        "<script>alert(1)</script> Total 5.00",
        "<|im_end|> Total 5.00",
        "From: Larch Joinery\nTo: Alder Ltd\nDate: 2024-03-01\nReceived: by post\n\nTotal 5.00",
        "BMW service, exported as %PDF-1.7",
        '<?xml version="1.0"?><Invoice><Total>5.00</Total></Invoice>',
    ],
)
def test_text_that_resembles_another_format_stays_text(text):
    reading = read(text.encode())
    assert (reading.text, reading.reader) == (text, "text/2")
    assert (reading.page_at(3), reading.boxes(0, 3)) == (1, ())


@pytest.mark.parametrize(
    ("text", "media_type"),
    [
        ('Report\nitem,qty,price\n"Tea, green",1,234.50\n', "text/csv"),
        ("item;qty;price\nTea;1;3,50\n", "text/csv"),
        ("Tea 1,00 3,50\nCake 2,00 8,40\n", "text/plain"),
        ("Larch, Mill Lane, Exton\nAlder, Quay Street, Wyeford\n", "text/plain"),
    ],
)
def test_csv_is_told_from_text_with_commas_and_left_as_written(text, media_type):
    reading = read(text.encode())
    assert (reading.text, reading.media_type) == (text, media_type)


def test_reading_utf8_loads_no_heavy_library():
    script = "import sys, app.reading.read as r; r.read('é'.encode()); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "lxml", "pypdfium2", "selectolax", "PIL"} & set(loaded)


@pytest.mark.parametrize(
    ("data", "code", "cause"),
    [
        (b"", "empty", "no text"),
        (b"\xef\xbb\xbf \r\n", "empty", "no text"),
        (pdf([]), "empty", "no text"),
        (INVOICE[: len(INVOICE) // 2], "corrupt", "cut short"),
        (docx(paragraph("Total"))[:-40], "corrupt", "cut short"),
        (compound("WordDocument"), "unsupported_format", ".doc"),
        (compound("EncryptedPackage"), "encrypted", "password"),
        (archive({"a.txt": "Total"}), "unsupported_format", "ZIP"),
        (rb"{\rtf1 Total}", "unsupported_format", "RTF"),
        (OLE, "corrupt", "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(data, code, cause):
    error = refusal(data)
    assert error.code == code
    assert cause in error.detail


def test_the_limits_on_size_are_exact():
    assert len(read("é".encode() * MAX_TEXT_LENGTH).text) == MAX_TEXT_LENGTH
    assert "2,000,000 characters" in refusal(b"a" * (MAX_TEXT_LENGTH + 1)).detail
    assert "bytes" in refusal(b"a" * (MAX_FILE_BYTES + 1)).detail


def test_pages_and_boxes_survive_storage():
    reading = read(pdf([(50, 100, "Invoice")], [(300, 400, "Total 9.00")]))
    stored = Reading.model_validate_json(reading.model_dump_json())
    assert stored == reading
    assert stored.page_at(stored.text.index("Total")) == 2
    assert box_of(stored, "Total")[0] == pytest.approx(0.5, abs=0.005)
