from pathlib import Path

import numpy as np

from app.reading.formats.detect import Format, detect_format
from app.reading.formats.image import open_image, page_pixels
from tests.app.reading.samples import picture, refusal

# `picture(...)` as below, stored on its side as a phone does. The library in use cannot write HEIC.
PHOTO = (Path(__file__).parent / "turned.heic").read_bytes()


def test_a_heic_photo_is_decoded_upright():
    assert detect_format(PHOTO) is Format.IMAGE
    image, num_pages = open_image(PHOTO)
    drawn = np.asarray(picture(("Larch Bakery",), ("Total", "42.50")), dtype=int)
    assert num_pages == 1
    assert np.abs(page_pixels(image, 0) - drawn).mean() < 1


def test_a_heic_photo_that_is_cut_short_is_refused():
    for length in (40, len(PHOTO) - 100):
        assert (
            refusal(PHOTO[:length], lambda data: page_pixels(open_image(data)[0], 0)).code
            == "corrupt"
        )
