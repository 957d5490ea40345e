"""Reads e-mail. The message is page 1, and the pages of its attachments follow."""

import email
import email.policy
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from email.errors import CloseBoundaryNotFoundDefect, HeaderParseError, StartBoundaryNotFoundDefect
from email.header import Header, decode_header
from email.message import Message

from app.reading.decoding import codec_name, decode
from app.reading.formats.detect import Format, detect_format
from app.reading.formats.einvoice.attached import with_one_invoice
from app.reading.formats.html import read_html
from app.reading.formats.mailbox import MAILBOX, is_mailbox, split_mailbox
from app.reading.layout.page import DocumentPage
from app.reading.limits import MAX_ATTACHMENTS, MAX_PAGES, MAX_TEXT_LENGTH, require_within
from app.reading.pages import join_pages, plain_page, split_pages
from app.reading.result import Reading
from onrecord.errors import Code, RefusalError

Reader = Callable[[bytes, str | None], Reading]

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_SIGNATURES = ("pkcs7-signature", "pgp-signature", "pgp-keys")
_LOGO_BYTES = 50_000
"""An inline image smaller than this is a logo, not a photo of a document."""


@dataclass
class _Mail:
    read: Reader
    pages: list[DocumentPage] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    readers: list[str] = field(default_factory=lambda: ["email/3"])
    num_attachments: int = 0
    has_several_messages: bool = False
    embedded_invoices: list[DocumentPage] = field(default_factory=list)


def read_mail(data: bytes, read: Reader) -> Reading:
    """`read` reads an attachment, given its content and its declared charset."""
    mail = _Mail(read)
    _add_file(mail, data)
    pages = with_one_invoice(mail.pages, mail.embedded_invoices, mail.notes)
    media_type = MAILBOX if mail.has_several_messages else "message/rfc822"
    return join_pages(pages, media_type, " ".join(dict.fromkeys(mail.readers)), mail.notes)


def _add_file(mail: _Mail, data: bytes) -> None:
    for number, message in enumerate(split_mailbox(data) if is_mailbox(data) else [data], 1):
        if number > 1:
            mail.has_several_messages = True
            mail.notes.append(f"Message {number} starts on page {len(mail.pages) + 1}.")
            require_within(len(mail.pages) + 1, MAX_PAGES, "pages")
        _add_message(mail, parse_message(message))


def parse_message(data: bytes) -> Message:
    if b"\0" in data[:4] or not data[:4].isascii():  # Saved again as UTF-16, or with a BOM.
        data = decode(data).text.encode()
    # The newer policies raise on malformed headers, of which real mail has many.
    return email.message_from_bytes(data.lstrip(), policy=email.policy.compat32)


def require_unencrypted(message: Message) -> None:
    if message.get_content_type() == "multipart/encrypted" or (
        message.get_param("smime-type") == "enveloped-data"
    ):
        detail = "the message is encrypted. Open it in a mail program and save it decrypted."
        raise RefusalError(Code.ENCRYPTED, detail)


def is_cut_short(message: Message) -> bool:
    cut = (CloseBoundaryNotFoundDefect, StartBoundaryNotFoundDefect)
    return any(isinstance(defect, cut) for defect in message.defects)


def is_logo(part: Message) -> bool:
    is_inline = part.get_content_maintype() == "image" and bool(part["Content-ID"])
    return is_inline and len(content_of(part)) < _LOGO_BYTES


def _add_message(mail: _Mail, message: Message) -> None:
    require_unencrypted(message)
    headers = [f"{name}: {_header(message[name])}" for name in _HEADERS if message[name]]
    attachments = list(attachments_of(message))
    names = [f"Attachment: {name_of(part)}" for part in attachments if part.get_filename()]
    text = "\n".join([*headers, *names, "", _body(message, mail.notes)])
    if is_cut := is_cut_short(message):
        mail.notes.append("The message is cut short, so text or attachments may be missing.")
    mail.pages.append(replace(plain_page(text), is_unread=is_cut))
    mail.num_attachments += len(attachments)
    require_within(mail.num_attachments, MAX_ATTACHMENTS, "attachments")
    for part in attachments:
        _add_attachment(mail, part)
        require_within(len(mail.pages), MAX_PAGES, "pages")
        require_within(sum(len(page.text) for page in mail.pages), MAX_TEXT_LENGTH, "characters")


def _add_attachment(mail: _Mail, part: Message) -> None:
    name, content = name_of(part), content_of(part)
    if is_logo(part):
        mail.notes.append("Small pictures in the body of the message were not read.")
        return
    mail.notes.append(f"The attachment {name} starts on page {len(mail.pages) + 1}.")
    try:
        if not (content or part.is_multipart() or part.get_content_maintype() == "text"):
            raise RefusalError(Code.EMPTY, "the message holds only its name, or a link to it.")
        if part.is_multipart():
            _add_message(mail, parts_of(part)[0])
            return
        if detect_format(content) is Format.EMAIL:
            _add_file(mail, content)
            return
        reading = mail.read(content, charset_of(part))
    except RefusalError as refusal:
        mail.notes.append(f"The attachment {name} is unread: {refusal.detail}")
        mail.pages.append(DocumentPage(is_unread=True))
        return
    for page in split_pages(reading):
        is_embedded = page.e_invoice and page.e_invoice.is_embedded
        (mail.embedded_invoices if is_embedded else mail.pages).append(page)
    mail.notes += (f"In the attachment {name}: {note}" for note in reading.notes)
    mail.readers += reading.reader.split()


def _body(part: Message, notes: list[str]) -> str:
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        texts = [_body(inner, notes) for inner in parts_of(part)]
        if part.get_content_subtype() != "alternative" or not texts:
            return "\n\n".join(texts)
        # Prefer the plain version, unless it is a stub that points to the HTML one.
        longest = max(texts, key=lambda text: len(text.split()))
        return texts[0] if 1.5 * len(texts[0].split()) >= len(longest.split()) else longest
    if not is_body(part):
        return ""
    if part.get_content_subtype() == "html":
        page = read_html(content_of(part), charset_of(part))
        notes += page.notes
        return page.text
    decoded = decode(content_of(part), charset_of(part))
    notes += decoded.notes
    if str(part.get_param("format")).lower() == "flowed":  # RFC 3676
        separator = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        return re.sub(r"(?<!^--) \n(?=[^\n>])", separator, decoded.text, flags=re.MULTILINE)
    return decoded.text


def attachments_of(part: Message) -> Iterator[Message]:
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        for inner in parts_of(part):
            yield from attachments_of(inner)
    elif not is_body(part) and not part.get_content_subtype().endswith(_SIGNATURES):
        yield part


def is_body(part: Message) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and part.get_content_disposition() != "attachment" and not part.get_filename()


def parts_of(part: Message) -> list[Message]:
    return [inner for inner in part.get_payload() if isinstance(inner, Message)]


def content_of(part: Message) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def charset_of(part: Message) -> str | None:
    return codec_name(part.get_content_charset() or "")


def name_of(part: Message) -> str:
    return _header(part.get_filename() or f"({part.get_content_type()})")


def _header(value: str | Header) -> str:
    try:
        words = [
            decode(word, codec_name(charset or "")).text if isinstance(word, bytes) else word
            for word, charset in decode_header(value)
        ]
    except (HeaderParseError, RefusalError):
        words = [str(value)]
    return " ".join("".join(words).split())
