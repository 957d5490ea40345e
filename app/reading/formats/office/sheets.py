"""Writes a sheet of any kind of workbook as a page."""

from collections.abc import Mapping

from app.reading.layout.page import DocumentPage
from app.reading.pages import page_with_tables
from app.reading.tables.source import SourceCell, SourceRow


def sheet_page(
    title: str,
    rows: Mapping[int, Mapping[int, str]],
    merged: Mapping[tuple[int, int], tuple[int, int]],
) -> DocumentPage:
    """`rows` has the cells with text. `merged` gives a (row, column) its width and height."""
    lines = []
    for number, cells in rows.items():
        if number - 1 not in rows:  # Blank rows part one table from the next.
            lines.append(SourceRow(()))
        line = (SourceCell(cells[c], c, *merged.get((number, c), (1, 1))) for c in sorted(cells))
        lines.append(SourceRow(tuple(line)))
    return page_with_tables([title, tuple(lines)] if rows else [])


def hidden_note(title: str) -> str:
    return f"The hidden sheet {title!r} was left out."


def uncalculated_note(title: str, place: str) -> str:
    return (
        f"Formulas in the sheet {title!r} have no stored result, first in {place}. "
        "Open the file in a spreadsheet program and save it."
    )
