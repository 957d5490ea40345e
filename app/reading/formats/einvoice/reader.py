"""Writes an e-invoice's XML as a page of text, and records where each business term stands."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, takewhile

from lxml import etree

from app.reading.business_terms import (
    CREDIT_NOTE_CODES,
    E_INVOICE_READER,
    GROUPS,
    TERMS,
    EInvoice,
    Kind,
    Place,
)
from app.reading.formats.einvoice.syntax import ROOTS, ZUGFERD_1_NAMES, Syntax
from app.reading.layout.page import DocumentPage
from app.reading.limits import MAX_TEXT_LENGTH, require_within
from app.reading.pages import join_pages
from app.reading.result import Reading
from onrecord.errors import Code, RefusalError

Element = etree._Element
_SIGNATURE = "{http://www.w3.org/2000/09/xmldsig#}Signature"
# CII writes 20240304, and UBL may add a time zone.
_DATE = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)(?:Z|[+-]\d\d:\d\d|T[\d:.Z+-]+)?", re.ASCII)
_WORD_START = re.compile("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def read_e_invoice(data: bytes) -> Reading | None:
    """None if the XML holds no invoice."""
    notes: list[str] = []
    page = invoice_page(data, notes, is_embedded=False)
    return join_pages([page], "application/xml", E_INVOICE_READER, notes) if page else None


def invoice_page(data: bytes, notes: list[str], *, is_embedded: bool) -> DocumentPage | None:
    # A Peppol envelope has the invoice inside it.
    found = list(islice(_parse(data).iter(*ROOTS), 2))
    if not found:
        return None
    if len(found) > 1:
        detail = "the XML holds several invoices. Save each one as a file of its own."
        raise RefusalError(Code.UNSUPPORTED_FORMAT, detail)
    root, syntax = found[0], ROOTS[found[0].tag]
    etree.strip_elements(root, _SIGNATURE)
    for element in root.iter():
        name = element.tag.rpartition("}")[2]
        element.tag = ZUGFERD_1_NAMES.get(name, name)
    writer = _PageWriter(root, syntax)
    writer.write_title()
    terms = {term: places for term in TERMS if (places := writer.write_term(term))}
    groups = {group: rows for group in GROUPS if (rows := writer.write_group(group))}
    # A PDF's own pages show the rest.
    if not is_embedded:
        writer.write_other_elements(notes)
    invoice = EInvoice(syntax=syntax.name, is_embedded=is_embedded, terms=terms, groups=groups)
    return DocumentPage("".join(writer.pieces), e_invoice=invoice)


def _parse(data: bytes) -> Element:
    """Nothing is fetched or expanded. `huge_tree` admits an attached file of over 10 MB."""
    parser = etree.XMLParser(
        resolve_entities=False, huge_tree=True, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(data.lstrip(b" \t\r\n"), parser)
    except etree.XMLSyntaxError as error:
        detail = (
            f"the e-invoice's XML is damaged or cut short at line {error.lineno}, or is not in the "
            "encoding that it declares. Fetch or export it again."
        )
        raise RefusalError(Code.CORRUPT, detail) from None
    if root.getroottree().docinfo.internalDTD is not None:
        detail = "the e-invoice's XML has a DOCTYPE, which could change its values. Remove that."
        raise RefusalError(Code.UNSUPPORTED_FORMAT, detail)
    return root


class _PageWriter:
    def __init__(self, root: Element, syntax: Syntax) -> None:
        self.pieces: list[str] = []
        self._root, self._syntax, self._length = root, syntax, 0
        self._written: set[Element] = set()
        self._currency = ""
        self._currency = next(iter(self._values(root, syntax.terms["BT-5"])), "")

    def write_title(self) -> None:
        codes = self._values(self._root, self._syntax.terms["BT-3"])
        is_credit = self._root.tag == "CreditNote" or not CREDIT_NOTE_CODES.isdisjoint(codes)
        self._write(f"{'Credit note' if is_credit else 'Invoice'} in {self._syntax.name} XML")

    def write_term(self, term: str) -> tuple[Place, ...]:
        places = []
        for value in self._values(self._root, self._syntax.terms[term], TERMS[term].kind):
            self._write(f"\n{TERMS[term].label}: ")
            places.append(self._write(value))
        return tuple(places)

    def write_group(self, group: str) -> tuple[dict[str, Place], ...]:
        """Writes a table, without the columns that no row uses."""
        path, paths = self._syntax.groups[group]
        rows = [
            {term: found[0] for term in paths if (found := self._values(row, paths[term]))}
            for row in self._find(self._root, path)
            if isinstance(row, Element)
        ]
        columns = [term for term in GROUPS[group] if any(term in row for row in rows)]
        if columns:
            self._write("\n\n" + "\t".join(GROUPS[group][term].label for term in columns))
        return tuple(dict(self._write_row(row, columns)) for row in rows if row)

    def write_other_elements(self, notes: list[str]) -> None:
        """What no term covers is written under its elements' names, for a model to read."""
        heading = "\n\nOther data"
        for element in self._root.iter():
            if element.get("mimeCode"):
                notes.append("Files attached inside the XML were not read.")
            elif element not in self._written and (value := _collapsed(element.text)):
                parents = takewhile(lambda one: one is not self._root, element.iterancestors())
                names = [one.tag for one in (element, *islice(parents, 2))][::-1]
                self._write(f"{heading}\n{_WORD_START.sub(' ', ' / '.join(names))}: {value}")
                heading = ""

    def _write_row(self, row: dict[str, str], columns: list[str]) -> Iterator[tuple[str, Place]]:
        separator = "\n"
        for term in columns:
            if term in row:
                self._write(separator)
                yield term, self._write(row[term])
                separator = ""
            separator += "\t"

    def _values(self, parent: Element, paths: Sequence[str], kind: Kind = "text") -> list[str]:
        for path in paths:
            found = self._find(parent, path)
            self._written.update(one for one in found if isinstance(one, Element))
            texts = (_collapsed(one if isinstance(one, str) else one.text) for one in found)
            if values := [_iso_date(text) if kind == "date" else text for text in texts if text]:
                return list(dict.fromkeys(values))
        return []

    def _find(self, parent: Element, path: str) -> list[Element | str]:
        found = _compiled(path)(parent, currency=self._currency)
        assert isinstance(found, list), "every path selects nodes"
        return [one for one in found if isinstance(one, Element | str)]

    def _write(self, text: str) -> Place:
        self.pieces.append(text)
        self._length += len(text)
        require_within(self._length, MAX_TEXT_LENGTH, "characters")
        return self._length - len(text), self._length


@cache
def _compiled(path: str) -> etree.XPath:
    return etree.XPath(path)


def _collapsed(text: str | None) -> str:
    """One line with no tabs, so that a value cannot pass for another line or cell."""
    return " ".join((text or "").split())


def _iso_date(text: str) -> str:
    parts = _DATE.fullmatch(text)
    return "-".join(parts.groups()) if parts else text
