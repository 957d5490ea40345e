"""A PDF page's coordinates, and the objects that are drawn on it."""

import ctypes
import math
from collections.abc import Iterator
from itertools import islice

import pypdfium2
import pypdfium2.raw as pdfium

from app.reading.layout.boxes import Box, union
from app.reading.layout.rules import Rules

_MAX_SEGMENTS = 50_000
"""Path segments on a page that are searched for rules. A map or a drawing has many more."""
_MIN_RULE_LENGTH = 6
"""Points. Shorter strokes are the ends of a thick rule, or parts of a logo."""


class Viewport:
    """Turns PDF coordinates into those of the page as a viewer shows it."""

    def __init__(self, page: pypdfium2.PdfPage) -> None:
        self.width, self.height = page.get_size()
        self.rotation: int = page.get_rotation()
        self._left, self._bottom, self._right, self._top = page.get_bbox()

    def points(self, left: float, bottom: float, right: float, top: float) -> Box:
        box = (left - self._left, self._top - top, right - self._left, self._top - bottom)
        x0, y0, x1, y1 = box
        match self.rotation:
            case 90:
                return self.width - y1, x0, self.width - y0, x1
            case 180:
                return self.width - x1, self.height - y1, self.width - x0, self.height - y0
            case 270:
                return y0, self.height - x1, y1, self.height - x0
        return box

    def fractions(self, box: Box) -> Box:
        return box[0] / self.width, box[1] / self.height, box[2] / self.width, box[3] / self.height


def upright(box: Box, angle: int) -> Box:
    if angle == 0:
        return box
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    corners = [(x * cos + y * sin, y * cos - x * sin) for x in box[::2] for y in box[1::2]]
    return union((x, y, x, y) for x, y in corners)


def page_objects(
    page: pypdfium2.PdfPage,
    form: pypdfium2.PdfObject | None = None,
    matrix: pypdfium2.PdfMatrix | None = None,
) -> Iterator[tuple[pypdfium2.PdfObject, pypdfium2.PdfMatrix]]:
    """Each object in drawing order, with the matrix that maps its bounds to page coordinates."""
    matrix = matrix or pypdfium2.PdfMatrix()
    for item in page.get_objects(max_depth=1, form=form):
        if item.type == pdfium.FPDF_PAGEOBJ_FORM:
            yield from page_objects(page, item, item.get_matrix().multiply(matrix))
        else:
            yield item, matrix


def page_rules(page: pypdfium2.PdfPage, angle: int) -> Rules:
    """The level and upright strokes and edges, for text that runs at `angle`."""
    viewport, lines = Viewport(page), []
    for stroke in islice(_strokes(page), _MAX_SEGMENTS):
        if stroke:
            left, top, right, bottom = upright(viewport.points(*stroke), angle)
            thickness, length = sorted((right - left, bottom - top))
            if thickness < 1 and length >= _MIN_RULE_LENGTH:
                lines.append((left, top, right, bottom))
    return Rules(lines)


def _strokes(page: pypdfium2.PdfPage) -> Iterator[Box | None]:
    """The bounds of each straight segment, and None for any other."""
    x, y = ctypes.c_float(), ctypes.c_float()
    for item, outer in page_objects(page):
        if item.type != pdfium.FPDF_PAGEOBJ_PATH or not _is_visible(item):
            continue
        matrix, x0, y0 = item.get_matrix().multiply(outer), 0.0, 0.0
        for index in range(pdfium.FPDFPath_CountSegments(item)):
            segment = pdfium.FPDFPath_GetPathSegment(item, index)
            pdfium.FPDFPathSegment_GetPoint(segment, x, y)
            x1, y1 = matrix.on_point(x.value, y.value)
            is_line = pdfium.FPDFPathSegment_GetType(segment) == pdfium.FPDF_SEGMENT_LINETO
            yield (min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)) if is_line else None
            x0, y0 = x1, y1


def _is_visible(path: pypdfium2.PdfObject) -> bool:
    """Word processors put a white box behind each line of text."""
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    pdfium.FPDFPath_GetDrawMode(path, fill, stroke)
    *colour, alpha = (ctypes.c_uint() for _ in range(4))
    pdfium.FPDFPageObj_GetFillColor(path, *colour, alpha)
    is_inked = alpha.value > 0 and any(channel.value < 255 for channel in colour)
    return bool(stroke.value or (fill.value and is_inked))
