"""Reads OpenDocument text (ODT) and spreadsheets (ODS), as DOCX and XLSX are read."""

from dataclasses import replace

from app.reading.formats.compound import encrypted
from app.reading.formats.detect import unsupported
from app.reading.formats.office.odf_numbers import write_value
from app.reading.formats.office.odf_text import TABLE_MARK, OdfText, cells_of, count, rows_of
from app.reading.formats.office.package import Element, Package, attribute, child, tag
from app.reading.formats.office.sheets import hidden_note, sheet_page, uncalculated_note
from app.reading.layout.page import DocumentPage
from app.reading.limits import MAX_PAGES, MAX_TEXT_LENGTH, require_within
from app.reading.pages import join_pages, page_with_tables
from app.reading.result import Reading
from app.reading.tables.source import MAX_SPAN

_MEDIA_TYPE = "application/vnd.oasis.opendocument"
_MANIFEST = "META-INF/manifest.xml"


def read_odf(package: Package) -> Reading:
    if _MANIFEST in package and package.xml(_MANIFEST).find(".//{*}encryption-data") is not None:
        raise encrypted()
    if "content.xml" not in package:
        raise unsupported("an EPUB book, or a package like it", "Save it as PDF.")
    content = package.xml("content.xml")
    styles = [package.xml("styles.xml")] if "styles.xml" in package else []
    if (body := child(content, "body", "text")) is not None:
        return _read_text(body, content, styles)
    if (body := child(content, "body", "spreadsheet")) is not None:
        return _read_sheets(body, OdfText(*styles, content))
    raise unsupported("a presentation or drawing", "Save it as PDF.")


def _read_text(body: Element, content: Element, styles: list[Element]) -> Reading:
    writer = OdfText(*styles, content)
    main = writer.text(body)
    # The two files number their automatic styles alike, and headers use those of their own.
    writer.use_styles(*styles)
    margins = [one for root in styles for one in root.iterfind(".//{*}master-page/*")]
    shown = [one for one in margins if attribute(one, "display") != "false"]
    headers, footers = (
        [writer.text(one) for one in shown if tag(one).startswith(kind)]
        for kind in ("header", "footer")
    )
    texts = dict.fromkeys(t.strip("\n") for t in (*headers, main, *writer.footnotes, *footers))
    tables, pieces = list(writer.tables), "\n\n".join(texts).split(TABLE_MARK)
    blocks = (tables[int(piece)] if index % 2 else piece for index, piece in enumerate(pieces))
    return join_pages([page_with_tables(blocks)], f"{_MEDIA_TYPE}.text", "odt/1", writer.notes)


def _read_sheets(body: Element, writer: OdfText) -> Reading:
    sheets = body.findall("{*}table")
    require_within(len(sheets), MAX_PAGES, "sheets")
    pages = []
    for sheet in sheets:
        if writer.setting(sheet, "display") == "false":
            writer.notes.append(hidden_note(attribute(sheet, "name")))
        else:
            pages.append(_sheet(sheet, writer))
    return join_pages(pages, f"{_MEDIA_TYPE}.spreadsheet", "ods/1", writer.notes)


def _sheet(sheet: Element, writer: OdfText) -> DocumentPage:
    title = attribute(sheet, "name")
    rows: dict[int, dict[int, str]] = {}
    merged: dict[tuple[int, int], tuple[int, int]] = {}
    number, uncalculated = 1, []
    for row in rows_of(sheet):
        cells: dict[int, str] = {}
        height = count(row, "number-rows-repeated")
        for column, width, cell in cells_of(row):
            shown = " ".join(writer.text(line) for line in cell.iterfind("{*}p"))
            if text := write_value(cell, " ".join(shown.split())):
                # Counted before it is repeated, since one cell can stand for billions.
                writer.length += (len(text) + 1) * width * height
                require_within(writer.length, MAX_TEXT_LENGTH, "characters")
                cells |= dict.fromkeys(range(column, column + width), text)
                across = min(count(cell, "number-columns-spanned"), MAX_SPAN)
                merged[number, column] = across, count(cell, "number-rows-spanned")
            elif attribute(cell, "formula") and not len(cell):
                uncalculated.append(f"row {number}")
        if cells:
            rows |= dict.fromkeys(range(number, number + height), cells)
        number += height
    if uncalculated:
        writer.notes.append(uncalculated_note(title, uncalculated[0]))
    if next(sheet.iter("{*}frame", "{*}custom-shape"), None) is not None:
        writer.notes.append(f"Pictures and text boxes in the sheet {title!r} were not read.")
    return replace(sheet_page(title, rows, merged), is_unread=bool(uncalculated))
