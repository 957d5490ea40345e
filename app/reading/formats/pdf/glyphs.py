"""Groups the glyphs of a PDF page into tokens, and undoes overlapping and overprinting."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from app.reading.formats.pdf.geometry import Viewport, page_objects, upright
from app.reading.layout.boxes import Box, union
from app.reading.layout.runs import CELL_GAP, RIGHT_TO_LEFT

UNKNOWN = "\ufffd"

_LINE_END_HYPHENS = (0x02, 0xFFFE)
_ANGLE_STEP = 15
"""Degrees. The text layer of a crooked scan still counts as level."""
_SPACE = 0.14
"""Line heights. A gap this wide is a space, where the file's own spaces cannot be used."""
_SMALLER = 0.85
"""Superscripts are set at 0.6 to 0.8 of the size of their text."""
_RAISED = 0.15
"""Line heights above the baseline."""


class Source(NamedTuple):
    """The text object that draws a glyph. A change of font, size or rise starts a new one."""

    address: int
    angle: int
    baseline: float
    is_hidden: bool


class Glyph(NamedTuple):
    char: str
    box: Box
    edges: Box
    """Its box with the text upright."""
    source: Source

    @property
    def height(self) -> float:
        return self.edges[3] - self.edges[1]


@dataclass
class Token:
    """Glyphs of one size, drawn together with no space between them."""

    glyphs: list[Glyph]
    is_joined: bool
    is_right_to_left: bool = False

    @property
    def text(self) -> str:
        return "".join(glyph.char for glyph in self.glyphs)

    @property
    def edges(self) -> Box:
        return union(glyph.edges for glyph in self.glyphs)


_Line = list[Glyph | None]
"""None is a space."""


def page_tokens(page: pypdfium2.PdfPage, viewport: Viewport) -> list[Token]:
    drawing_order = cache(partial(_drawing_order, page))
    tokens: list[Token] = []
    for line in _lines(page.get_textpage(), viewport):
        found = list(_tokens(_untangled(line, drawing_order()) if _is_tangled(line) else line))
        tokens += _rejoined(found) if any(token.is_right_to_left for token in found) else found
    return list(_without_overprints(tokens))


def is_smaller(glyph: Glyph, other: Glyph) -> bool:
    # In the hidden text of a scan, sizes and baselines are only estimates.
    return glyph.height < _SMALLER * other.height and not glyph.source.is_hidden


def is_raised(glyph: Glyph, other: Glyph) -> bool:
    """Whether a glyph is a superscript to the one beside it."""
    rise = (other.source.baseline - glyph.source.baseline) / (other.height or 1)
    is_full_size = glyph.height < 1.05 * other.height and not glyph.source.is_hidden
    return rise < 0.8 and (
        (rise > _RAISED and is_smaller(glyph, other)) or (rise > 1.5 * _RAISED and is_full_size)
    )


def _lines(text_page: pypdfium2.PdfTextPage, viewport: Viewport) -> Iterator[_Line]:
    handle, rect = text_page.raw, pdfium.FS_RECTF()
    line: _Line = []
    sources: dict[int, Source] = {}
    for index in range(text_page.count_chars()):
        char = _character(handle, index)
        if char == "\n":
            yield line
            line = []
        if char.isspace():
            line.append(None)
            continue
        pdfium.FPDFText_GetLooseCharBox(handle, index, rect)
        box = viewport.points(rect.left, rect.bottom, rect.right, rect.top)
        if box[2] < 0 or box[3] < 0 or box[0] > viewport.width or box[1] > viewport.height:
            continue
        item = pdfium.FPDFText_GetTextObject(handle, index)
        if (address := _address(item)) not in sources:
            sources[address] = _source(handle, index, item, viewport)
        glyph = Glyph(char, box, upright(box, sources[address].angle), sources[address])
        last = line[-1] if line else None
        # The letters of a ligature share one box, and are no copies.
        if not (
            last and last.char == char and last.box != box and _is_copy(last.edges, glyph.edges)
        ):
            line.append(glyph)
    yield line


def _address(item: "ctypes._Pointer[ctypes.Structure]") -> int:
    return ctypes.addressof(item.contents) if item else 0


def _source(
    handle: object, index: int, item: "ctypes._Pointer[ctypes.Structure]", viewport: Viewport
) -> Source:
    angle, x, y = _direction(handle, index, viewport), ctypes.c_double(), ctypes.c_double()
    pdfium.FPDFText_GetCharOrigin(handle, index, x, y)
    baseline = upright(viewport.points(x.value, y.value, x.value, y.value), angle)[1]
    mode = pdfium.FPDFTextObj_GetTextRenderMode(item)
    return Source(_address(item), angle, baseline, mode == pdfium.FPDF_TEXTRENDERMODE_INVISIBLE)


def _character(handle: object, index: int) -> str:
    code = pdfium.FPDFText_GetUnicode(handle, index)
    if pdfium.FPDFText_HasUnicodeMapError(handle, index) == 1:
        return UNKNOWN
    if code in _LINE_END_HYPHENS:
        return "-"
    return chr(code) if 32 <= code <= 0x10FFFF or 9 <= code <= 13 else UNKNOWN


