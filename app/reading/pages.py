"""Joins pages into a `Reading`, and splits one back into pages."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate

from app.reading.decoding import normalise_text
from app.reading.layout.boxes import pack, unpack
from app.reading.layout.page import DocumentPage
from app.reading.layout.table import Table
from app.reading.limits import MAX_TEXT_LENGTH, require_within
from app.reading.result import PAGE_BREAK, Reading
from app.reading.tables.source import SourceTable, write_table


def plain_page(text: str) -> DocumentPage:
    """A page without word boxes. Drops trailing spaces and repeated blank lines."""
    lines = "\n".join(line.rstrip() for line in normalise_text(text).split("\n"))
    return DocumentPage(re.sub(r"\n{3,}", "\n\n", lines).strip("\n"))


def page_with_tables(blocks: Iterable[str | SourceTable]) -> DocumentPage:
    """A page without word boxes, from its stretches of text and the tables between them."""
    pieces: list[str] = []
    tables: list[Table] = []
    length = 0
    for block in blocks:
        text, found = (plain_page(block).text, []) if isinstance(block, str) else write_table(block)
        if text:
            pieces.append(text)
            tables += (table.shifted(length) for table in found)
            length += len(text) + 1
            require_within(length - 1, MAX_TEXT_LENGTH, "characters")
    return DocumentPage("\n".join(pieces), tables=tuple(tables))


def join_pages(
    pages: Sequence[DocumentPage], media_type: str, reader: str, notes: Iterable[str] = ()
) -> Reading:
    *starts, length = accumulate((len(page.text) + len(PAGE_BREAK) for page in pages), initial=0)
    require_within(length - len(PAGE_BREAK), MAX_TEXT_LENGTH, "characters")
    has_layout = any(page.word_boxes for page in pages)
    invoices = [
        page.e_invoice.model_copy(update={"page": number})
        for number, page in enumerate(pages, 1)
        if page.e_invoice
    ]
    return Reading(
        text=PAGE_BREAK.join(page.text for page in pages),
        media_type=media_type,
        reader=reader,
        notes=tuple(dict.fromkeys(map(normalise_text, notes))),
        unread_pages=tuple(number for number, page in enumerate(pages, 1) if page.is_unread),
        page_starts=tuple(starts) or (0,),
        layout=tuple(pack(page.word_boxes) for page in pages) if has_layout else (),
        tables=tuple(
            table.shifted(start)
            for page, start in zip(pages, starts, strict=True)
            for table in page.tables
        ),
        e_invoice=invoices[0] if len(invoices) == 1 else None,
    )


def split_pages(reading: Reading) -> list[DocumentPage]:
    ends = [start - len(PAGE_BREAK) for start in reading.page_starts[1:]] + [len(reading.text)]
    tables: list[list[Table]] = [[] for _ in ends]
    for table in reading.tables:
        index = reading.page_at(table.extent[0]) - 1
        tables[index].append(table.shifted(-reading.page_starts[index]))
    return [
        DocumentPage(
            reading.text[start:end],
            tuple(unpack(reading.layout[index])) if reading.layout else (),
            index + 1 in reading.unread_pages,
            tuple(tables[index]),
            invoice if (invoice := reading.e_invoice) and invoice.page == index + 1 else None,
        )
        for index, (start, end) in enumerate(zip(reading.page_starts, ends, strict=True))
    ]


def take_runs(reading: Reading, runs: Iterable[tuple[int, int]]) -> list[Reading]:
    """A reading for each first and last page, as if those pages were a file of their own."""
    pages, origin = split_pages(reading), (reading.media_type, reading.reader)
    notes = [f"In the file that it was split from: {note}" for note in reading.notes]
    return [join_pages(pages[first - 1 : last], *origin, notes) for first, last in runs]


def page_ranges(numbers: Sequence[int]) -> str:
    """Page numbers for a message, such as `page 2` or `pages 1-3, 7`."""
    listed = set(numbers)
    firsts = (number for number in numbers if number - 1 not in listed)
    lasts = (number for number in numbers if number + 1 not in listed)
    ranges = (f"{a}-{b}" if a < b else str(a) for a, b in zip(firsts, lasts, strict=True))
    return f"{'page' if len(numbers) == 1 else 'pages'} {', '.join(ranges)}"
