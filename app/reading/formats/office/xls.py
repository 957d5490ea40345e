"""Reads Excel 97-2003 workbooks with xlrd, and writes their cells as those of XLSX are written."""

import io
import struct
from itertools import pairwise

import xlrd
from xlrd.compdoc import CompDocError

from app.reading.formats.compound import damaged, encrypted
from app.reading.formats.office.sheets import hidden_note, sheet_page
from app.reading.formats.office.xlsx_numbers import BUILT_IN_FORMATS, format_number
from app.reading.limits import MAX_PAGES, MAX_TEXT_LENGTH, require_within
from app.reading.pages import join_pages
from app.reading.raised import write_raised
from app.reading.result import Reading
from app.reading.tables.source import MAX_SPAN

_SUPERSCRIPT = 1


def read_xls(data: bytes) -> Reading:
    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
        )
    except (xlrd.XLRDError, CompDocError, struct.error, LookupError, AssertionError) as error:
        raise (encrypted() if "encrypted" in str(error) else damaged()) from None
    require_within(book.nsheets, MAX_PAGES, "sheets")
    # xlrd's own table of built-in formats has a dollar where Excel shows the viewer's currency.
    codes = BUILT_IN_FORMATS | {one.format_key: one.format_str for one in book.format_list}
    pages, notes, length = [], [], 0
    for sheet in book.sheets():
        if sheet.visibility:
            notes.append(hidden_note(sheet.name))
            continue
        rows = {}
        for row in range(sheet.nrows):
            texts = (_cell(sheet, row, c, codes, notes) for c in range(sheet.row_len(row)))
            if cells := {c: " ".join(t.split()) for c, t in enumerate(texts) if t.strip()}:
                rows[row] = cells
                length += sum(len(text) + 1 for text in cells.values())
                require_within(length, MAX_TEXT_LENGTH, "characters")
        merged = {
            (top, left): (min(max(right - left, 1), MAX_SPAN), max(bottom - top, 1))
            for top, bottom, left, right in sheet.merged_cells
        }
        pages.append(sheet_page(sheet.name, rows, merged))
    return join_pages(pages, "application/vnd.ms-excel", f"xls/1 xlrd/{xlrd.__VERSION__}", notes)


def _cell(
    sheet: xlrd.sheet.Sheet, row: int, column: int, codes: dict[int, str], notes: list[str]
) -> str:
    cell, book = sheet.cell(row, column), sheet.book
    match cell.ctype:
        case xlrd.XL_CELL_NUMBER | xlrd.XL_CELL_DATE:
            code = codes.get(book.xf_list[cell.xf_index].format_key, "General")
            return format_number(repr(cell.value), code, bool(book.datemode))
        case xlrd.XL_CELL_BOOLEAN:
            return "TRUE" if cell.value else "FALSE"
        case xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code.get(cell.value, "#N/A"))
    runs = [(0, None), *sheet.rich_text_runlist_map.get((row, column), ()), (None, None)]
    text = ""
    for (start, font), (end, _) in pairwise(runs):
        piece = cell.value[start:end]
        is_raised = font is not None and book.font_list[font].escapement == _SUPERSCRIPT
        text += write_raised(text, piece, notes) if is_raised else piece
    return text
