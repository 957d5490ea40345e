"""Extracts a PDF page's text layer, form values and free-text annotations."""

import ctypes
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import pypdfium2
import pypdfium2.raw as pdfium

from app.reading import raised
from app.reading.decoding import normalise_text
from app.reading.formats.pdf.geometry import Viewport, upright
from app.reading.formats.pdf.glyphs import UNKNOWN, Token, is_raised, is_smaller, page_tokens
from app.reading.layout.boxes import Box, union
from app.reading.layout.direction import read_from_right
from app.reading.layout.runs import CELL_GAP, RIGHT_TO_LEFT, Run, Word, split_words

_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\xad": "-"})
_NAMED_LIGATURES = ("لا", "لأ", "لإ", "لآ", "الله")
"""Unicode has a character for each, which PDFium spells out in the right order."""


@dataclass
class PageText:
    layers: dict[int, list[Run]] = field(default_factory=lambda: defaultdict(list))
    """Runs by their direction on the displayed page, in degrees clockwise."""
    num_unmapped: int = 0
    """Glyphs left out because their font does not map them to Unicode."""
    notes: list[str] = field(default_factory=list)

    @property
    def words(self) -> list[Word]:
        return [word for runs in self.layers.values() for run in runs for word in run.words]


def page_text(page: pypdfium2.PdfPage) -> PageText:
    viewport, found = Viewport(page), PageText()
    tokens = page_tokens(page, viewport)
    chars = "".join(token.text for token in tokens)
    # Private-use characters are bullets and icons, unless the page is written in them.
    is_private = 2 * sum("\ue000" <= char <= "\uf8ff" for char in chars) > len(chars)
    is_unmapped = is_private or 2 * chars.count(UNKNOWN) > len(chars)
    for order, (token, text) in enumerate(zip(tokens, _texts(tokens, found.notes), strict=True)):
        if is_unmapped or text.count(UNKNOWN) > 1:
            found.num_unmapped += len(token.glyphs)
        else:
            _add_to_runs(found.layers[token.glyphs[0].source.angle], token, text, order, viewport)
    main_angle = max(found.layers, key=lambda angle: len(found.layers[angle]), default=0)
    for text, box in _annotations(page, viewport):
        found.layers[main_angle] += _annotation_runs(text, box, main_angle, viewport)
    return found


def _texts(tokens: Sequence[Token], notes: list[str]) -> list[str]:
    """Each token's text, with raised digits as cents or as marks. Sets whether these are joined."""
    texts = [_token_text(token) for token in tokens]
    marks = [index for index, text in enumerate(texts) if raised.is_mark(text)]
    # A footnote opens with its mark, so such digits are not cents.
    footnotes = {texts[index] for index in marks if _opens_note(tokens, index)}
    for index in marks:
        token, mark = tokens[index], texts[index]
        if index and _follows(tokens[index - 1], token):
            last = tokens[index - 1].glyphs[-1]
            is_up = is_raised(token.glyphs[0], last)
            is_set_off = is_up or (token.is_joined and is_smaller(token.glyphs[0], last))
            has_sign = index > 1 and _follows(tokens[index - 2], tokens[index - 1])
            before = " ".join(texts[index - 1 - has_sign : index])
            if is_set_off and mark not in footnotes and (cents := raised.as_cents(before, mark)):
                texts[index], token.is_joined = cents, True
                notes.append(raised.CENTS_NOTE)
            elif is_up:
                written = raised.as_mark(before, mark)
                texts[index], token.is_joined = written.lstrip(), not written.startswith(" ")
        elif _precedes_raised(tokens, index):
            texts[index], tokens[index + 1].is_joined = raised.superscript(mark), False
    return texts


def _follows(before: Token, token: Token, max_gap: float = 0.35) -> bool:
    last, first = before.glyphs[-1], token.glyphs[0]
    height = max(last.height, first.height)
    is_level = abs(last.source.baseline - first.source.baseline) < height
    return is_level and abs(first.edges[0] - last.edges[2]) < max_gap * height


def _precedes_raised(tokens: Sequence[Token], index: int) -> bool:
    return (
        index + 1 < len(tokens)
        and _follows(tokens[index], tokens[index + 1], CELL_GAP)
        and is_raised(tokens[index].glyphs[-1], tokens[index + 1].glyphs[0])
        and is_smaller(tokens[index].glyphs[-1], tokens[index + 1].glyphs[0])
    )


def _opens_note(tokens: Sequence[Token], index: int) -> bool:
    """Whether a number starts a line of text, and is raised or in small print."""
    if not 0 < index < len(tokens) - 1 or _follows(tokens[index - 1], tokens[index], 100):
        return False
    is_small = is_smaller(tokens[index + 1].glyphs[0], tokens[len(tokens) // 2].glyphs[0])
    return _precedes_raised(tokens, index) or (is_small and tokens[index + 1].text[0].isalpha())


def _add_to_runs(runs: list[Run], token: Token, text: str, order: int, viewport: Viewport) -> None:
    """Appends a token to the last run if it is adjacent, or else starts a new run."""
    left, top, right, bottom = token.edges
    word = Word(text, viewport.fractions(union(g.box for g in token.glyphs)), token.is_joined)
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


def _token_text(token: Token) -> str:
    text = read_from_right(_from_left(token)) if token.is_right_to_left else token.text
    return normalise_text(text).translate(_LIGATURES) or UNKNOWN


def _from_left(token: Token) -> list[str]:
    """The glyphs by position, since files draw Hebrew and Arabic from either side."""
    letters: list[tuple[float, str]] = []
    vowels: list[tuple[float, str]] = []
    for (left, _, right, _), group in groupby(token.glyphs, key=lambda glyph: glyph.edges):
        text = "".join(glyph.char for glyph in group)
        # PDFium reverses the letters that one glyph stands for along with the rest.
        is_in_order = text in _NAMED_LIGATURES or all(map(unicodedata.combining, text[1:]))
        text = text if is_in_order or not RIGHT_TO_LEFT.search(text) else text[::-1]
        (vowels if all(map(unicodedata.combining, text)) else letters).append(
            ((left + right) / 2, text)
        )
    letters.sort()
    for x, vowel in vowels if letters else ():
        nearest = min((abs(middle - x), index) for index, (middle, _) in enumerate(letters))[1]
        letters[nearest] = letters[nearest][0], letters[nearest][1] + vowel
    return [text for _, text in letters or vowels]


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
    left, top, right, bottom = upright(box, angle)
    step = (bottom - top) / len(lines)
    for index, line in enumerate(lines):
        edges = (left, top + index * step, right, top + (index + 1) * step)
        shown = viewport.fractions(upright(edges, -angle))
        # Word positions inside a field are unknown, so each word gets the box of its line.
        yield Run(tuple(word._replace(box=shown) for word in split_words(line, shown)), *edges)
