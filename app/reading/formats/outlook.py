"""Turns an Outlook message (.msg, MS-OXMSG) into a standard e-mail message."""

import email.policy
import hashlib
import re
import struct
from email.headerregistry import Address, Group
from email.message import EmailMessage
from email.parser import HeaderParser

from compressed_rtf import decompress
from oxmsg.attachment import Attachment
from oxmsg.domain import constants as mapi
from oxmsg.properties import Properties
from oxmsg.recipient import Recipient
from oxmsg.storage import Storage
from striprtf.striprtf import rtf_to_text

from app.reading.formats.compound import damaged, open_compound
from app.reading.limits import MAX_ATTACHMENTS, require_within

MEDIA_TYPE = "application/vnd.ms-outlook"

# MS-OXMSG 2.4.1: the bytes before a message's properties, at the top and inside an attachment.
_HEADER_BYTES, _EMBEDDED_HEADER_BYTES = 32, 24
_EMBEDDED_MESSAGE = "__substg1.0_3701000D"
_RECIPIENT_TYPES = {"To": 1, "Cc": 2}
_MEDIA_TYPE = re.compile(r"(application|image|text)/([\w.+-]+)", re.ASCII)

_POLICY = email.policy.default.clone(cte_type="7bit")


def as_email(data: bytes) -> bytes:
    """The message in the form of an .eml file. The same file always gives the same bytes."""
    try:
        with open_compound(data) as container:
            message = _message(Storage.from_ole(container), _HEADER_BYTES)
    except (OSError, LookupError, ValueError, OverflowError, struct.error):
        raise damaged() from None
    digest = hashlib.sha256(data).hexdigest()[:32]
    for number, part in enumerate(message.walk()):
        if part.get_content_maintype() == "multipart":
            part.set_boundary(f"={digest}-{number}=")
    return message.as_bytes()


def _message(storage: Storage, header_bytes: int) -> EmailMessage:
    properties = Properties(storage, header_bytes)
    message = EmailMessage(_POLICY)
    message["MIME-Version"] = "1.0"
    for name, value in _headers(storage, properties).items():
        if value:
            message[name] = value
    html = _html(properties)
    text = _text(properties, mapi.PID_BODY) or ("" if html else _rich_text(properties))
    message.set_content(text or html, "plain" if text or not html else "html")
    if text and html:
        message.add_alternative(html, "html")
    attachments = list(storage.iter_attachment_storages())
    require_within(len(attachments), MAX_ATTACHMENTS, "attachments")
    for attachment in attachments:
        _attach(message, attachment)
    return message


def _headers(storage: Storage, properties: Properties) -> dict[str, object]:
    # Only a message that came over the internet has these. They keep the sender's time zone.
    sent = HeaderParser().parsestr(_text(properties, mapi.PID_TRANSPORT_MESSAGE_HEADERS))
    time = properties.date_prop_value(mapi.PID_CLIENT_SUBMIT_TIME)
    sender = _mailboxes(
        _line(properties, mapi.PID_SENDER_NAME),
        _line(properties, mapi.PID_SENDER_SMTP_ADDRESS, mapi.PID_SENDER_EMAIL_ADDRESS),
    )
    recipients = [Recipient(one).properties for one in storage.iter_recipient_storages()]
    return {
        "From": " ".join(sent.get("From", "").split()) or sender,
        **{name: _recipients(recipients, kind) for name, kind in _RECIPIENT_TYPES.items()},
        "Date": " ".join(sent.get("Date", "").split()) or time,
        "Subject": _line(properties, mapi.PID_SUBJECT),
    }


def _recipients(recipients: list[Properties], kind: int) -> list[Address | Group]:
    return [
        mailbox
        for one in recipients
        if (one.int_prop_value(mapi.PID_RECIPIENT_TYPE) or 1) & 0xF == kind
        for mailbox in _mailboxes(
            _line(one, mapi.PID_DISPLAY_NAME),
            _line(one, mapi.PID_SMTP_ADDRESS, mapi.PID_EMAIL_ADDRESS),
        )
    ]


def _mailboxes(name: str, address: str) -> list[Address | Group]:
    """Inside Exchange an address is a directory path. An empty group carries the name alone."""
    user, _, domain = address.rpartition("@")
    if user:
        return [Address("" if name == address else name, user, domain)]
    return [Group(name or address)] if name or address else []


def _html(properties: Properties) -> str:
    if content := properties.binary_prop_value(mapi.PID_HTML):
        return content.decode(properties.body_encoding, "replace").rstrip("\0")
    return _text(properties, mapi.PID_BODY_HTML)


def _rich_text(properties: Properties) -> str:
    if not (packed := properties.binary_prop_value(mapi.PID_RTF_COMPRESSED)):
        return ""
    source = decompress(packed).decode("latin-1").rstrip("\0")
    text: str = rtf_to_text(source, errors="replace")  # type: ignore[no-untyped-call]
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _attach(message: EmailMessage, storage: Storage) -> None:
    attachment = Attachment(storage)
    properties = attachment.properties
    names = mapi.PID_ATTACH_LONG_FILENAME, mapi.PID_ATTACH_FILENAME, mapi.PID_DISPLAY_NAME
    name = _line(properties, *names) or None
    embedded = next((one for one in storage.storages if one.name == _EMBEDDED_MESSAGE), None)
    # The same folder holds an embedded object, which has no properties and is left empty.
    if embedded and any(one.name.startswith("__properties") for one in embedded.streams):
        message.add_attachment(_message(embedded, _EMBEDDED_HEADER_BYTES), filename=name)
        return
    declared = _MEDIA_TYPE.match(_text(properties, mapi.PID_ATTACH_MIME_TAG))
    content = attachment.file_bytes or b""
    kind = declared.groups() if declared and content else ("application", "octet-stream")
    content_id = "".join(_text(properties, mapi.PID_ATTACH_CONTENT_ID).split())
    message.add_attachment(
        content, *kind, filename=name, cid=f"<{content_id}>" if content_id else None
    )


def _line(properties: Properties, *ids: int) -> str:
    return " ".join(_text(properties, *ids).split())


def _text(properties: Properties, *ids: int) -> str:
    """The first of some properties that has text."""
    found = ((properties.str_prop_value(id_) or "").rstrip("\0") for id_ in ids)
    return next(filter(str.strip, found), "")
