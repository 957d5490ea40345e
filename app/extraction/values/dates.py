"""Finds dates in text, with every day that each could mean."""

import re
import unicodedata
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from app.extraction.text.spans import TextSpan
from app.extraction.values import locales
from app.extraction.values.date_ranges import JOINER, day_before, numeric_start

# As in POSIX: 68 is 2068 and 69 is 1969. A pivot from the clock would change old results.
CENTURY_PIVOT = 69
# Thailand's years are this far ahead. Its two-digit years from 43, which was 2000, are of that era.
BUDDHIST_OFFSET, BUDDHIST_PIVOT = 543, 43

_MONTHS = "january february march april may june july august september october november december"
_ENGLISH = {
    spelling: {number}
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], "sept" if number == 9 else name)
}
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_DAYS = {word: number for number, word in enumerate(_ORDINALS.split(), 1)}
_DAYS |= {f"twenty-{word}": 20 + number for word, number in _DAYS.items() if number < 10}
_DAYS |= {"thirtieth": 30, "thirty-first": 31}

# Not inside a longer run of figures, unless that is a date and this one ends its range.
_RANGE_STARTS = (
    *(r"\d[./]\d{4}-", r"\d[./]\d\d-", r"\d/\d-", r"[a-z]\d\d-", r"[a-z][ -]\d\d-"),
    *(r"-\d\d-\d\d/", r"\d{4}-\d\d-\d\d-", r"\d-\d\d-\d{4}-"),
)
_START = rf"(?<!\d)(?:(?<!\d[./-])|{'|'.join(f'(?<={one})' for one in _RANGE_STARTS)})"
_END = r"(?!\d|[.,/:]\d)"
# A raised ending may come out of a PDF in two parts, as in `21s t`.
_DAY = r"(?P<d>\d{1,2})(?:\s?(?:s ?t|n ?d|r ?d|t ?h)\b|er|[º°])?"
_MONTH = r"(?P<name>(?:[^\W\d_][\u0300-\u036f]*){3,12})"
_YEAR = r"(?P<y>(?:1[6-9]|2[01])\d\d)(?!\d|[.,]\d\d\b)"
_ANY_YEAR = r"(?:(?P<buddhist>B\.?E\.?) ?)?(?P<y>(?:1[6-9]|2[01456])\d\d)(?!\d|[.,]\d\d\b)"
_FULL = (
    rf"{_START}(?P<y>\d{{4}})(?P<mark>[./-]) ?(?P<m>\d\d?)(?P=mark) ?(?P<d>\d\d?)(?!\d)",
    rf"{_START}(?P<a>\d\d?) ?(?P<mark>[./-]) ?(?P<b>\d\d?) ?(?P=mark) ?(?P<y>\d{{4}})(?!\d)",
    rf"{_START}(?P<a>\d\d?)(?P<mark>[./-])(?P<b>\d\d?)(?P=mark)(?P<y>\d\d){_END}",
    r"(?P<y>\d{4})\s?[年년]\s?(?P<m>\d\d?)\s?[月월]\s?(?P<d>\d\d?)\s?[日일]",
    r"(?P<d>\d\d?)\s+th\S{3,4}\s+(?P<m>\d\d?),?\s+n\S{2,3}\s+(?P<y>\d{4})",
    rf"(?<!\d){_DAY}[\s./-]{{0,3}}(?:(?:day\s+of|of|de)\s+)?{_MONTH}"
    rf"[\s.,/'’-]{{0,4}}(?:de\s+)?{_ANY_YEAR}",
    rf"\b{_MONTH}[\s./-]{{0,3}}{_DAY}[\s,/'’-]{{1,4}}{_ANY_YEAR}",
    rf"\b(?P<d>{'|'.join(_DAYS)})\s+(?:day\s+)?of\s+{_MONTH}[\s,]{{1,4}}{_YEAR}",
    rf"(?<!\d){_YEAR}[ ./-]{{1,2}}{_MONTH}[ ./-]{{1,2}}(?P<d>\d\d?){_END}",
    rf"{_START}{_DAY}[ ./-]?{_MONTH}[ .,/'’-]{{0,2}}(?P<y>\d\d){_END}",
    rf"\b{_MONTH}[ ./-]{{1,2}}{_DAY}(?:, ?['’]?| ?['’]|[/-])(?P<y>\d\d){_END}",
    # With a hyphen, `MAR09-21` is as likely a code.
    rf"\b{_MONTH}{_DAY}(?:, ?['’]?| ?['’]|/)(?P<y>\d\d){_END}",
)
# Japan counts years from the start of a reign: 令和6年3月14日 and R6.3.14 are in 2024.
# Taiwan counts them from 1912.
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925, "R": 2018, "H": 1988, "民國": 1911, "民国": 1911}
_OTHER_ERAS = (
    r"(?<!\d)(?P<d>\d\d?)\s?(?:เดือน\s?)?(?P<thai>[\u0e01-\u0e4e.]{3,12}?)\s?"
    rf"(?:(?P<buddhist>พ\.ศ\.)|(?P<common>ค\.ศ\.))?\s?(?P<y>\d{{4}}|\d\d){_END}",
    r"(?P<era>令和|平成|昭和|民國|民国|(?-i:[RH]))\s?(?P<y>\d{1,3}|元)\s?年"
    r"\s?(?P<m>\d\d?)\s?月\s?(?P<d>\d\d?)\s?日",
    r"(?<![A-Z\d])(?P<era>令和|平成|昭和|(?-i:[RH]))"
    rf"(?P<y>\d\d?)[./](?P<m>\d\d?)[./](?P<d>\d\d?){_END}",
)
_THAI_LETTER = re.compile("[\u0e01-\u0e2e]")
# `March 1–31, 2024`, which is not 1 March 2031.
_DAYS_OF_ONE_MONTH = (
    rf"\b(?P<start>{_MONTH}\.? {_DAY}){JOINER}(?P<end>(?P<last>\d\d?)(?:st|nd|rd|th)?,? {_YEAR})"
)
_NO_YEAR = (rf"\b{_MONTH}\.? {_DAY}{_END}", rf"{_START}{_DAY}\.? (?:of )?{_MONTH}\b")
_WEAK = (
    r"(?<![\w.-])(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)(?![\w-])",
    r"(?<![\w.-])(?P<a>\d\d)(?P<b>\d\d)(?P<y>(?:19|20)\d\d)(?![\w-])",
    *_NO_YEAR,
    rf"\b{_MONTH},? {_YEAR}",
)


