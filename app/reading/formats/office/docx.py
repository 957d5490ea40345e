"""Reads Word documents as they would print with every tracked change accepted."""

from collections.abc import Iterator

from app.reading.formats.office.docx_numbering import Numbering
from app.reading.formats.office.package import Element, Package, attribute, child, tag
from app.reading.pages import join_pages, page_with_tables
from app.reading.raised import write_raised
from app.reading.result import Reading
from app.reading.tables.source import MAX_SPAN, SourceCell, SourceRow, SourceTable

_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_TICK_BOXES = {"F0FE": "[x]", "F0FD": "[x]", "F078": "[x]", "F0A8": "[ ]", "F06F": "[ ]"}
_SKIPPED = {"pPr", "rPr", "tblPr", "trPr", "tcPr", "sdtPr", "rt", "posOffset"}
_TABLE_MARK = "\0"
"""Stands on each side of a table's number in the text. XML cannot hold this character."""
_TRACKED = "The document has tracked changes. It was read with all of them accepted."
_PICTURES = "Any text inside the document's pictures was not read."
_NOTES = {
    **dict.fromkeys(("ins", "del", "moveFrom", "moveTo"), _TRACKED),
    **dict.fromkeys(("blip", "imagedata"), _PICTURES),
    "altChunk": "Content embedded in another format was not read. Save the file again in Word.",
    "commentReference": "The document's comments were not read.",
}
_UNPRINTED = {
    "vanish": "Hidden text was left out.",
    **dict.fromkeys(("strike", "dstrike"), "Text that is struck through was left out."),
}


def read_docx(package: Package, main: str, root: Element) -> Reading:
    def parts(kind: str) -> list[Element]:
        return [package.xml(name) for name in package.related(main, kind).values()]

    extractor = _TextExtractor(Numbering(parts("numbering"), parts("styles")))
    roots = [*parts("header"), root, *parts("footnotes"), *parts("endnotes"), *parts("footer")]
    # The sections of a document often repeat one header.
    texts = dict.fromkeys(extractor.text(part).strip("\n") for part in roots)
    tables, pieces = list(extractor.tables), "\n\n".join(texts).split(_TABLE_MARK)
    blocks = (tables[int(piece)] if index % 2 else piece for index, piece in enumerate(pieces))
    return join_pages([page_with_tables(blocks)], _MEDIA_TYPE, "docx/2", extractor.notes)


class _TextExtractor:
    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering
        self.notes: list[str] = []
        self.tables: dict[SourceTable, int] = {}
        self._last_text = ""

    def text(self, element: Element) -> str:
        name = tag(element)
        if name in _NOTES:
            self.notes.append(_NOTES[name])
        match name:
            case "t":
                return element.text or ""
            case "del" | "moveFrom":
                return ""
            case "r":
                return self._run(element) if self._is_printed(element) else ""
            case "p":
                return self._paragraph(element)
            # A table that holds another one lays out the page, and is read as its text.
            case "tbl" if element.find(".//{*}tbl") is None:
                number = self.tables.setdefault(self._table(element), len(self.tables))
                return f"{_TABLE_MARK}{number}{_TABLE_MARK}"
            case "tr":
                return self._row(element)
            case "tc":
                return self._children_text(element).strip("\n") + "\t"
            case "txbxContent":
                return "\n" + self._children_text(element)
            case "AlternateContent":  # The same content, once for each version of Word.
                return self.text(element[0]) if len(element) else ""
            case "sym":
                return _TICK_BOXES.get(attribute(element, "char").upper(), "")
            case "checkBox":
                state = "checked" if child(element, "checked") is not None else "default"
                return "[x]" if _is_on(child(element, state)) else "[ ]"
            case "ddList":
                chosen = int(attribute(child(element, "result"), "val", "0"))
                entries = element.findall("{*}listEntry")[chosen : chosen + 1]
                return "".join(attribute(entry, "val") for entry in entries)
        return "" if name in _SKIPPED else _CHARACTERS.get(name) or self._children_text(element)

    def _children_text(self, element: Element) -> str:
        return "".join(map(self.text, element))

    def _run(self, run: Element) -> str:
        text = self._children_text(run)
        if attribute(child(run, "rPr", "vertAlign"), "val") == "superscript":
            text = write_raised(self._last_text, text, self.notes)
        self._last_text = (self._last_text + text)[-40:]
        return text

    def _paragraph(self, paragraph: Element) -> str:
        self._last_text = ""
        text = self._children_text(paragraph)
        if child(paragraph, "pPr", "rPr", "del") is not None:  # Merged with the next paragraph.
            self.notes.append(_TRACKED)
            return text
        return f"{self._numbering.label(paragraph)}{text}\n"

    def _row(self, row: Element) -> str:
        return "" if self._is_deleted(row) else self._children_text(row).removesuffix("\t") + "\n"

    def _table(self, table: Element) -> SourceTable:
        rows = [row for row in table.iter("{*}tr") if not self._is_deleted(row)]
        grid: list[list[SourceCell]] = []
        merged: dict[int, tuple[int, int]] = {}  # For a column, where its last cell is in `grid`.
        for row in rows:
            grid.append([])
            for cell, continues in self._cells(row):
                if continues and cell.column in merged:
                    y, x = merged[cell.column]
                    grid[y][x] = grid[y][x]._replace(row_span=len(grid) - y)
                else:
                    merged[cell.column] = len(grid) - 1, len(grid[-1])
                    grid[-1].append(cell)
        return tuple(
            SourceRow(tuple(cells), _is_on(child(row, "trPr", "tblHeader")))
            for row, cells in zip(rows, grid, strict=True)
        )

    def _cells(self, row: Element) -> Iterator[tuple[SourceCell, bool]]:
        """Each cell, and whether it only continues the one above."""
        column = _count(child(row, "trPr", "gridBefore"), 0)
        for cell in row.iter("{*}tc"):
            text, width = self._children_text(cell), _count(child(cell, "tcPr", "gridSpan"), 1)
            merge = child(cell, "tcPr", "vMerge")
            continues = merge is not None and attribute(merge, "val") != "restart"
            yield SourceCell(text, column, width), continues and not text.strip()
            column += width

    def _is_deleted(self, row: Element) -> bool:
        if is_deleted := child(row, "trPr", "del") is not None:
            self.notes.append(_TRACKED)
        return is_deleted

    def _is_printed(self, run: Element) -> bool:
        for setting in run.iterfind("{*}rPr/*"):
            if tag(setting) in _UNPRINTED and _is_on(setting):
                self.notes.append(_UNPRINTED[tag(setting)])
                return False
        return True


def _count(setting: Element | None, least: int) -> int:
    return min(max(int(attribute(setting, "val") or 0), least), MAX_SPAN)


def _is_on(setting: Element | None) -> bool:
    return setting is not None and attribute(setting, "val") not in ("0", "false", "off")
