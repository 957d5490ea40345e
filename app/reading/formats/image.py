"""Reads scans and photos with OCR."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from app.reading import ocr
from app.reading.layout.compose import layout_page
from app.reading.layout.page import DocumentPage
from app.reading.limits import MAX_OCR_PAGES, MAX_PIXELS, require_within
from app.reading.pages import join_pages
from app.reading.result import Reading
from onrecord.errors import Code, RefusalError

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF")


def read_image(data: bytes) -> Reading:
    if not ocr.is_installed():
        raise RefusalError(
            Code.NO_TEXT_LAYER, f"it is a picture, which only OCR reads. {ocr.INSTALL_HINT}"
        )
    image, num_pages = open_image(data)
    pages = [_page(page_pixels(image, index)) for index in range(num_pages)]
    media_type = f"image/{image.format}".lower().replace("mpo", "jpeg")
    notes = ocr.notes(pages, range(1, num_pages + 1))
    return ocr.require_text(join_pages(pages, media_type, f"image/2 {ocr.version()}", notes))


def open_image(data: bytes) -> tuple[Image, int]:
    """Returns the image and its number of pages."""
    import PIL.Image

    PIL.Image.MAX_IMAGE_PIXELS = None  # The stated limit is checked for every page, below.
    formats = (*_FORMATS, *_heif_format(data))
    try:
        image = PIL.Image.open(io.BytesIO(data), formats=formats)
        # In other formats, extra frames are animation, previews and depth maps.
        num_pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    except (OSError, SyntaxError, TypeError, ValueError):
        raise _damaged() from None
    require_within(num_pages, MAX_OCR_PAGES, "scanned pages")
    return image, num_pages


def _heif_format(data: bytes) -> tuple[str, ...]:
    """Pillow reads HEIC through a plugin, which is loaded only for a file that may need it."""
    if data[4:8] != b"ftyp" or data[8:11] == b"avi":
        return ()
    import pi_heif

    pi_heif.register_heif_opener()
    return ("HEIF",)


def _page(pixels: ocr.Pixels) -> DocumentPage:
    if ocr.is_blank(pixels):
        return DocumentPage()
    found = ocr.recognise(pixels, pixels.shape[1])
    return layout_page([found.runs], is_unread=found.is_incomplete or not found.runs)


def page_pixels(image: Image, index: int) -> ocr.Pixels:
    """A page's pixels: rotated by its EXIF orientation, on white, and scaled down for OCR."""
    import numpy as np
    import PIL.Image
    import PIL.ImageOps

    try:
        if image.format == "TIFF":  # Any other file opens at its main picture.
            image.seek(index)
        require_within(image.width * image.height, MAX_PIXELS, "pixels")
        page = PIL.ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, EOFError, ValueError, RuntimeError):
        raise _damaged() from None
    if page.mode.startswith("I;16"):
        page = PIL.Image.fromarray((np.asarray(page) >> 8).astype(np.uint8))
    page = page.convert("RGBA" if page.has_transparency_data else "RGB")
    scale = ocr.scale_to_fit(page.width, page.height, ocr.PAGE_PIXELS)
    page.thumbnail((max(1, page.width * scale), max(1, page.height * scale)))
    paper = PIL.Image.new("RGB", page.size, "white")
    paper.paste(page, mask=page if page.mode == "RGBA" else None)
    return np.asarray(paper)


def _damaged() -> RefusalError:
    return RefusalError(
        Code.CORRUPT, "the picture is damaged or cut short. Fetch or scan it again."
    )
