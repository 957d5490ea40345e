"""Helpers for operations that append: ids, notes and retries on conflict."""

import re
import secrets
import time

from tenacity import retry, retry_if_exception_type, stop_after_attempt

from ledger.format.contents import Note, pack
from ledger.format.parts import Part
from onrecord.errors import Code, ConflictError, RefusalError

# The actor of automatic events, such as a model's answer.
SYSTEM = "system"
MAX_NOTE_LENGTH = 10_000
# Every conflict means that another writer succeeded, so this many in a row points to a fault.
MAX_CONFLICTS = 50
LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")


def new_id(kind: str) -> str:
    """Returns an id made of the time in milliseconds and 52 random bits.

    Ids that sort by age keep index inserts on a few pages, and scans by id in ledger order.
    """
    return f"{kind}_{time.time_ns() // 1_000_000:011x}{secrets.randbits(52):013x}"


def replace_surrogates(text: str) -> str:
    """Replaces lone surrogates (half an emoji, a file name's non-UTF-8 byte) with U+FFFD."""
    return LONE_SURROGATE.sub("\ufffd", text)


def check_text(text: str, what: str, max_length: int) -> str:
    if len(text) > max_length:
        detail = f"The {what} is longer than {max_length:,} characters."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    return replace_surrogates(text)


def note(owner: str, text: str, what: str = "reason") -> Part:
    """Packs a person's free text as a part, which is erased with its owner."""
    if not text.strip():
        raise RefusalError(Code.INVALID_REQUEST, f"The {what} is blank. Say it in a few words.")
    return pack(owner, Note(text=check_text(text, what, MAX_NOTE_LENGTH)))


# Reruns a read-decide-append operation when another writer changed what it read.
retrying = retry(
    retry=retry_if_exception_type(ConflictError),
    stop=stop_after_attempt(MAX_CONFLICTS + 1),
    reraise=True,
)
