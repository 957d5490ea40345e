"""Extracts a PDF page's text layer, form values and free-text annotations."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pypdfium2
import pypdfium2.raw as pdfium

from app.reading.decoding import normalise_text
from app.reading.layout.boxes import Box, union
from app.reading.layout.runs import CELL_GAP, RIGHT_TO_LEFT, Run, Word, split_words

_LINE_END_HYPHENS = (0x02, 0xFFFE)
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\xad": "-"})
_UNKNOWN = "\ufffd"
_ANGLE_STEP = 15
"""Degrees. The text layer of a crooked scan still counts as level."""


@dataclass
class PageText:
    layers: dict[int, list[Run]] = field(default_factory=lambda: defaultdict(list))
    """Runs by their direction on the displayed page, in degrees clockwise."""
    num_unmapped: int = 0
    """Glyphs left out because their font does not map them to Unicode."""

    @property
    def words(self) -> list[Word]:
        return [word for runs in self.layers.values() for run in runs for word in run.words]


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


@dataclass
class _Token:
    """Glyphs drawn together with no space between them."""

    chars: list[str]
    boxes: list[Box]
    angle: int
    is_joined: bool


def page_text(page: pypdfium2.PdfPage) -> PageText:
    viewport, found = Viewport(page), PageText()
    tokens = list(_tokens(page.get_textpage(), viewport))
    chars = "".join(char for token in tokens for char in token.chars)
    # Private-use characters are bullets and icons, unless the page is written in them.
    is_private = 2 * sum("\ue000" <= char <= "\uf8ff" for char in chars) > len(chars)
    is_unmapped = is_private or 2 * chars.count(_UNKNOWN) > len(chars)
    for order, token in enumerate(tokens):
        if is_unmapped or token.chars.count(_UNKNOWN) > 1:
            found.num_unmapped += len(token.chars)
        else:
            _add_to_runs(found.layers[token.angle], token, order, viewport)
    main_angle = max(found.layers, key=lambda angle: len(found.layers[angle]), default=0)
    for text, box in _annotations(page, viewport):
        found.layers[main_angle] += _annotation_runs(text, box, main_angle, viewport)
    return found


def _tokens(text_page: pypdfium2.PdfTextPage, viewport: Viewport) -> Iterator[_Token]:
    handle, rect = text_page.raw, pdfium.FS_RECTF()
    token: _Token | None = None
    for index in range(text_page.count_chars()):
        char = _character(handle, index)
        if char.isspace():
            if token:
                yield token
            token = None
            continue
        pdfium.FPDFText_GetLooseCharBox(handle, index, rect)
        box = viewport.points(rect.left, rect.bottom, rect.right, rect.top)
        if box[2] < 0 or box[3] < 0 or box[0] > viewport.width or box[1] > viewport.height:
            continue
        is_joined = token is not None and _are_adjacent(token.boxes[-1], box)
        if token and is_joined and not "\u2e80" <= max(char, token.chars[-1]) <= "\u9fff":
            token.chars.append(char)
            token.boxes.append(box)
            continue
        if token:
            yield token
        token = _Token([char], [box], _direction(handle, index, viewport), is_joined)
    if token:
        yield token


def _character(handle: object, index: int) -> str:
    code = pdfium.FPDFText_GetUnicode(handle, index)
    if pdfium.FPDFText_HasUnicodeMapError(handle, index) == 1:
        return _UNKNOWN
    if code in _LINE_END_HYPHENS:
        return "-"
    return chr(code) if 32 <= code <= 0x10FFFF or 9 <= code <= 13 else _UNKNOWN


def _direction(handle: object, index: int, viewport: Viewport) -> int:
    # PDFium's own angle is that of the glyph's stem, which leans in slanted text.
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFText_GetMatrix(handle, index, matrix)
    sign = -1 if pdfium.FPDFText_GetFontSize(handle, index) < 0 else 1
    degrees = viewport.rotation - math.degrees(math.atan2(sign * matrix.b, sign * matrix.a))
    return round(degrees / _ANGLE_STEP) * _ANGLE_STEP % 360


def _are_adjacent(a: Box, b: Box) -> bool:
    across, down = max(a[0] - b[2], b[0] - a[2]), max(a[1] - b[3], b[1] - a[3])
    size = max(a[2] - a[0], a[3] - a[1])
    return max(across, down) < CELL_GAP * size and min(across, down) < 0


def _add_to_runs(runs: list[Run], token: _Token, order: int, viewport: Viewport) -> None:
    """Appends a token to the last run if it is adjacent, or else starts a new run."""
    box = union(token.boxes)
    left, top, right, bottom = _upright(box, token.angle)
    word = Word(_word_text(token), viewport.fractions(box), token.is_joined)
    if runs and not RIGHT_TO_LEFT.search(word.text + runs[-1].words[-1].text):
        last = runs[-1]
        height = min(last.height, bottom - top)
        is_level = min(last.bottom, bottom) - max(last.top, top) > 0.5 * height
        if is_level and -height < left - last.right < CELL_GAP * height:
            if last.right - last.left > right - left:
                top, bottom = last.top, last.bottom
            runs[-1] = Run((*last.words, word), last.left, top, right, bottom, last.draw_order)
            return
    runs.append(Run((word,), left, top, right, bottom, order))


def _word_text(token: _Token) -> str:
    chars = token.chars
    # Some files draw Hebrew and Arabic from the left, and PDFium does not always undo it.
    if token.angle == 0 and all(map(RIGHT_TO_LEFT.match, chars)):
        chars = chars[::-1] if token.boxes[0][0] < token.boxes[-1][0] else chars
    return normalise_text("".join(chars)).translate(_LIGATURES) or _UNKNOWN


def _upright(box: Box, angle: int) -> Box:
    if angle == 0:
        return box
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    corners = [(x * cos + y * sin, y * cos - x * sin) for x in box[::2] for y in box[1::2]]
    return union((x, y, x, y) for x, y in corners)


def _annotations(page: pypdfium2.PdfPage, viewport: Viewport) -> Iterator[tuple[str, Box]]:
    rect = pdfium.FS_RECTF()
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        is_hidden = pdfium.FPDFAnnot_GetFlags(annotation) & pdfium.FPDF_ANNOT_FLAG_HIDDEN
        text = "" if is_hidden else _annotation_text(page.formenv, annotation)
        if text.strip() and pdfium.FPDFAnnot_GetRect(annotation, rect):
            left, right = sorted((rect.left, rect.right))
            bottom, top = sorted((rect.bottom, rect.top))
            yield text, viewport.points(left, bottom, right, top)
        pdfium.FPDFPage_CloseAnnot(annotation)


def _annotation_text(form: object, annotation: object) -> str:
    subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
    if subtype == pdfium.FPDF_ANNOT_FREETEXT:
        return _get_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if subtype != pdfium.FPDF_ANNOT_WIDGET:
        return ""
    if not form:
        return _get_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"V")
    kind = pdfium.FPDFAnnot_GetFormFieldType(form, annotation)
    if kind in (pdfium.FPDF_FORMFIELD_CHECKBOX, pdfium.FPDF_FORMFIELD_RADIOBUTTON):
        return "[x]" if pdfium.FPDFAnnot_IsChecked(form, annotation) else "[ ]"
    if kind in (pdfium.FPDF_FORMFIELD_PUSHBUTTON, pdfium.FPDF_FORMFIELD_SIGNATURE):
        return ""
    # A list shows the label of its choice, while its value may be a code.
    chosen = [
        _get_string(pdfium.FPDFAnnot_GetOptionLabel, form, annotation, option)
        for option in range(pdfium.FPDFAnnot_GetOptionCount(form, annotation))
        if pdfium.FPDFAnnot_IsOptionSelected(form, annotation, option)
    ]
    return ", ".join(chosen) or _get_string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation)


def _get_string(getter: Callable[..., int], *arguments: object) -> str:
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), size)
    return normalise_text(buffer.raw[:-2].decode("utf-16-le", "replace"))


def _annotation_runs(text: str, box: Box, angle: int, viewport: Viewport) -> Iterator[Run]:
    lines = [line for line in text.split("\n") if line.strip()]
    left, top, right, bottom = _upright(box, angle)
    step = (bottom - top) / len(lines)
    for index, line in enumerate(lines):
        edges = (left, top + index * step, right, top + (index + 1) * step)
        shown = viewport.fractions(_upright(edges, -angle))
        # Word positions inside a field are unknown, so each word gets the box of its line.
        yield Run(tuple(word._replace(box=shown) for word in split_words(line, shown)), *edges)
