"""Copies runs of pages of a PDF or a TIFF scan into files of their own."""

import io
from collections.abc import Iterator, Sequence
from contextlib import closing

from app.reading.formats.detect import Format, detect_format
from app.reading.limits import MAX_FILE_BYTES, require_within

# Each part gets its own copy of the fonts and pictures that pages share.
MAX_TOTAL_BYTES = 5 * MAX_FILE_BYTES


def cut(data: bytes, runs: Sequence[tuple[int, int]], password: str | None) -> Iterator[bytes]:
    """Yields a file for each first and last page, counted from 1."""
    is_pdf = detect_format(data) is Format.PDF
    total = 0
    for first, last in runs:
        pages = range(first - 1, last)
        file = _cut_pdf(data, pages, password) if is_pdf else _cut_scan(data, pages)
        require_within(total := total + len(file), MAX_TOTAL_BYTES, "bytes once it is split")
        yield file


def _cut_pdf(data: bytes, pages: range, password: str | None) -> bytes:
    import pypdfium2
    import pypdfium2.raw as pdfium

    from app.reading.formats.pdf.reader import open_pdf

    with closing(open_pdf(data, password)) as whole, closing(pypdfium2.PdfDocument.new()) as part:
        for index in pages:
            with closing(whole[index]) as page:
                # Pages may share one list of resources, and a copy would take along the scans of
                # all. PDFium prunes the list of a page that has changed, so add an invisible path.
                path = pdfium.FPDFPageObj_CreateNewRect(0, 0, 0, 0)
                pdfium.FPDFPage_InsertObject(page, path)
                page.gen_content()
        part.import_pages(whole, list(pages))
        part.save(file := io.BytesIO())
    return file.getvalue()


def _cut_scan(data: bytes, pages: range) -> bytes:
    from PIL.TiffImagePlugin import AppendingTiffWriter

    from app.reading.formats.image import open_image

    image, _ = open_image(data)
    with AppendingTiffWriter(file := io.BytesIO()) as writer:
        for index in pages:
            image.seek(index)
            compression = "group4" if image.mode == "1" else "tiff_adobe_deflate"
            image.save(writer, "TIFF", compression=compression)
            writer.newFrame()
        return file.getvalue()
