"""The result of reading a file. It is stored, so a file is never read twice."""

from bisect import bisect_right
from functools import cached_property

from pydantic import BaseModel, ConfigDict

from app.reading.business_terms import EInvoice
from app.reading.layout.boxes import Box, WordBox, line_boxes, spans_within, unpack, words_at
from app.reading.layout.table import Table

PAGE_BREAK = "\n\n"


class Reading(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    text: str
    media_type: str
    reader: str
    """The name and version of the reader, such as `text/1`."""
    notes: tuple[str, ...] = ()
    """What was guessed or left out, in words for the user."""
    unread_pages: tuple[int, ...] = ()
    page_starts: tuple[int, ...] = (0,)
    """The offset in the text at which each page starts."""
    layout: tuple[tuple[int, ...], ...] = ()
    """For each page, its word boxes, as `layout.boxes.pack` writes them."""
    tables: tuple[Table, ...] = ()
    """What the reader saw of tables, page by page. `tables.find.find_tables` gives them whole."""
    e_invoice: EInvoice | None = None
    """Where the text has the values of the file's e-invoice, if it holds exactly one."""

    @cached_property
    def _word_boxes(self) -> dict[int, list[WordBox]]:
        """The pages unpacked so far. A long table asks for the box of every cell."""
        return {}

    @property
    def printed(self) -> "Reading":
        """Without the page of an embedded e-invoice, which repeats the others. Offsets hold."""
        if not (self.e_invoice and self.e_invoice.is_embedded):
            return self
        *starts, last = self.page_starts
        pages = {"page_starts": tuple(starts), "layout": self.layout[:-1], "e_invoice": None}
        return self.model_copy(update={"text": self.text[: last - len(PAGE_BREAK)], **pages})

    @property
    def has_page_images(self) -> bool:
        """Whether the file's pages can be drawn."""
        return self.media_type == "application/pdf" or self.media_type.startswith("image/")

    def page_at(self, offset: int) -> int:
        """The page, from 1, that holds a code point of the text."""
        return max(1, bisect_right(self.page_starts, offset))

    def boxes(self, start: int, end: int) -> tuple[Box, ...]:
        """The boxes of a span on its first page: one (left, top, right, bottom) per line, as
        fractions of the page as displayed. Empty for formats that have no layout."""
        index = self.page_at(start) - 1
        if index >= len(self.layout):
            return ()
        if index not in self._word_boxes:
            self._word_boxes[index] = list(unpack(self.layout[index], self.page_starts[index]))
        return line_boxes(self._word_boxes[index], self.text, start, end)

    def text_in_box(self, page: int, box: Box) -> str:
        """The words that a box on a page touches, in reading order and on one line."""
        return words_at(self.text, self.spans_in_box(page, box))

    def spans_in_box(self, page: int, box: Box) -> list[tuple[int, int]]:
        if not 1 <= page <= len(self.layout):
            return []
        return list(spans_within(self.layout[page - 1], self.page_starts[page - 1], box))
