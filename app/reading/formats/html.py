"""Reads web pages and HTML mail as the text that a browser shows. Nothing is fetched or run."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from selectolax.lexbor import LexborHTMLParser, LexborNode

from app.reading.decoding import ENCODINGS, codec_name, decode
from app.reading.limits import MAX_TEXT_LENGTH, require_within
from app.reading.pages import join_pages, page_with_tables
from app.reading.raised import is_mark, superscript, write_raised
from app.reading.result import Reading
from app.reading.tables.source import MAX_SPAN, SourceCell, SourceRow, SourceTable

_DECLARATION = re.compile(
    rb"""<(?:meta\b[^<>]{0,200}?charset|\?xml[^<>]{0,200}?encoding)\s*=\s*["']?([\w-]+)""", re.I
)
_ENCODINGS = (*ENCODINGS, "cp1251")
"""A web page, unlike a receipt, usually has enough prose to tell Cyrillic from Western text."""
_INVISIBLE_TAGS = {"script", "style", "template", "svg", "iframe", "datalist", "rt", "rp"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "div"),
    *("dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4"),
    *("h5", "h6", "header", "hr", "legend", "li", "main", "nav", "ol", "p", "pre", "section"),
    *("summary", "table", "title", "tr", "ul"),
}
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_STRUCK = re.compile(r"text-decoration[^;]*line-through", re.I)
# One no-break space belongs to its number or name. Several are padding.
_SPACE = re.compile(r"[ \t\n\r\f\xa0]{2,}|[\t\n\r\f]|\A\xa0\Z")
_IGNORED_INPUTS = ("hidden", "password", "submit", "reset", "button", "image", "file")


class _Break(str):
    """A separator implied by an element. Consecutive ones collapse into one."""


class _Raised(str):
    """The digits of a `sup` element."""


@dataclass
class _Page:
    notes: list[str]
    outer_tables: set[int]
    """The tables that hold other tables. They lay out the page, and are read as its text."""


_LINE, _CELL, _ROW, _WORD = _Break("line"), _Break("cell"), _Break("row"), _Break("word")


def read_html(data: bytes, charset: str | None) -> Reading:
    decoded = decode(data, charset or _declared_charset(data), _ENCODINGS)
    notes = list(decoded.notes)
    root = LexborHTMLParser(decoded.text).root
    blocks = _blocks(root, _Page(notes, _outer_tables(root))) if root else ()
    return join_pages([page_with_tables(blocks)], "text/html", "html/3", notes)


def _outer_tables(root: LexborNode) -> set[int]:
    found = set()
    for table in root.css("table"):
        node = table.parent
        while node is not None and node.tag != "table":
            node = node.parent
        if node is not None:
            found.add(node.mem_id)
    return found


def _blocks(root: LexborNode, page: _Page) -> Iterator[str | SourceTable]:
    for is_text, group in groupby(_pieces(root, page), key=lambda piece: isinstance(piece, str)):
        pieces = list(group)
        yield from (_join(pieces, page.notes),) if is_text else pieces


def _table(table: LexborNode, page: _Page) -> SourceTable:
    rows: list[SourceRow] = []
    # The footer is shown last, wherever it is written.
    for group in sorted(_shown(table, page, "thead", "tbody", "tfoot"), key=_is_footer):
        covered: dict[int, int] = {}  # For a column, the first row below its merged cell.
        for index, row in enumerate(_shown(group, page, "tr")):
            nodes, cells, column = _shown(row, page, "td", "th"), [], 0
            for node in nodes:
                while covered.get(column, 0) > index:
                    column += 1
                width, height = _span(node, "colspan"), _span(node, "rowspan")
                text = _join(_pieces(node.first_child, page), page.notes)
                cells.append(SourceCell(text, column, width, height))
                if height > 1:
                    covered |= dict.fromkeys(range(column, column + width), index + height)
                column += width
            # A total under the rows is often set in `th` for its bold type.
            is_named = group.tag == "thead" or (not rows and all(n.tag == "th" for n in nodes))
            rows.append(SourceRow(tuple(cells), is_named))
    return tuple(rows)


def _is_footer(group: LexborNode) -> bool:
    return group.tag == "tfoot"


def _shown(parent: LexborNode, page: _Page, *tags: str) -> list[LexborNode]:
    return [node for node in parent.iter() if node.tag in tags and _is_shown(node, page.notes)]