class Date(NamedTuple):
    span: TextSpan
    readings: dict[str, str]
    """The ISO date under each order of day, month and year. Empty if one of them is missing."""
    separator: str = ""
    """The character between the numbers of an all-numeric date."""
    weak: bool = False


def find_dates(text: str, within: TextSpan, locale: str | None = None) -> list[Date]:
    found = list(_ranges_in_one_month(text, within, locale))
    taken = {at for one in found for at in range(*one.span)}
    is_thai = _is_thai(text, within, locale)
    for pattern in _OTHER_ERAS + _FULL + _WEAK:
        for match in _matches(pattern, text, within):
            if taken.isdisjoint(range(*match.span())) and (
                (readings := _readings(match.groupdict(), locale, is_thai)) is not None
            ):
                taken.update(range(*match.span()))
                separator = match.groupdict().get("mark", "")
                found.append(Date(TextSpan(*match.span()), readings, separator, pattern in _WEAK))
    return _with_range_starts(text, sorted(found, key=lambda one: one.span), locale)


def read_date(found: Date, document_orders: set[str], locale: str | None) -> tuple[str, ...]:
    """The possible ISO dates, narrowed by the document's other dates and by the locale."""
    readings = found.readings
    orders = document_orders & readings.keys()
    if locale and len(set(readings.values())) > 1:
        local = {locales.date_order(locale)} & readings.keys()
        orders = local if local == {"ymd"} else orders | local
    # A two-digit year comes last, unless the document or the locale puts it first.
    orders = orders or readings.keys() - {"ymd"} or set(readings)
    return tuple(dict.fromkeys(readings[order] for order in readings if order in orders))


def date_orders(text: str) -> dict[str, set[str]]:
    """For each separator, the day/month/year orders of the text's unambiguous dates."""
    orders: dict[str, set[str]] = {}
    is_thai = _is_thai(text, TextSpan(0, len(text)), None)
    for pattern in _FULL[:3]:
        for match in _matches(pattern, text, TextSpan(0, len(text))):
            readings = _readings(match.groupdict(), None, is_thai) or {}
            if len(possible := readings.keys() - {"ymd"} or set(readings)) == 1:
                orders.setdefault(match["mark"], set()).update(possible)
    return orders


