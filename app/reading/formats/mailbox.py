"""Splits an mbox file (RFC 4155) into its messages."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

MAILBOX = "application/mbox"

# Some writers do not quote a body's `From ` lines, so a separator needs a time and a header.
_SEPARATOR = re.compile(rb"^From \S+ [^\n]{0,60}\d:\d\d[^\n]{0,60}\n(?=[!-9;-~]+:)", re.MULTILINE)
_BARE_SEPARATOR = re.compile(rb"^From (?:\S+ *)?\r?\n(?=[!-9;-~]+:)", re.MULTILINE)
_QUOTED = re.compile(rb"^>(>*From )", re.MULTILINE)


def is_mailbox(data: bytes) -> bool:
    return _separator_of(data) is not None


def split_mailbox(data: bytes) -> Iterator[bytes]:
    separator = _separator_of(data) or _SEPARATOR
    edges = chain((found.span() for found in separator.finditer(data)), [(len(data), len(data))])
    for (_, start), (end, _) in pairwise(edges):
        yield _QUOTED.sub(rb"\1", data[start:end])


def _separator_of(data: bytes) -> re.Pattern[bytes] | None:
    return next((each for each in (_SEPARATOR, _BARE_SEPARATOR) if each.match(data)), None)