def _span(cell: LexborNode, name: str) -> int:
    digits = re.match(r"\s*([0-9]{1,9})", cell.attributes.get(name) or "")
    count = int(digits[1]) if digits else 1
    return min(count or (MAX_SPAN if name == "rowspan" else 1), MAX_SPAN)


def _declared_charset(data: bytes) -> str | None:
    # The HTML standard ranks a byte-order mark above the declaration.
    found = None if data.startswith(codecs.BOM_UTF8) else _DECLARATION.search(data, 0, 16384)
    name = codec_name(found[1].decode()) if found else None
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    return None if name is None or name.startswith(("utf-16", "utf-32")) else name


def _pieces(root: LexborNode | None, page: _Page) -> Iterator[str | SourceTable]:
    # Iterative, since unclosed tags nest deeper than Python's recursion limit.
    stack: list[tuple[LexborNode | _Break | None, bool]] = [(root, False)]
    while stack:
        node, is_verbatim = stack.pop()
        if node is None:
            continue
        if isinstance(node, _Break):
            yield node
            continue
        stack.append((node.next, is_verbatim))
        if node.is_text_node:
            yield from _words(node.text_content or "", is_verbatim)
        elif node.is_element_node and _is_shown(node, page.notes):
            if node.tag == "table" and node.mem_id not in page.outer_tables and _has_columns(node):
                for caption in _shown(node, page, "caption"):
                    yield from (_LINE, *_pieces(caption.first_child, page))
                yield _table(node, page)
                continue
            if node.tag == "sup" and is_mark(mark := node.text().strip()):
                # A link leads to a footnote.
                yield from (_WORD, superscript(mark)) if node.css_first("a") else (_Raised(mark),)
                continue
            if node.tag in ("br", "input", "select"):
                yield from ("\n",) if node.tag == "br" else (_WORD, _form_value(node), _WORD)
                continue
            if node.tag in ("td", "th"):
                stack.append((_CELL, False))
            elif node.tag in _BLOCKS:
                yield _LINE
                stack.append((_ROW if node.tag == "tr" else _LINE, False))
            stack.append((node.first_child, is_verbatim or node.tag in ("pre", "textarea")))


def _has_columns(table: LexborNode) -> bool:
    return table.css_first("td + td, th + td, th + th, td + th") is not None


def _words(text: str, is_verbatim: bool) -> Iterator[str]:
    if is_verbatim:
        yield text
        return
    spaced = _SPACE.sub(" ", text.replace("\xad", ""))
    if spaced.startswith(" "):
        yield _WORD
    yield spaced.strip(" ")
    if spaced.endswith(" "):
        yield _WORD


def _is_shown(node: LexborNode, notes: list[str]) -> bool:
    attributes = node.attributes
    style = attributes.get("style") or ""
    if node.tag in _INVISIBLE_TAGS or "hidden" in attributes or _HIDDEN.search(style):
        return False
    if node.tag in ("del", "s", "strike") or _STRUCK.search(style):
        notes.append("Text that is struck through was left out.")
        return False
    return True


def _form_value(node: LexborNode) -> str:
    if node.tag == "select":
        chosen = node.css("option[selected]") or node.css("option")[:1]
        return ", ".join(option.text().strip() for option in chosen)
    kind = (node.attributes.get("type") or "").lower()
    if kind in ("checkbox", "radio"):
        return "[x]" if "checked" in node.attributes else "[ ]"
    return "" if kind in _IGNORED_INPUTS else node.attributes.get("value") or ""


def _join(pieces: Iterable[str | SourceTable], notes: list[str]) -> str:
    written: list[str] = []
    breaks: list[_Break] = []
    length = 0
    for piece in pieces:
        if isinstance(piece, _Break):
            breaks.append(piece)
        elif piece and isinstance(piece, str):
            if isinstance(piece, _Raised):
                before = "".join(written[-4:]) + " " * bool(breaks)
                piece = write_raised(before, piece, notes)
            if written and not written[-1].endswith("\n") and piece != "\n":
                written.append(_separator(breaks))
            written.append(piece)
            breaks.clear()
            length += len(piece)
            require_within(length, MAX_TEXT_LENGTH, "characters")
    return "".join(written)


def _separator(breaks: list[_Break]) -> str:
    # Paragraphs inside cells do not break the row that the cells are in.
    if _ROW in breaks:
        return "\n"
    if _CELL in breaks:
        return "\t" * breaks.count(_CELL)
    return "\n" if _LINE in breaks else " " * bool(breaks)
