"""Settles which e-invoice, if any, speaks for a message that has some attached."""

from dataclasses import replace

from app.reading.layout.page import DocumentPage


def with_one_invoice(
    pages: list[DocumentPage], embedded: list[DocumentPage], notes: list[str]
) -> list[DocumentPage]:
    """`embedded` are the invoices inside attached PDFs. One may come again as an XML file."""
    invoices = embedded + [page for page in pages if page.e_invoice]
    is_single = len(set(map(_values, invoices))) <= 1
    if not is_single:
        notes.append("The message holds several e-invoices, so none of them decides a field.")
    chosen = invoices[0] if invoices and is_single else None
    plain = [page if page is chosen else replace(page, e_invoice=None) for page in pages]
    return plain + (embedded[:1] if is_single else [])


def _values(page: DocumentPage) -> str:
    """The terms, without the other elements that follow them in an XML file's page."""
    return page.text.partition("\n\nOther data\n")[0]
