"""Uses OCR to name the glyphs, such as ligatures, that a font leaves unnamed inside a word."""

import re
from dataclasses import replace

import pypdfium2

from app.reading import ocr
from app.reading.formats.pdf.glyphs import UNKNOWN
from app.reading.formats.pdf.text import PageText
from app.reading.layout.runs import Run, Word

_BROKEN = re.compile(rf"[^\W\d]{UNKNOWN}|{UNKNOWN}[^\W\d]")


def has_broken_word(text: str) -> bool:
    return _BROKEN.search(text) is not None


def mend_words(page: pypdfium2.PdfPage, text: PageText) -> None:
    """Replaces a broken word where OCR sees one in its place that agrees in every other letter."""
    if not any(has_broken_word(word.text) for word in text.words):
        return
    scale = ocr.scale_to_fit(page.get_width(), page.get_height(), ocr.PAGE_PIXELS)
    pixels = page.render(scale=scale, rev_byteorder=True).to_numpy()[:, :, :3].copy()
    seen = ocr.recognise(pixels, page.get_width()).runs
    for runs in text.layers.values():
        runs[:] = (replace(run, words=tuple(_mended(w, seen) for w in run.words)) for run in runs)


def _mended(word: Word, seen: list[Run]) -> Word:
    if not has_broken_word(word.text):
        return word
    pattern = r"[^\W\d]{1,3}".join(map(re.escape, word.text.split(UNKNOWN)))
    left, top, right, bottom = word.box
    found = {
        text
        for run in seen
        for text, box, _ in run.words
        if box[0] < right and left < box[2] and box[1] < bottom and top < box[3]
        if re.fullmatch(pattern, text)
    }
    return word._replace(text=found.pop()) if len(found) == 1 else word
