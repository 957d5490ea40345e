"""Detects a file's format from its content. Names and declared types are often wrong."""

import re
from enum import Enum, auto

from onrecord.errors import Code, RefusalError


class Format(Enum):
    TEXT = auto()
    PDF = auto()
    IMAGE = auto()
    OFFICE = auto()
    HTML = auto()
    EMAIL = auto()
    E_INVOICE = auto()
    COMPOUND = auto()
    """An Outlook message, or a file of Office 97-2003."""


_HEAD_BYTES = 65536
_PDF = re.compile(rb"%PDF-\d\.\d")
_PDF_OBJECT = re.compile(rb"\d+ \d+ obj\b")
_IMAGE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP|BM....\0{4}"
    rb"|\0...ftyp(?:avi[fs]|he[iv].|m[is]f1)",
    re.DOTALL,
)
_OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_UNSUPPORTED = {
    rb"\{\\rtf": ("an RTF file", "Save it as DOCX or PDF."),
    rb"%!PS": ("a PostScript file", "Convert it to PDF."),
    rb"\x1f\x8b|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY": ("an archive", "Unpack it first."),
}
_PROLOGUE = re.compile(r"(?:\s+|<\?xml[^>]*>|<!--.*?-->)*+", re.DOTALL)
_HTML_PAGE = re.compile(r"<(?:!doctype\s+html|html|head|body|meta)[\s>]", re.IGNORECASE)
_HTML_FRAGMENT = re.compile(
    r"<(?:div|p|table|h[1-6]|ul|ol|span|section|article|main|center|style|title|font|pre)[\s>]"
    r".*</\w+>",
    re.IGNORECASE | re.DOTALL,
)
_INVOICE_NAMESPACE = re.compile(
    r"""xmlns[\w:.-]*\s*=\s*["']urn:(?:oasis:names:specification:ubl:schema:xsd:"""
    r"(?:Invoice|CreditNote)-2|un:unece:uncefact:data:standard:CrossIndustryInvoice:100"
    r"|ferd:CrossIndustryDocument:)"
)
_HEADERS = re.compile(r"(?:From [^\n]*\n)?(?:[!-9;-~]+:[^\n]*\n(?:[ \t][^\n]*\n)*+)++")
# A letter may start with From, To and Date as well. Only a mail program writes these.
_MAIL_HEADER = re.compile(
    r"^(?:mime-version: *1|message-id:\s*<|received:\s*(?:from|by) .*[.:]|return-path: *<"
    r"|content-type: *\w+/|subject: *=\?)",
    re.IGNORECASE | re.MULTILINE,
)


def detect_format(data: bytes) -> Format:
    """Returns the file's format. Refuses known formats that have no reader."""
    head = data[:_HEAD_BYTES]
    if _IMAGE.match(head):
        return Format.IMAGE
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return Format.OFFICE
    if head.startswith(_OLE):
        return Format.COMPOUND
    for signature, (name, advice) in _UNSUPPORTED.items():
        if re.match(signature, head, re.DOTALL):
            raise unsupported(name, advice)
    # The patterns are ASCII, so without zeros and a byte-order mark they match in any encoding.
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff").decode("latin-1")
    headers = _HEADERS.match(text.lstrip())
    is_message = headers and _MAIL_HEADER.search(headers[0])
    if is_message and not _is_pdf_download(head):
        return Format.EMAIL
    if _PDF.match(head) or (_PDF.search(head, 0, 1024) and _PDF_OBJECT.search(head)):
        return Format.PDF
    if _is_html(text):
        return Format.HTML
    is_invoice = text.lstrip().startswith("<") and _INVOICE_NAMESPACE.search(text)
    return Format.E_INVOICE if is_invoice else Format.TEXT


def unsupported(name: str, advice: str) -> RefusalError:
    return RefusalError(Code.UNSUPPORTED_FORMAT, f"it is {name}, which cannot be read. {advice}")


def _is_pdf_download(head: bytes) -> bool:
    """Whether a PDF was saved with its HTTP response headers in front."""
    return bool(_PDF.search(head, 0, 1024)) and b"boundary=" not in head[:1024]


def _is_html(text: str) -> bool:
    markup = _PROLOGUE.sub("", text, count=1)
    return bool(_HTML_PAGE.match(markup) or _HTML_FRAGMENT.match(markup))
