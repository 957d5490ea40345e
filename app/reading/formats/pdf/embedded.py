"""Finds the e-invoice inside a Factur-X or ZUGFeRD PDF."""

import pypdfium2

from app.reading.layout.page import DocumentPage
from app.reading.limits import MAX_FILE_BYTES, require_within
from onrecord.errors import RefusalError

# The standards fix the name. Any other XML is a supporting paper, perhaps an earlier invoice.
_NAMES = ("factur-x.xml", "zugferd-invoice.xml", "xrechnung.xml")


def embedded_invoice(document: pypdfium2.PdfDocument, notes: list[str]) -> DocumentPage | None:
    """A page with the XML's values. If they cannot be had, a note says why."""
    attachments = map(document.get_attachment, range(document.count_attachments()))
    named = [one for one in attachments if one.get_name().lower() in _NAMES]
    if not named:
        return None
    from app.reading.formats.einvoice.reader import invoice_page

    try:
        contents = {bytes(one.get_data()) for one in named[: len(_NAMES)]}
        require_within(max(map(len, contents)), MAX_FILE_BYTES, "bytes")
        if len(contents) > 1:
            cause = "there are several."
        elif page := invoice_page(contents.pop(), notes, is_embedded=True):
            notes.append("The PDF has an e-invoice embedded in it.")
            return page
        else:
            cause = "it is neither UBL nor CII."
    except RefusalError as refusal:
        cause = refusal.detail
    except pypdfium2.PdfiumError:
        cause = "it is empty."
    notes.append(f"The e-invoice that is embedded in the PDF was not read: {cause}")
    return None
