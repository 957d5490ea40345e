"""Reads text files, including CSV. The text is stored as written."""

import csv
from collections import Counter

from app.reading.decoding import decode
from app.reading.limits import MAX_TEXT_LENGTH, require_within
from app.reading.result import Reading

_MAX_BYTES_PER_CHARACTER = 8
"""Bytes: a CR LF pair in UTF-32."""


def read_plain(data: bytes, charset: str | None) -> Reading:
    # Any longer file is binary or over the limit, so the rest need not be decoded.
    decoded = decode(data[: (MAX_TEXT_LENGTH + 2) * _MAX_BYTES_PER_CHARACTER], charset)
    require_within(len(decoded.text), MAX_TEXT_LENGTH, "characters")
    media_type = "text/csv" if _is_csv(decoded.text) else "text/plain"
    return Reading(text=decoded.text, media_type=media_type, reader="text/2", notes=decoded.notes)


def _is_csv(text: str) -> bool:
    """Whether most lines have the same three or more cells, under a row of headings."""
    lines = [line for line in text[:8192].split("\n") if line.strip()]
    for delimiter in ",;":
        rows = list(csv.reader(lines, delimiter=delimiter))
        for width, count in Counter(map(len, rows)).most_common(1):
            headings = next(row for row in rows if len(row) == width)
            # Prose has a space after its commas, and a till receipt has digits around them.
            is_header = not any(cell[:1].isspace() or cell[:1].isdigit() for cell in headings)
            if width >= 3 and count >= 2 and 2 * count > len(rows) and is_header:
                return True
    return False
