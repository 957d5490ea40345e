"""How often a page of a joined PDF is rightly taken to start a document, or to go on."""

import io
import random
import textwrap
from collections import Counter
from pathlib import Path

import pypdfium2
from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas

from app.intake.boundaries import find_boundaries
from app.reading.formats.dispatch import read_any
from ops.intake.corpus import load_mix

LINES_A_PAGE = 60
MAX_PAGES = 4
DOCUMENTS_A_FILE = 6


def measure_boundaries(data: Path, lines: slice) -> list[str]:
    """Texts are set with no page numbers or running heads of their own, which is the hard case."""
    texts = [each.text for each in load_mix(data, lines)]
    texts += (path.read_text(encoding="utf-8") for path in sorted(data.glob("tables/*.txt")))
    printed = [*sorted(data.glob("invoices/*.pdf")), *sorted(data.glob("inbox/[14]-*.pdf"))]
    files = [*map(_typeset, texts), *(path.read_bytes() for path in printed)]
    random.Random(0).shuffle(files)
    counts = Counter[tuple[bool, bool, bool]]()
    for at in range(0, len(files), DOCUMENTS_A_FILE):
        joined, starts = _join(files[at : at + DOCUMENTS_A_FILE])
        for each in find_boundaries(read_any(joined)):
            is_start = each.page in starts
            counts[is_start, each.is_start == is_start, each.is_doubtful] += 1
    rows = ["| pages | number | right | flagged | wrong, not flagged |", "|---|---|---|---|---|"]
    for name, wanted in (("that start", {True}), ("that go on", {False}), ("all", {True, False})):
        pages = [each[1:] for each in counts.elements() if each[0] in wanted]
        shares = sum(x[0] for x in pages), sum(x[1] for x in pages), pages.count((False, False))
        rows.append(
            f"| {name} | {len(pages)} | {' | '.join(f'{x / len(pages):.1%}' for x in shares)} |"
        )
    return rows


def _typeset(text: str) -> bytes:
    """A long text loses pages from its middle, so that contracts do not swamp the count."""
    lines = [
        part for line in text.split("\n") for part in textwrap.wrap(line, 110, tabsize=6) or [""]
    ]
    pages = [lines[at : at + LINES_A_PAGE] for at in range(0, len(lines), LINES_A_PAGE)]
    canvas = Canvas(file := io.BytesIO(), pagesize=A4)
    for page in pages if len(pages) <= MAX_PAGES else [*pages[: MAX_PAGES - 1], pages[-1]]:
        canvas.setFont("Helvetica", 9)
        for number, line in enumerate(page):
            canvas.drawString(40, 790 - 12 * number, line)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def _join(files: list[bytes]) -> tuple[bytes, set[int]]:
    joined, starts = pypdfium2.PdfDocument.new(), set()
    for file in files:
        starts.add(len(joined) + 1)
        joined.import_pages(pypdfium2.PdfDocument(file))
    joined.save(saved := io.BytesIO())
    return saved.getvalue(), starts
