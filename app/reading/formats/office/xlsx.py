"""Reads Excel workbooks: a page for each sheet, a line for each row and a tab between cells.

Hand-written, because neither openpyxl 3.1 nor python-calamine 0.11 applies number formats: both
return 42 and 0.19 for cells that show `000042` and `19%`, and calamine does not expose the format.
Both return a formula with no stored result as an empty cell. openpyxl's streaming mode also lacks
merged ranges and fills in absent cells: with only A1 and XFD1048576 set, it took 0.9 s of CPU time
for the first 2,000 of a million rows, where this reader takes 1 ms for the sheet.
"""

import re
from dataclasses import dataclass, replace

from app.reading.formats.office.package import Element, Package, attribute, child, tag
from app.reading.formats.office.sheets import hidden_note, sheet_page, uncalculated_note
from app.reading.formats.office.xlsx_numbers import BUILT_IN_FORMATS, format_number
from app.reading.layout.page import DocumentPage
from app.reading.limits import MAX_PAGES, MAX_TEXT_LENGTH, require_within
from app.reading.pages import join_pages
from app.reading.raised import write_raised
from app.reading.result import Reading
from app.reading.tables.source import MAX_SPAN

_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_RANGE = re.compile(r"([A-Z]+)(\d+):([A-Z]+)(\d+)")


@dataclass
class _Workbook:
    strings: list[str]
    formats: list[str]
    date1904: bool
    notes: list[str]
    length: int = 0


def read_xlsx(package: Package, main: str, root: Element) -> Reading:
    tables = package.related(main, "sharedStrings").values()
    notes: list[str] = []
    workbook = _Workbook(
        [_string(item, notes) for name in tables for item in package.stream(name, "si")],
        [f for name in package.related(main, "styles").values() for f in _formats(package, name)],
        attribute(child(root, "workbookPr"), "date1904") in ("1", "true"),
        notes,
    )
    parts = package.related(main, "worksheet")
    require_within(len(parts), MAX_PAGES, "sheets")
    pages = []
    for sheet in root.iterfind("{*}sheets/{*}sheet"):
        title, part = sheet.get("name", ""), parts.get(attribute(sheet, "id"))
        if sheet.get("state", "visible") != "visible":
            workbook.notes.append(hidden_note(title))
        elif part:
            pages.append(_sheet(package, part, title, workbook))
    return join_pages(pages, _MEDIA_TYPE, "xlsx/2", workbook.notes)


def _sheet(package: Package, part: str, title: str, workbook: _Workbook) -> DocumentPage:
    rows: dict[int, dict[int, str]] = {}
    merged: dict[tuple[int, int], tuple[int, int]] = {}
    uncalculated, number = [], 0
    for row in package.stream(part, "row", "mergeCell"):
        if corners := _RANGE.fullmatch(row.get("ref", "")):
            left, top, right, bottom = corners.groups()
            width = min(_column(right) - _column(left) + 1, MAX_SPAN)
            merged[int(top), _column(left)] = max(width, 1), int(bottom) - int(top) + 1
        number = max(int(row.get("r", "0")), number + 1)
        cells, column = {}, 0
        for cell in row.iterfind("{*}c"):
            column = _column(cell.get("r", "")) or column + 1
            if len(cell) and (text := _cell(cell, workbook)):
                cells[column] = " ".join(text.split())
                workbook.length += len(text) + 1
            elif child(cell, "f") is not None and cell.get("t") != "str":
                uncalculated.append(cell.get("r", "?"))
        require_within(workbook.length, MAX_TEXT_LENGTH, "characters")
        if cells:
            rows[number] = cells
    if uncalculated:
        workbook.notes.append(uncalculated_note(title, uncalculated[0]))
    if any(len(package.xml(name)) for name in package.related(part, "drawing").values()):
        workbook.notes.append(f"Pictures and text boxes in the sheet {title!r} were not read.")
    return replace(sheet_page(title, rows, merged), is_unread=bool(uncalculated))


def _cell(cell: Element, workbook: _Workbook) -> str:
    kind, value = cell.get("t", "n"), cell.findtext("{*}v") or ""
    if (inline := child(cell, "is")) is not None:
        return _string(inline, workbook.notes)
    if not value.strip():
        return ""
    match kind:
        case "s":
            return workbook.strings[int(value)]
        case "b":
            return "TRUE" if value in ("1", "true") else "FALSE"
        case "d":
            return re.sub(r"T00:00:00(\.0+)?Z?$", "", value)
        case "n":
            style = int(cell.get("s", "0"))
            code = workbook.formats[style] if style < len(workbook.formats) else "General"
            return format_number(value, code, workbook.date1904)
    return value


def _string(item: Element, notes: list[str]) -> str:
    """Shared or inline text, without the pronunciation guides (`rPh`) of Japanese."""
    text = ""
    for part in item:
        if tag(part) == "t":
            text += part.text or ""
        elif tag(part) == "r":
            is_raised = attribute(child(part, "rPr", "vertAlign"), "val") == "superscript"
            piece = part.findtext("{*}t") or ""
            text += write_raised(text, piece, notes) if is_raised else piece
    return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text)


def _formats(package: Package, name: str) -> list[str]:
    styles = package.xml(name)
    codes = BUILT_IN_FORMATS | {
        int(custom.get("numFmtId", "0")): custom.get("formatCode", "General")
        for custom in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    ids = (int(style.get("numFmtId", "0")) for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return [codes.get(number, "General") for number in ids]


def _column(reference: str) -> int:
    number = 0
    for letter in reference.rstrip("0123456789").upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number
