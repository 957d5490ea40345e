"""Joins pages into a `Reading`, and splits one back into pages."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate

from app.reading.decoding import normalise_text
from app.reading.layout.boxes import pack, unpack
from app.reading.layout.page import DocumentPage
from app.reading.limits import MAX_TEXT_LENGTH, require_within
from app.reading.result import Reading

_PAGE_BREAK = "\n\n"


def plain_page(text: str) -> DocumentPage:
    """A page without word boxes. Drops trailing spaces and repeated blank lines."""
    lines = "\n".join(line.rstrip() for line in normalise_text(text).split("\n"))
    return DocumentPage(re.sub(r"\n{3,}", "\n\n", lines).strip("\n"))


def join_pages(
    pages: Sequence[DocumentPage], media_type: str, reader: str, notes: Iterable[str] = ()
) -> Reading:
    *starts, length = accumulate((len(page.text) + len(_PAGE_BREAK) for page in pages), initial=0)
    require_within(length - len(_PAGE_BREAK), MAX_TEXT_LENGTH, "characters")
    has_layout = any(page.word_boxes for page in pages)
    return Reading(
        text=_PAGE_BREAK.join(page.text for page in pages),
        media_type=media_type,
        reader=reader,
        notes=tuple(dict.fromkeys(map(normalise_text, notes))),
        unread_pages=tuple(number for number, page in enumerate(pages, 1) if page.is_unread),
        page_starts=tuple(starts) or (0,),
        layout=tuple(pack(page.word_boxes) for page in pages) if has_layout else (),
    )


def split_pages(reading: Reading) -> list[DocumentPage]:
    ends = [start - len(_PAGE_BREAK) for start in reading.page_starts[1:]] + [len(reading.text)]
    return [
        DocumentPage(
            reading.text[start:end],
            tuple(unpack(reading.layout[index])) if reading.layout else (),
            index + 1 in reading.unread_pages,
        )
        for index, (start, end) in enumerate(zip(reading.page_starts, ends, strict=True))
    ]


def page_ranges(numbers: Sequence[int]) -> str:
    """Page numbers for a message, such as `page 2` or `pages 1-3, 7`."""
    listed = set(numbers)
    firsts = (number for number in numbers if number - 1 not in listed)
    lasts = (number for number in numbers if number + 1 not in listed)
    ranges = (f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
    return f"{'page' if len(numbers) == 1 else 'pages'} {', '.join(ranges)}"
