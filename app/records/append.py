"""What every operation that appends has in common."""

import functools
import re
import secrets
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from ledger.format.contents import Note, pack
from ledger.format.parts import Part
from onrecord.errors import Code, ConflictError, RefusalError

P = ParamSpec("P")
R = TypeVar("R")

# The actor of events that no person asked for one by one, such as a model's answer.
SYSTEM = "system"
MAX_NOTE_LENGTH = 10_000
# A conflict means that another writer got through, so this many in a row is not bad luck.
MAX_CONFLICTS = 50
LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")


def new_id(kind: str) -> str:
    """The millisecond, then 52 random bits. Ids that sort by age keep an index's new entries on a
    few pages, and let a walk through the documents read the ledger from front to back."""
    return f"{kind}_{time.time_ns() // 1_000_000:011x}{secrets.randbits(52):013x}"


def replace_surrogates(text: str) -> str:
    """Half an emoji, or a byte of a file name that is not UTF-8, becomes U+FFFD."""
    return LONE_SURROGATE.sub("\ufffd", text)


def note(owner: str, text: str, what: str = "reason") -> Part:
    if not text.strip():
        raise RefusalError(Code.INVALID_REQUEST, f"The {what} is blank. Say it in a few words.")
    if len(text) > MAX_NOTE_LENGTH:
        raise RefusalError(
            Code.INVALID_REQUEST, f"The {what} is longer than {MAX_NOTE_LENGTH:,} characters."
        )
    return pack(owner, Note(text=replace_surrogates(text)))


def retrying(operation: Callable[P, R]) -> Callable[P, R]:
    """For an operation that reads, decides and appends: if what it read has changed, it starts
    again, and so decides on the new facts."""

    @functools.wraps(operation)
    def attempt(*args: P.args, **kwargs: P.kwargs) -> R:
        for _ in range(MAX_CONFLICTS):
            try:
                return operation(*args, **kwargs)
            except ConflictError:
                continue
        return operation(*args, **kwargs)

    return attempt
