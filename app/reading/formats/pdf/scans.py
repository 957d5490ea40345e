"""Decides whether a PDF page needs OCR."""

from enum import Enum, auto

import pypdfium2
import pypdfium2.raw as pdfium

from app.reading.formats.pdf.geometry import Viewport, page_objects
from app.reading.formats.pdf.text import PageText
from app.reading.layout.boxes import Box
from app.reading.layout.runs import Word
from app.reading.limits import MAX_PIXELS, require_within

_STAMP_LENGTH = 200
"""Characters. Scanners, courts and signing services stamp up to this much text on a scan."""
_LOGO_SHARE = 0.04
"""A fraction of the page's area. Smaller pictures are logos and signatures."""
_SCAN_SHARE = 0.3
"""A fraction of the page's area. A picture this large is a scan, whatever text is beside it."""
_OUTLINE_SEGMENTS = 2000
"""Path segments: about a hundred letters that were turned into outlines."""


class OcrNeed(Enum):
    NONE = auto()
    PICTURE = auto()
    """The page has a text layer, and also a picture that may hold more."""
    SCAN = auto()
    """Without OCR the page is unread."""


def ocr_need(page: pypdfium2.PdfPage, text: PageText) -> OcrNeed:
    viewport, words = Viewport(page), text.words
    is_sparse = _length(words) < _STAMP_LENGTH
    pictures, num_segments, has_hidden_text = [], 0, False
    for item, matrix in page_objects(page):
        if item.type == pdfium.FPDF_PAGEOBJ_IMAGE:
            width, height = item.get_px_size()
            require_within(width * height, MAX_PIXELS, "pixels in one picture")
            pictures.append(
                viewport.fractions(viewport.points(*matrix.on_rect(*item.get_bounds())))
            )
        elif is_sparse and item.type == pdfium.FPDF_PAGEOBJ_PATH:
            num_segments += pdfium.FPDFPath_CountSegments(item)
        elif is_sparse and item.type == pdfium.FPDF_PAGEOBJ_TEXT:
            mode = pdfium.FPDFTextObj_GetTextRenderMode(item)
            has_hidden_text |= mode == pdfium.FPDF_TEXTRENDERMODE_INVISIBLE
    if text.num_unmapped or (not words and (pictures or num_segments)):
        return OcrNeed.SCAN
    if has_hidden_text:  # The scanner has done the OCR.
        return OcrNeed.NONE
    # Scanners cut a page into strips, so the text over all pictures is counted together.
    large = [box for box in pictures if _area(box) > _LOGO_SHARE / 20]
    overlaid = [word for word in words if any(_is_inside(word.box, box) for box in large)]
    share = sum(map(_area, pictures)) if _length(overlaid) < _STAMP_LENGTH else 0
    if share >= (_LOGO_SHARE if is_sparse else _SCAN_SHARE) or num_segments > _OUTLINE_SEGMENTS:
        return OcrNeed.SCAN
    return OcrNeed.PICTURE if share >= _LOGO_SHARE else OcrNeed.NONE


def _length(words: list[Word]) -> int:
    return sum(len(word.text) for word in words)


def _area(box: Box) -> float:
    left, top, right, bottom = (min(max(edge, 0), 1) for edge in box)
    return (right - left) * (bottom - top)


def _is_inside(inner: Box, outer: Box) -> bool:
    return outer[0] <= inner[0] <= outer[2] and outer[1] <= inner[1] <= outer[3]
