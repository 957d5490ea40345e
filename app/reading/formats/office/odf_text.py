"""Writes the text of OpenDocument elements as it would print with every change accepted."""

import re
from collections.abc import Iterator

from app.reading.formats.office.package import Element, attribute, tag
from app.reading.limits import MAX_TEXT_LENGTH, require_within
from app.reading.raised import write_raised
from app.reading.tables.source import MAX_SPAN, SourceCell, SourceRow, SourceTable

TABLE_MARK = "\0"
"""Stands on each side of a table's number in the text. XML cannot hold this character."""

_CHARACTERS = {"tab": "\t", "line-break": "\n"}
_SKIPPED = {"forms", "desc", "binary-data", "ruby-text", "hidden-paragraph", "event-listeners"}
_UNREAD = {
    "changed-region": "The document has tracked changes. It was read with all of them accepted.",
    "annotation": "The document's comments were not read.",
    "image": "Any text inside the document's pictures was not read.",
    "object": "Charts and other embedded objects were not read.",
}
_ROW_GROUPS = ("table-header-rows", "table-rows", "table-row-group")


class OdfText:
    def __init__(self, *roots: Element) -> None:
        self.notes: list[str] = []
        self.footnotes: list[str] = []
        self.tables: dict[SourceTable, int] = {}
        self.length = 0
        self._styles: dict[str, Element] = {}
        self._controls = {
            attribute(control, "id"): control
            for root in roots
            for control in root.iterfind(".//{*}form/*")
        }
        self.use_styles(*roots)

    def use_styles(self, *roots: Element) -> None:
        self._styles = {attribute(s, "name"): s for root in roots for s in root.iter("{*}style")}

    def setting(self, element: Element, name: str) -> str:
        """A property of the element's style, or of a style that this one is based on."""
        style = self._styles.get(attribute(element, "style-name"))
        for _ in self._styles:  # Bounded, since styles can be based on each other in a circle.
            if style is None:
                break
            if value := next(filter(None, (attribute(group, name) for group in style)), ""):
                return value
            style = self._styles.get(attribute(style, "parent-style-name"))
        return ""

    def text(self, element: Element, before: str = "") -> str:
        """`before` is the paragraph so far, which says what raised digits mean."""
        name = tag(element)
        if name in _UNREAD:
            self.notes.append(_UNREAD[name])
            return ""
        if name in _SKIPPED or not self._is_printed(element):
            return ""
        match name:
            case "p" | "h":
                return self._inline(element, "") + "\n"
            case "s":
                return " " * min(count(element, "c"), 80)
            case "span" if re.match("super|[1-9]", self.setting(element, "text-position")):
                return write_raised(before, self._inline(element, before), self.notes)
            case "note":
                self.footnotes += map(self.text, element.iterfind("{*}note-body"))
                return ""
            case "control":
                return self._control(element)
            # A table that holds another one lays out the page, and is read as its text.
            case "table" if element.find(".//{*}table") is None:
                number = self.tables.setdefault(self._table(element), len(self.tables))
                return f"{TABLE_MARK}{number}{TABLE_MARK}"
            case "table-row":
                return "\t".join(self.text(cell).strip("\n") for cell in element) + "\n"
            case "frame" | "custom-shape":
                inside = "".join(self.text(one) for one in element if tag(one) != "title")
                return inside and f"\n{inside}"
        return _CHARACTERS.get(name) or self._inline(element, before)

    def _inline(self, element: Element, before: str) -> str:
        # White space counts only inside a paragraph.
        is_inline = tag(element) in ("p", "h") or any(
            True for _ in element.iterancestors("{*}p", "{*}h")
        )
        pieces = [_spaced(element.text) if is_inline else ""]
        for inner in element:
            pieces.append(self.text(inner, (before + "".join(pieces[-8:])[-40:])[-40:]))
            pieces.append(_spaced(inner.tail) if is_inline else "")
        return "".join(pieces)

    def _table(self, table: Element) -> SourceTable:
        rows = []
        for row in rows_of(table):
            cells: list[SourceCell] = []
            height = min(count(row, "number-rows-repeated"), MAX_SPAN)
            for first, width, cell in cells_of(row):
                text, width = self.text(cell), min(width, MAX_SPAN)
                self.length += (len(text) + 1) * width * height
                require_within(self.length, MAX_TEXT_LENGTH, "characters")
                spans = [
                    min(count(cell, f"number-{n}-spanned"), MAX_SPAN) for n in ("columns", "rows")
                ]
                cells += (SourceCell(text, c, *spans) for c in range(first, first + width))
            group = row.getparent()
            is_heading = group is not None and tag(group) == "table-header-rows"
            rows += [SourceRow(tuple(cells), is_heading)] * height
        return tuple(rows)

    def _control(self, element: Element) -> str:
        control = self._controls.get(attribute(element, "control"))
        if control is not None and tag(control) in ("checkbox", "radio"):
            state = attribute(control, "current-state") or attribute(control, "current-selected")
            return "[x]" if state in ("checked", "true") else "[ ]"
        return attribute(control, "current-value")

    def _is_printed(self, element: Element) -> bool:
        is_text = tag(element) in ("p", "h", "span")
        if (
            attribute(element, "display") == "none"
            or attribute(element, "is-hidden") == "true"
            or (is_text and self.setting(element, "display") == "none")
        ):
            self.notes.append("Hidden text was left out.")
            return False
        if is_text and self.setting(element, "text-line-through-style") not in ("", "none"):
            self.notes.append("Text that is struck through was left out.")
            return False
        return True


def rows_of(table: Element) -> Iterator[Element]:
    for inner in table:
        if tag(inner) == "table-row":
            yield inner
        elif tag(inner) in _ROW_GROUPS:
            yield from rows_of(inner)


def cells_of(row: Element) -> Iterator[tuple[int, int, Element]]:
    """Each cell that no merged one covers, with its column and how often it is repeated."""
    column = 0
    for cell in row.iterchildren("{*}table-cell", "{*}covered-table-cell"):
        width = count(cell, "number-columns-repeated")
        if tag(cell) == "table-cell":
            yield column, width, cell
        column += width


def count(element: Element, name: str) -> int:
    return max(int(attribute(element, name) or 1), 1)


def _spaced(text: str | None) -> str:
    return re.sub(r"[ \t\r\n]+", " ", text or "").replace("\xad", "")
