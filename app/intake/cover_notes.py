"""Tells a note that only introduces its attachments from a message that is a document too."""

import re
from email.message import Message

from app.reading.formats import mail

# Room for a greeting, a signature and a disclaimer.
MAX_WORDS = 300
# A note may repeat what is due. A receipt or an order lists several amounts.
MAX_AMOUNTS = 1

_AMOUNT = re.compile(r"(?<![\d.,])\d[\d,.']{0,20}[.,]\d\d(?![.,]?\d)|[$€£¥₹] ?\d[\d,.']{0,20}")
# The HTML reader runs only in the sandbox, and counting words needs none of its care.
_MARKUP = re.compile(r"<style[^<]*|<[^<>]*>|&\w+;", re.IGNORECASE)


def is_cover_note(message: Message) -> bool:
    return all(
        len(text.split(maxsplit=MAX_WORDS)) <= MAX_WORDS
        and len(_AMOUNT.findall(text)) <= MAX_AMOUNTS
        for text in _versions(message)
    )


def _versions(part: Message) -> list[str]:
    """The texts of the body, which may come both plain and as HTML."""
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        return [text for inner in mail.parts_of(part) for text in _versions(inner)]
    if not mail.is_body(part):
        return []
    text = mail.content_of(part).decode(mail.charset_of(part) or "utf-8", "replace")
    return [_MARKUP.sub(" ", text) if part.get_content_subtype() == "html" else text]
