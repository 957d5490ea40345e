"""Draws a page as an image. Nothing is cached, so that erasure leaves no copy."""

import io
import struct
import zlib
from contextlib import closing

from app.reading.formats.detect import Format, detect_format
from app.reading.ocr import scale_to_fit
from onrecord.errors import Code, RefusalError

NUM_PIXELS = 2_500_000
"""A4 at 160 dpi: sharp at half the width of a high-density screen."""
_JPEG_QUALITY = 85


def draw(data: bytes, number: int) -> bytes:
    """PNG for a PDF and JPEG for a scan, oriented as `Reading.boxes` assumes."""
    match detect_format(data):
        case Format.PDF:
            return _draw_pdf(data, number)
        case Format.IMAGE:
            return _draw_scan(data, number)
    raise RefusalError(Code.NO_PICTURE, "only PDFs and scans have page images. Read its text.")


def _draw_pdf(data: bytes, number: int) -> bytes:
    from app.reading.formats.pdf.reader import open_pdf

    with closing(open_pdf(data, None)) as document:
        _require_page(number, len(document))
        page = document[number - 1]
        scale = scale_to_fit(page.get_width(), page.get_height(), NUM_PIXELS)
        pixels = page.render(scale=scale, rev_byteorder=True).to_numpy()[:, :, :3]
        return _png([row.tobytes() for row in pixels])


def _draw_scan(data: bytes, number: int) -> bytes:
    import PIL.Image

    from app.reading.formats.image import open_image, page_pixels

    image, num_pages = open_image(data)
    _require_page(number, num_pages)
    file = io.BytesIO()
    PIL.Image.fromarray(page_pixels(image, number - 1)).save(file, "JPEG", quality=_JPEG_QUALITY)
    return file.getvalue()


def _require_page(number: int, num_pages: int) -> None:
    if not 1 <= number <= num_pages:
        raise RefusalError(Code.OUT_OF_RANGE, f"it has no page {number}, only 1 to {num_pages}.")


def _png(rows: list[bytes]) -> bytes:
    """Encodes rows of 8-bit RGB as PNG. The default install has no imaging library."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return len(body).to_bytes(4) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    header = struct.pack(">IIBBBBB", len(rows[0]) // 3, len(rows), 8, 2, 0, 0, 0)
    packed = zlib.compress(b"".join(b"\0" + row for row in rows), 3)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", packed) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks
