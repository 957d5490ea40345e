"""Reads Word documents as they would print with every tracked change accepted."""

from app.reading.formats.office.docx_numbering import Numbering
from app.reading.formats.office.package import Element, Package, attribute, child, tag
from app.reading.pages import join_pages, plain_page
from app.reading.result import Reading

_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_TICK_BOXES = {"F0FE": "[x]", "F0FD": "[x]", "F078": "[x]", "F0A8": "[ ]", "F06F": "[ ]"}
_SKIPPED = {"pPr", "rPr", "tblPr", "trPr", "tcPr", "sdtPr", "rt", "posOffset"}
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
    return join_pages([plain_page("\n\n".join(texts))], _MEDIA_TYPE, "docx/1", extractor.notes)


class _TextExtractor:
    def __init__(self, numbering: Numbering) -> None:
        self._numbering = numbering
        self.notes: dict[str, None] = {}

    def text(self, element: Element) -> str:
        name = tag(element)
        if name in _NOTES:
            self.notes[_NOTES[name]] = None
        match name:
            case "t":
                return element.text or ""
            case "del" | "moveFrom":
                return ""
            case "r":
                return self._children_text(element) if self._is_printed(element) else ""
            case "p":
                return self._paragraph(element)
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

    def _paragraph(self, paragraph: Element) -> str:
        text = self._children_text(paragraph)
        if child(paragraph, "pPr", "rPr", "del") is not None:  # Merged with the next paragraph.
            self.notes[_TRACKED] = None
            return text
        return f"{self._numbering.label(paragraph)}{text}\n"

    def _row(self, row: Element) -> str:
        if child(row, "trPr", "del") is not None:
            self.notes[_TRACKED] = None
            return ""
        return self._children_text(row).removesuffix("\t") + "\n"

    def _is_printed(self, run: Element) -> bool:
        for setting in run.iterfind("{*}rPr/*"):
            if tag(setting) in _UNPRINTED and _is_on(setting):
                self.notes[_UNPRINTED[tag(setting)]] = None
                return False
        return True


def _is_on(setting: Element | None) -> bool:
    return setting is not None and attribute(setting, "val") not in ("0", "false", "off")