def _direction(handle: object, index: int, viewport: Viewport) -> int:
    # PDFium's own angle is that of the glyph's stem, which leans in slanted text.
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFText_GetMatrix(handle, index, matrix)
    sign = -1 if pdfium.FPDFText_GetFontSize(handle, index) < 0 else 1
    degrees = viewport.rotation - math.degrees(math.atan2(sign * matrix.b, sign * matrix.a))
    return round(degrees / _ANGLE_STEP) * _ANGLE_STEP % 360


def _is_tangled(line: _Line) -> bool:
    """PDFium sorts a line's objects by position, which shuffles cells that overlap."""
    return sum(_collide(a, b, 0) for a, b in pairwise(filter(None, line))) >= 2


def _drawing_order(page: pypdfium2.PdfPage) -> dict[int, int]:
    return {_address(item.raw): index for index, (item, _) in enumerate(page_objects(page))}


def _untangled(line: _Line, order: dict[int, int]) -> Iterator[Glyph | None]:
    glyphs = sorted(filter(None, line), key=lambda glyph: order.get(glyph.source.address, 0))
    yield glyphs[0]
    for before, glyph in pairwise(glyphs):
        if glyph.edges[0] - before.edges[2] > _SPACE * glyph.height:
            yield None
        yield glyph


def _collide(a: Glyph, b: Glyph, min_overlap: float) -> bool:
    """Whether two letters are drawn over each other, further than kerning would put them."""
    if a.source is b.source or not (a.char + b.char).isalnum():
        return False
    overlap = min(a.edges[2], b.edges[2]) - max(a.edges[0], b.edges[0])
    width = min(a.edges[2] - a.edges[0], b.edges[2] - b.edges[0])
    is_level = abs(a.source.baseline - b.source.baseline) < a.height / 4
    return is_level and overlap > max(width / 2, min_overlap * a.height)


def _tokens(line: Iterable[Glyph | None]) -> Iterator[Token]:
    token: Token | None = None
    for glyph in line:
        is_right_to_left = glyph is not None and RIGHT_TO_LEFT.match(glyph.char) is not None
        is_joined = False
        if token and glyph:
            last = token.glyphs[-1]
            if is_right_to_left or token.is_right_to_left:
                # PDFium turns only the letters around, and leaves punctuation where it was.
                is_joined = any(_are_adjacent(g.box, glyph.box) for g in token.glyphs[::-1][:40])
            else:
                is_joined = _are_adjacent(last.box, glyph.box) and not _starts_over(last, glyph)
            is_ideograph = "\u2e80" <= max(glyph.char, last.char) <= "\u9fff"
            if is_joined and not is_ideograph and not _changes_level(last, glyph):
                token.glyphs.append(glyph)
                token.is_right_to_left |= is_right_to_left
                continue
        if token:
            yield token
        token = Token([glyph], is_joined, is_right_to_left) if glyph else None
    if token:
        yield token


def _rejoined(line: list[Token]) -> list[Token]:
    """Gives right-to-left words back the digits and punctuation that PDFium has moved away."""
    tokens: list[Token] = []
    for token in sorted(line, key=lambda token: token.edges[0]):
        last = tokens[-1] if tokens else None
        is_mixed = last is not None and last.is_right_to_left != token.is_right_to_left
        if last and is_mixed and _touch(last.edges, token.edges):
            tokens[-1] = Token(last.glyphs + token.glyphs, False, True)
        else:
            tokens.append(token)
    return tokens


def _touch(left: Box, right: Box) -> bool:
    slack = 0.05 * (left[3] - left[1])
    return abs(right[0] - left[2]) < slack and abs(right[3] - left[3]) < 4 * slack


def _starts_over(last: Glyph, glyph: Glyph) -> bool:
    if last.source is glyph.source:
        return False
    is_behind = glyph.edges[2] <= last.edges[0] and glyph.edges[1] < last.edges[3] - last.height / 2
    return _collide(last, glyph, 0.25) or (is_behind and (last.char + glyph.char).isalnum())


def _changes_level(last: Glyph, glyph: Glyph) -> bool:
    """Whether digits turn small or raised here, or turn back."""
    return last.source is not glyph.source and (
        (glyph.char.isdigit() and (is_raised(glyph, last) or is_smaller(glyph, last)))
        or (last.char.isdigit() and is_raised(last, glyph))
    )


def _are_adjacent(a: Box, b: Box) -> bool:
    across, down = max(a[0] - b[2], b[0] - a[2]), max(a[1] - b[3], b[1] - a[3])
    size = max(a[2] - a[0], a[3] - a[1])
    return max(across, down) < CELL_GAP * size and min(across, down) < 0


def _without_overprints(tokens: Sequence[Token]) -> Iterator[Token]:
    """Bold and shadows can be made by printing the same text again, slightly shifted."""
    seen: dict[tuple[str, int], list[Box]] = defaultdict(list)
    for token in tokens:
        text, edges = token.text, token.edges
        band = int(edges[1] // 4)
        near = (other for step in (-1, 0, 1) for other in seen.get((text, band + step), ()))
        if not any(_is_copy(other, edges) for other in near):
            seen[text, band].append(edges)
            yield token


def _is_copy(a: Box, b: Box) -> bool:
    slack = 0.2 * (a[3] - a[1])
    across = max(abs(a[0] - b[0]), abs(a[2] - b[2]))
    return across < min(slack, 0.4 * (a[2] - a[0])) and abs(a[1] - b[1]) < slack
