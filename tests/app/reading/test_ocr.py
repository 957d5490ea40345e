import struct
import zlib

import pytest
from PIL import Image

from app.reading.formats.dispatch import read_any
from app.reading.read import read
from tests.app.reading.samples import box_of, pdf, picture, refusal, saved

RECEIPT = picture(("Green tea", "12.00"), ("Lemon cake", "30.50"), ("Total", "42.50"))
TEXT = "Green tea\t12.00\nLemon cake\t30.50\nTotal\t42.50"
needs_ocr = pytest.mark.usefixtures("with_ocr")


def test_without_ocr_a_picture_is_refused_with_advice(without_ocr):
    error = refusal(saved(RECEIPT, "PNG"), read_any)
    assert error.code == "no_text_layer"
    assert "[ocr]" in error.detail


@needs_ocr
def test_only_the_scanned_page_is_recognised_and_its_stamp_is_read_once():
    scan = [(0, 0, RECEIPT), (20, 280, "Scanned copy")]
    reading = read(pdf([(20, 50, "Invoice")], scan, [(20, 50, "Terms")], size=(400, 300)))
    assert reading.text == f"Invoice\n\n{TEXT}\nScanned copy\n\nTerms"
    assert reading.unread_pages == ()
    assert "OCR was used on page 2," in reading.notes[0]
    assert "rapidocr/" in reading.reader
    assert box_of(reading, "42.50") == pytest.approx((0.7, 0.35, 0.84, 0.42), abs=0.03)


@needs_ocr
@pytest.mark.parametrize(
    ("degrees", "corner"), [(90, (0.35, 0.16)), (180, (0.16, 0.58)), (270, (0.58, 0.7))]
)
def test_a_turned_scan_is_read_upright_with_boxes_as_displayed(degrees, corner):
    reading = read_any(saved(RECEIPT.rotate(degrees, expand=True), "PNG"))
    assert reading.text == TEXT
    assert box_of(reading, "42.50")[:2] == pytest.approx(corner, abs=0.03)


@needs_ocr
def test_a_crooked_photo_keeps_its_rows_and_the_cameras_orientation():
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = RECEIPT.rotate(5, Image.Resampling.BICUBIC, fillcolor="white").rotate(90, expand=True)
    reading = read_any(saved(photo, "JPEG", exif=exif))
    assert (reading.text, reading.media_type) == (TEXT, "image/jpeg")
    assert box_of(reading, "42.50")[0] > 0.6


@needs_ocr
def test_each_frame_of_a_tiff_is_a_page():
    reading = read_any(saved(picture(), "TIFF", save_all=True, append_images=[RECEIPT.copy()]))
    assert (reading.page_at(reading.text.index("Total")), reading.unread_pages) == (2, ())


@needs_ocr
def test_a_picture_with_nothing_legible_is_refused():
    assert refusal(saved(Image.linear_gradient("L"), "PNG"), read_any).code == "unreadable"


@needs_ocr
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
def test_half_a_picture_is_corrupt(kind):
    data = saved(RECEIPT, kind)
    assert refusal(data[: len(data) // 2], read_any).code == "corrupt"


@needs_ocr
def test_too_many_pixels_are_refused_before_they_are_decoded():
    data = saved(RECEIPT, "PNG")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + data[24:29]
    huge = data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    assert "150,000,000 pixels" in refusal(huge, read_any).detail
