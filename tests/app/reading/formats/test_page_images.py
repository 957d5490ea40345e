import io
import sys

import pytest
from PIL import Image, ImageOps

from app.reading.formats.page_images import draw
from app.reading.read import draw_page, read
from tests.app.reading.samples import box_of, column, pdf, picture, refusal, saved


def ink(data):
    """The box around all that is dark, as fractions of the picture."""
    image = Image.open(io.BytesIO(data)).convert("L")
    box = ImageOps.invert(image).point(lambda level: level > 128).getbbox()
    return tuple(edge / size for edge, size in zip(box, image.size * 2, strict=True))


@pytest.mark.parametrize("degrees", [0, 90])
def test_a_page_is_drawn_with_its_words_where_their_boxes_say(degrees):
    data = pdf([(50, 50, "Cover")], [lambda c: c.setPageRotation(degrees), (200, 500, "Total")])
    drawn, media_type = draw_page(data, 2)
    assert media_type == "image/png"
    assert ink(drawn) == pytest.approx(box_of(read(data), "Total"), abs=0.01)


def test_a_pdf_is_drawn_without_an_imaging_library(monkeypatch):
    data = pdf([(50, 50, "Total")])
    for name in [name for name in sys.modules if name.partition(".")[0] == "PIL"]:
        monkeypatch.setitem(sys.modules, name, None)
    assert draw(data, 1).startswith(b"\x89PNG")


def test_a_scan_is_drawn_as_the_camera_held_it():
    scan, exif = picture(("Total", "42.50")), Image.Exif()
    exif[0x0112] = 6
    drawn, media_type = draw_page(saved(scan, "JPEG", exif=exif), 1)
    assert (media_type, Image.open(io.BytesIO(drawn)).size) == ("image/jpeg", scan.size[::-1])


@pytest.mark.parametrize(
    ("data", "number", "code"),
    [
        (pdf([(50, 50, "Total")]), 0, "out_of_range"),
        (pdf([(50, 50, "Total")], encrypt="sesame"), 1, "encrypted"),
        (b"<svg xmlns='http://www.w3.org/2000/svg'/>", 1, "no_picture"),
    ],
    ids=["page", "locked", "svg"],
)
def test_what_cannot_be_drawn_says_why(data, number, code):
    assert refusal(data, draw_page, number=number).code == code


def test_a_box_selects_the_words_that_it_touches():
    reading = read(pdf([(50, 50, "Cover")], column(50, 100, "14 Quince Lane", "Thornbury", "Tel")))
    left, top, _, _ = box_of(reading, "14")
    _, _, right, bottom = box_of(reading, "Thornbury")
    assert reading.text_in_box(2, (left, top, right, bottom)) == "14 Quince Thornbury"
    assert (
        reading.text_in_box(1, (left, top, right, bottom))
        == reading.text_in_box(3, (0, 0, 1, 1))
        == ""
    )
