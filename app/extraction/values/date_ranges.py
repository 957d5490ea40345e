"""Completes the start of a range that leaves its year or month to its end: `1–31 March 2024`."""

import re
from datetime import date
from typing import NamedTuple

from app.extraction.text.spans import TextSpan

DASH = "[-‐‑–—~〜]"
JOINER = rf"(?: ?{DASH} ?| (?:to|until|till|through|thru|bis(?: zum)?|au|al?|t/m) )"

_START = r"(?<![\w.,:/#-])"
_DAY_AND_MONTH = re.compile(
    rf"{_START}(?P<start>(?P<a>\d\d?)(?P<mark>[./])(?P<b>\d\d?)(?P<dot>\.)?)(?P<joiner>{JOINER})\Z",
    re.IGNORECASE,
)
_DAY = re.compile(
    rf"{_START}(?P<start>(?P<d>\d\d?)(?P<ordinal>\.|st|nd|rd|th|er)?)(?P<joiner>{JOINER})\Z",
    re.IGNORECASE,
)
_LONGEST = 20


class RangeStart(NamedTuple):
    span: TextSpan
    readings: dict[str, str]
    weak: bool = False


def numeric_start(
    text: str, end: TextSpan, readings: dict[str, str], mark: str
) -> RangeStart | None:
    """The figures before a whole date, if they start a range with it. `mark` is its separator."""
    before = max(0, end.start - _LONGEST), end.start
    if match := _DAY_AND_MONTH.search(text, *before):
        a, b = int(match["a"]), int(match["b"])
        orders = {"dmy": (b, a), "mdy": (a, b)}
        found = {o: day_before(readings[o], *orders[o]) for o in orders if o in readings}
        # With no dot after it, `12.05` is as likely an amount or a time.
        is_date = match["mark"] == mark and (
            mark == "/" or match["dot"] or len(match["joiner"]) == 1
        )
        return _start(match, found) if is_date else None
    if (match := _DAY.search(text, *before)) and text[end.start].isdecimal():
        orders_read = (
            o for o in readings if o.startswith("named") or (o == "dmy" and match["ordinal"])
        )
        found = {o: _earlier_day(readings[o], int(match["d"])) for o in orders_read}
        # In `Room 2 - 14 March 2024` the dash only separates.
        return _start(match, found, not match["ordinal"] and len(match["joiner"]) == 3)
    return None


def day_before(end: str, month: int, day: int) -> str | None:
    """The last such day up to an ISO date: December's, in a range that ends in January."""
    last = date.fromisoformat(end)
    try:
        return date(last.year - ((month, day) > (last.month, last.day)), month, day).isoformat()
    except ValueError:
        return None


def _earlier_day(end: str, day: int) -> str | None:
    last = date.fromisoformat(end)
    return last.replace(day=day).isoformat() if 0 < day < last.day else None


def _start(
    match: re.Match[str], found: dict[str, str | None], weak: bool = False
) -> RangeStart | None:
    readings = {order: iso for order, iso in found.items() if iso}
    return RangeStart(TextSpan(*match.span("start")), readings, weak) if readings else None
