"""Reads web pages and HTML mail as the text that a browser shows. Nothing is fetched or run."""

import codecs
import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from app.reading.decoding import ENCODINGS, codec_name, decode
from app.reading.limits import MAX_TEXT_LENGTH, require_within
from app.reading.pages import join_pages, plain_page
from app.reading.result import Reading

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


_LINE, _CELL, _ROW, _WORD = _Break("line"), _Break("cell"), _Break("row"), _Break("word")


def read_html(data: bytes, charset: str | None) -> Reading:
    decoded = decode(data, charset or _declared_charset(data), _ENCODINGS)
    notes = list(decoded.notes)
    root = LexborHTMLParser(decoded.text).root
    text = _join(_pieces(root, notes)) if root else ""
    return join_pages([plain_page(text)], "text/html", "html/2", notes)


def _declared_charset(data: bytes) -> str | None:
    # The HTML standard ranks a byte-order mark above the declaration.
    found = None if data.startswith(codecs.BOM_UTF8) else _DECLARATION.search(data, 0, 16384)
    name = codec_name(found[1].decode()) if found else None
    # A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    return None if name is None or name.startswith(("utf-16", "utf-32")) else name


def _pieces(root: LexborNode, notes: list[str]) -> Iterator[str]:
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
        elif node.is_element_node and _is_shown(node, notes):
            if node.tag in ("br", "input", "select"):
                yield from ("\n",) if node.tag == "br" else (_WORD, _form_value(node), _WORD)
                continue
            if node.tag in ("td", "th"):
                stack.append((_CELL, False))
            elif node.tag in _BLOCKS:
                yield _LINE
                stack.append((_ROW if node.tag == "tr" else _LINE, False))
            stack.append((node.first_child, is_verbatim or node.tag in ("pre", "textarea")))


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


def _join(pieces: Iterator[str]) -> str:
    written: list[str] = []
    breaks: list[_Break] = []
    length = 0
    for piece in pieces:
        if isinstance(piece, _Break):
            breaks.append(piece)
        elif piece:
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
