"""Parses times, and resolves an `as_of` argument to a ledger position."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from ledger.store.ledger import Ledger
from onrecord.errors import Code, RefusalError

POSITION = re.compile(r"[0-9]{1,18}")
DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# In a URL's query, the plus sign of an offset arrives as a space unless it was escaped.
UNESCAPED_PLUS = re.compile(r"(?<=:[0-9]{2})(\.[0-9]+)? (?=[0-9]{2}:?[0-9]{2}$)")
# Some clients write year 1 for "no bound", where date arithmetic would overflow.
EARLIEST_TIME = datetime(10, 1, 1, tzinfo=UTC)
# Times as pages and reports print them, each with the period that it stands for.
PRINTED = {
    "%d %b %Y %H:%M:%S": timedelta(seconds=1),
    "%d %b %Y %H:%M": timedelta(minutes=1),
    "%d %b %Y": timedelta(days=1),
    "%Y-%m-%d %H:%M:%S UTC": timedelta(seconds=1),
    "%Y-%m-%d %H:%M UTC": timedelta(minutes=1),
}


def parse_time(text: str, *, end_of_day: bool) -> datetime:
    """Parses ISO 8601, as UTC unless it has an offset. A bare date means its start or its end."""
    text = text.strip()
    if printed := _parse_printed(text, end_of_day=end_of_day):
        return printed
    try:
        if text.startswith("0001-01-01"):
            return EARLIEST_TIME
        if DAY.fullmatch(text):
            day = date.fromisoformat(text)
            return datetime.combine(day, time.max if end_of_day else time.min, UTC)
        if not DAY.match(text):
            raise ValueError(text)
        parsed = datetime.fromisoformat(UNESCAPED_PLUS.sub(r"\1+", text.upper()))
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise RefusalError(
            Code.INVALID_TIME, f"{text!r} is not a time. Write 2031-03-04 or 2031-03-04T15:30:00Z."
        ) from None


def _parse_printed(text: str, *, end_of_day: bool) -> datetime | None:
    """A printed time is cut short, so as an upper bound it takes in its whole second or minute."""
    text = " ".join(text.replace(",", " ").split())
    for pattern, period in PRINTED.items():
        for form in (pattern, f"{pattern} UTC"):
            with suppress(ValueError):
                start = max(datetime.strptime(text, form).replace(tzinfo=UTC), EARLIEST_TIME)
                return start + (period - timedelta.resolution) if end_of_day else start
    return None


def resolve_position(ledger: Ledger, as_of: str | None) -> int:
    """Resolves a time or a position to a position. None means the latest event."""
    head = ledger.size() - 1
    if as_of is None:
        return head
    if not POSITION.fullmatch(as_of.strip()):
        return ledger.position_at(parse_time(as_of, end_of_day=True))
    if int(as_of) > head:
        raise RefusalError(
            Code.INVALID_POSITION,
            f"The ledger ends at position {head}, before {as_of}. A day is written 2031-03-04.",
        )
    return int(as_of)
