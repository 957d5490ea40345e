"""One page of a document, as a reader returns it."""

from dataclasses import dataclass

from app.reading.business_terms import EInvoice
from app.reading.layout.boxes import WordBox
from app.reading.layout.table import Table


@dataclass(frozen=True)
class DocumentPage:
    text: str = ""
    word_boxes: tuple[WordBox, ...] = ()
    is_unread: bool = False
    """Whether some or all of what the page shows is missing from its text."""
    tables: tuple[Table, ...] = ()
    e_invoice: EInvoice | None = None
