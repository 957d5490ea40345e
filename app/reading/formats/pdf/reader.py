"""Reads a PDF: each page's text layer, and OCR for text that is only in images."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import closing

import pypdfium2
import pypdfium2.raw as pdfium

from app.reading import ocr
from app.reading.business_terms import E_INVOICE_READER
from app.reading.formats.detect import unsupported
from app.reading.formats.pdf.embedded import embedded_invoice
from app.reading.formats.pdf.geometry import page_rules
from app.reading.formats.pdf.mending import has_broken_word, mend_words
from app.reading.formats.pdf.scans import OcrNeed, ocr_need
from app.reading.formats.pdf.text import PageText, page_text
from app.reading.layout.compose import layout_page
from app.reading.layout.page import DocumentPage
from app.reading.limits import MAX_OCR_PAGES, MAX_PAGES, MAX_TEXT_LENGTH, require_within
from app.reading.pages import join_pages, page_ranges
from app.reading.result import Reading
from onrecord.errors import Code, RefusalError

_MAX_SCALE = 300 / 72
"""Pixels per point. OCR gains nothing past 300 dpi."""
_MAX_PICTURE_PAGES = 10
"""How many pages with a text layer get OCR of their pictures, and of their broken words."""


def read_pdf(data: bytes, password: str | None) -> Reading:
    notes: list[str] = []
    with closing(open_pdf(data, password)) as document:
        require_within(len(document), MAX_PAGES, "pages")
        require_within(_count_characters(document), MAX_TEXT_LENGTH, "characters")
        pages, needs = map(list, zip(*_text_layer_pages(document, notes), strict=True))
        scans = [n for n, need in enumerate(needs, 1) if need is OcrNeed.SCAN]
        with_pictures = [n for n, need in enumerate(needs, 1) if need is OcrNeed.PICTURE]
        broken = [n for n, page in enumerate(pages, 1) if has_broken_word(page.text)]
        recognised = []
        if ocr.is_installed():
            require_within(len(scans), MAX_OCR_PAGES, "scanned pages")
            recognised = sorted(
                {*scans, *with_pictures[:_MAX_PICTURE_PAGES], *broken[:_MAX_PICTURE_PAGES]}
            )
        for number in recognised:
            with closing(document[number - 1]) as page:
                pages[number - 1] = _ocr_page(page, is_scan=number in scans)
        invoice = embedded_invoice(document, notes)
    notes += ocr.notes(pages, recognised)
    if skipped := [number for number in with_pictures if number not in recognised]:
        notes.append(f"Any text inside the pictures on {page_ranges(skipped)} was not read.")
    if garbled := [number for number, page in enumerate(pages, 1) if "\ufffd" in page.text]:
        notes.append(f"A font on {page_ranges(garbled)} has unnamed characters, read as \ufffd.")
    reader = f"pdf/2 pdfium/{pypdfium2.PDFIUM_INFO.build}"
    if recognised:
        reader += f" {ocr.version()}"
    if invoice:
        pages.append(invoice)
        reader += f" {E_INVOICE_READER}"
    return ocr.require_text(join_pages(pages, "application/pdf", reader, notes))


def open_pdf(data: bytes, password: str | None) -> pypdfium2.PdfDocument:
    damaged = RefusalError(
        Code.CORRUPT, "the PDF is damaged or cut short. Fetch or export it again."
    )
    # PDFium repairs a truncated file by showing what is left, which may be an earlier revision.
    end = data.rfind(b"startxref")
    if end < 0 or re.search(rb"\d obj\b", data[end:]):
        raise damaged
    try:
        document = pypdfium2.PdfDocument(data, password=password)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pdfium.FPDF_ERR_SECURITY:
            detail = "the PDF is locked by a certificate or rights management. Save an open copy."
            raise RefusalError(Code.ENCRYPTED, detail) from None
        if error.err_code != pdfium.FPDF_ERR_PASSWORD:
            raise damaged from None
        if password:
            # A password given for a batch must not lock out the files that need none.
            try:
                return open_pdf(data, None)
            except RefusalError:
                raise RefusalError(Code.ENCRYPTED, "the password does not open the PDF.") from None
        detail = "the PDF needs a password. Give it, or save a copy without one."
        raise RefusalError(Code.ENCRYPTED, detail) from None
    if document.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
        raise unsupported("a dynamic XFA form", "Open it in Adobe Reader and print it to PDF.")
    document.init_forms()
    return document


def _count_characters(document: pypdfium2.PdfDocument) -> int:
    """A quick count, so that too long a text is refused before the slow work on its layout."""
    count = 0
    for page in _pages(document):
        count += page.get_textpage().count_chars() if page else 0
        if count > MAX_TEXT_LENGTH:
            break
    return count


def _pages(document: pypdfium2.PdfDocument) -> Iterator[pypdfium2.PdfPage | None]:
    for index in range(len(document)):
        try:
            page = document[index]
        except pypdfium2.PdfiumError:
            yield None
        else:
            with closing(page):
                yield page


def _text_layer_pages(
    document: pypdfium2.PdfDocument, notes: list[str]
) -> Iterator[tuple[DocumentPage, OcrNeed]]:
    for page in _pages(document):
        if page is None:
            yield DocumentPage(is_unread=True), OcrNeed.NONE
            continue
        text = page_text(page)
        notes += text.notes
        need = ocr_need(page, text)
        if need is OcrNeed.SCAN and ocr.is_blank(
            _render_for_ocr(page, text, ocr.BLANK_CHECK_PIXELS)
        ):
            need = OcrNeed.NONE
        yield _layout(page, text, is_unread=need is OcrNeed.SCAN), need


def _ocr_page(page: pypdfium2.PdfPage, *, is_scan: bool) -> DocumentPage:
    text = page_text(page)
    found = ocr.recognise(_render_for_ocr(page, text, ocr.PAGE_PIXELS), page.get_width())
    text.layers[found.angle] += found.runs
    mend_words(page, text)
    # A photo on a page of text has nothing to read. A scan with nothing legible is unread.
    is_unread = is_scan and (found.is_incomplete or not (found.runs or text.words))
    is_unread |= text.num_unmapped > 0 and not found.runs
    return _layout(page, text, is_unread=is_unread)


def _layout(page: pypdfium2.PdfPage, text: PageText, *, is_unread: bool) -> DocumentPage:
    """The main text, then margin notes and watermarks."""
    angles = sorted(text.layers, key=lambda a: -sum(len(run.text) for run in text.layers[a]))
    rules = page_rules(page, angles[0]) if angles else None
    return layout_page([text.layers[angle] for angle in angles], rules, is_unread=is_unread)


def _render_for_ocr(page: pypdfium2.PdfPage, text: PageText, num_pixels: int) -> ocr.Pixels:
    """Renders the page with the words of its text layer painted out, so that OCR skips them."""
    width, height = page.get_size()
    scale = min(_MAX_SCALE, ocr.scale_to_fit(width, height, num_pixels))
    pixels: ocr.Pixels = page.render(scale=scale, rev_byteorder=True).to_numpy()[:, :, :3].copy()
    rows, columns = pixels.shape[:2]
    for angle, runs in text.layers.items():
        # The box of a slanted watermark covers much that is not part of it.
        for word in (word for run in runs for word in run.words if angle % 90 == 0):
            left, top, right, bottom = (max(edge, 0) for edge in word.box)
            down = slice(int(top * rows), math.ceil(bottom * rows))
            pixels[down, int(left * columns) : math.ceil(right * columns)] = 255
    return pixels