def _ranges_in_one_month(text: str, within: TextSpan, locale: str | None) -> Iterator[Date]:
    for match in _matches(_DAYS_OF_ONE_MONTH, text, within):
        parts = match.groupdict()
        first, last = (_readings(parts | {"d": parts[day]}, locale) for day in ("d", "last"))
        if first and last and int(parts["d"]) < int(parts["last"]):
            yield Date(TextSpan(*match.span("start")), first)
            yield Date(TextSpan(*match.span("end")), last)


def _with_range_starts(text: str, found: list[Date], locale: str | None) -> list[Date]:
    """Gives the start of a range what it shares with its end."""
    dates: list[Date] = []
    for end in found:
        last = dates[-1] if dates else Date(TextSpan(0, 0), {"": ""})
        is_joined = re.fullmatch(JOINER, text[last.span.end : end.span.start][:20], re.IGNORECASE)
        if end.readings and is_joined and not last.readings:
            dates[-1] = _with_year(text, last, end, locale)
        elif start := numeric_start(text, end.span, end.readings, end.separator):
            is_new = start.span.start >= last.span.end
            dates += [Date(start.span, start.readings, end.separator, start.weak)] * is_new
        dates.append(end)
    return dates


def _with_year(text: str, start: Date, end: Date, locale: str | None) -> Date:
    """`15 December`, in `15 December – 14 January 2024`."""
    match = next(filter(None, (next(_matches(p, text, start.span), None) for p in _NO_YEAR)), None)
    months = _months(match["name"], locale, any_language=False) if match else set()
    if not match or len(months) != 1:
        return start
    days = {o: day_before(iso, min(months), int(match["d"])) for o, iso in end.readings.items()}
    return Date(start.span, {order: iso for order, iso in days.items() if iso}, end.separator)


def _is_thai(text: str, within: TextSpan, locale: str | None) -> bool:
    return bool(_THAI_LETTER.search(text, *within)) or (locale or "").partition("_")[0] == "th"


def _matches(pattern: str, text: str, within: TextSpan) -> Iterator[re.Match[str]]:
    return re.compile(pattern, re.IGNORECASE).finditer(text, *within)


def _readings(
    parts: dict[str, str], locale: str | None, is_thai: bool = False
) -> dict[str, str] | None:
    """None if the parts are no date at all."""
    year, day = parts.get("y", ""), parts.get("d", "")
    if "era" in parts:
        year = str(_ERAS[parts["era"]] + int(year.replace("元", "1")))
    is_buddhist = bool(parts.get("buddhist")) or (is_thai and not parts.get("common"))
    if "thai" in parts:
        tried = {f"named {month}": (year, str(month), day) for month in _thai_months(parts["thai"])}
    elif "name" in parts:
        months = _months(parts["name"], locale, any_language=bool(day) and len(year) == 4)
        if not (year and day):
            return {} if months and int(day or 1) <= 31 else None
        day = day if day.isdecimal() else str(_DAYS.get(day.casefold(), 0))
        tried = {f"named {month}": (year, str(month), day) for month in sorted(months)}
    elif "m" in parts:
        tried = {"ymd": (year, parts["m"], day)}
    else:
        first, second = parts["a"], parts["b"]
        tried = {"dmy": (year, second, first), "mdy": (year, first, second)}
        if len(year) == len(first) == 2:
            tried["ymd"] = (first, second, year)
    days = {order: _iso(*numbers, is_buddhist) for order, numbers in tried.items()}
    return {order: iso for order, iso in days.items() if iso} or None


def _thai_months(name: str) -> set[int]:
    names = {key.replace(".", ""): months for key, months in locales.month_names("th").items()}
    return names.get(name.replace(".", ""), set())


def _months(name: str, locale: str | None, *, any_language: bool) -> set[int]:
    name = unicodedata.normalize("NFC", name).casefold()
    if name in _ENGLISH:
        return _ENGLISH[name]
    if locale and not locale.startswith("en") and name in locales.month_names(locale):
        return locales.month_names(locale)[name]
    return locales.month_names(locales.LANGUAGES).get(name, set()) if any_language else set()


def _iso(year: str, month: str, day: str, is_buddhist: bool) -> str | None:
    number = int(year)
    if is_buddhist and (number >= 2400 or (len(year) == 2 and number >= BUDDHIST_PIVOT)):
        number += (2500 if len(year) == 2 else 0) - BUDDHIST_OFFSET
    elif len(year) == 2:
        number += 2000 if number < CENTURY_PIVOT else 1900
    try:
        return date(number, int(month), int(day)).isoformat() if 1600 <= number < 2200 else None
    except ValueError:
        return None
