"""Finds times of day in text, and parses them to the 24-hour clock."""

import re
import unicodedata
from collections.abc import Iterator

from app.extraction.text.spans import TextSpan

_HALF = r"(?i:[ap]\.m\b\.?|[ap]m(?![^\W\d_]))"
_TIME = re.compile(
    # An offset from UTC follows a time's last digit, and is no time itself.
    r"(?<![\d:.,+])(?<!:\d\d:\d\d-)(?:"
    rf"(?P<early>午前|午後|上午|下午)?(?P<hour>\d{{1,2}})(?:"
    r"[:：](?P<minute>\d\d)(?:[:：](?P<second>\d\d))?(?![:：]?\d)"
    rf"|\.(?P<dotted>\d\d)(?= ?(?:{_HALF}|Uhr\b|uur\b))"
    r"|h(?P<french>\d\d)\b"
    r"|[時时](?![間间])(?:(?P<kanji>\d{1,2})分)?"
    rf"|(?= ?(?:{_HALF}|Uhr\b|o['’]clock\b))"
    rf")(?: ?(?P<half>{_HALF}))?(?: (?i:noon)\b)?"
    r"|\b(?P<word>(?i:noon|midday|midnight))\b)"
)
_RANGE = re.compile(r" ?(?:[-–—]{1,2}|to|until) ?")


def find_times(
    text: str, within: TextSpan, clock: int | None
) -> Iterator[tuple[TextSpan, tuple[str, ...]]]:
    """Each time with its possible values. `clock` is 12 or 24 if the document's is known."""
    for match in _TIME.finditer(text, *within):
        if values := _values(text, match, clock):
            yield TextSpan(*match.span()), values


def clock_used(text: str) -> int | None:
    """12 if any time says which half of the day it is in, else 24 if any is past 12."""
    found = [match for match in _TIME.finditer(text) if match["hour"]]
    if any(match["half"] for match in found):
        return 12
    return 24 if any(12 < int(match["hour"]) < 24 for match in found) else None


def _values(text: str, match: re.Match[str], clock: int | None) -> tuple[str, ...]:
    if match["word"]:
        return ("00:00",) if match["word"].lower() == "midnight" else ("12:00",)
    minute = int(match["minute"] or match["dotted"] or match["french"] or match["kanji"] or 0)
    if int(match["hour"]) > 23 or minute > 59 or int(match["second"] or 0) > 59:
        return ()
    seconds = f":{int(match['second']):02}" if match["second"] else ""
    return tuple(f"{hour:02}:{minute:02}{seconds}" for hour in _hours(text, match, clock))


def _hours(text: str, match: re.Match[str], clock: int | None) -> tuple[int, ...]:
    hour = int(match["hour"])
    if hour > 12 or (unicodedata.digit(match["hour"][0]) == 0 and not match["half"]):
        return (hour,)
    if half := match["half"] or match["early"]:
        return (hour % 12 + 12 * (half[0] in "pP" or half in ("午後", "下午")),)
    both = (hour % 12, hour % 12 + 12)
    # In "3:30-5:00 pm" the start is the last such time before the end.
    dash = _RANGE.match(text, match.end())
    if dash and (end := _TIME.match(text, dash.end())) and end["half"]:
        (last,) = _hours(text, end, clock)
        return (max((one for one in both if one <= last), default=both[1]),)
    is_24_hour_form = match["second"] or match["french"] or match[0].lower().endswith("noon")
    is_24_hour_form = is_24_hour_form or re.match(r" ?(Uhr|uur)", text[match.end() :][:4])
    return (hour,) if is_24_hour_form or clock == 24 or (not clock and hour > 9) else both
