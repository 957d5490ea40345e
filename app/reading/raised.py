"""Writes digits that are set raised, so that they never become digits of the number before them."""

import re

from app.reading.layout.cell_text import CURRENCY_SIGN

CENTS_NOTE = "Two raised digits after a whole number were read as its cents."

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_MARK = re.compile(r"\d{1,3}(?:, ?\d{1,3})*\)?", re.ASCII)
_WHOLE_NUMBER = re.compile(
    rf"(?<![\w.,/-])(?P<sign>{CURRENCY_SIGN} ?|[A-Z]{{3}} ?)?-?"
    r"(?P<digits>\d{1,3}(?:[.,']\d{3})+|\d+)(?P<point>[.,])?\Z"
)
_POWER_OR_YEAR = re.compile(r"10|(?:19|20)\d\d")


def is_mark(text: str) -> bool:
    """Whether raised text is digits. Letters, as in `1st`, stay as they are."""
    return _MARK.fullmatch(text) is not None


def superscript(mark: str) -> str:
    return mark.translate(_SUPERSCRIPTS)


def as_cents(before: str, mark: str) -> str | None:
    """`.75` for a raised `75` after `$64`. None where the digits cannot be cents."""
    whole = _WHOLE_NUMBER.search(before[-40:])
    if not whole or len(mark) != 2 or not mark.isdigit():
        return None
    if not whole["sign"] and _POWER_OR_YEAR.fullmatch(whole["digits"]):
        return None
    return mark if whole["point"] else ("," if "." in whole["digits"] else ".") + mark


def as_mark(before: str, mark: str) -> str:
    """A footnote mark stands apart from its word. The power of a unit, as in `m²`, does not."""
    is_power = re.search(r"(?<![^\W\d])(?:[kcdm]?m|ft|in|yd|10)\Z", before[-4:])
    is_apart = not before or before[-1].isspace()
    return ("" if is_power or is_apart else " ") + superscript(mark)


def write_raised(before: str, text: str, notes: list[str]) -> str:
    """Raised text as it is written after `before`."""
    if not is_mark(text):
        return text
    if cents := as_cents(before, text):
        notes.append(CENTS_NOTE)
    return cents or as_mark(before, text)
