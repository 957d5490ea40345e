"""Limits on the size of a file, and on the time and memory spent reading it."""

from onrecord.errors import Code, RefusalError

MAX_FILE_BYTES = 100 * 2**20
"""More than the largest e-mail attachment, and enough for a long colour scan."""

MAX_TEXT_LENGTH = 2_000_000
"""Code points: about 700 pages of a contract."""

MAX_PAGES = 2_000

MAX_OCR_PAGES = 200
"""Scanned pages in one document. OCR takes seconds a page."""

MAX_PIXELS = 150_000_000
"""In one image. A 108-megapixel photo fits, and so does A3 scanned at 600 dpi."""

MAX_UNPACKED_BYTES = 256 * 2**20
"""The XML inside a DOCX or XLSX file. Word spends up to 100 bytes on a character of text."""

MAX_ATTACHMENTS = 100
"""In one e-mail, including those of attached messages."""

MAX_SECONDS = 120.0
"""For one file. The clock restarts for each page that needs OCR."""

MAX_DRAWING_SECONDS = 20.0
"""For drawing one page image, while a person waits."""

MAX_MEMORY_BYTES = 4 * 2**30
"""For one reader process."""

MAX_READERS = 4
"""Concurrent reader processes, also capped by the number of cores. Other files wait."""


def require_within(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise RefusalError(
            Code.TOO_LARGE,
            f"it has more than {limit:,} {unit}, which is the limit. "
            "Split it, or save a smaller copy.",
        )
