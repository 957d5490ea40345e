"""Finds a text's typed values, using the number and date formats of the text and its locale."""

import re
from functools import cached_property
from typing import NamedTuple

from app.extraction.spec.extractor import FieldType
from app.extraction.text import tables
from app.extraction.text.spans import TextSpan
from app.extraction.values import (
    accounts,
    currencies,
    dates,
    durations,
    identifiers,
    locales,
    number_words,
    numbers,
    times,
)

# Formats are inferred from this many leading characters, which keeps a huge document quick.
CONVENTION_CHARACTERS = 100_000
# A text is scanned lazily, a block at a time.
BLOCK, MARGIN = 1500, 120

_PERCENT_WORD = re.compile(r"(?i)\s?(per ?cent|pct|prozent|pour ?cent|procent|por ciento)\b")
# `VAT (%): 20`, and the Turkish `%20`, but not the amount in `VAT 20% 4.00`.
_PERCENT_LEAD = re.compile(r"(?<![0-9])(?<![0-9]\s)[%％][)\]]?:?[ \t]{0,3}$")
_DATE_TIME_GAP = re.compile(r"[,T]?[ \t]{0,3}((at|um|à|om|@|-) )?")
_UTC_OFFSET = re.compile(r"(\.[0-9]{1,6})?(Z\b|[+-]([01][0-9]|2[0-3]):[0-5][0-9]\b)")


class Candidate(NamedTuple):
    """A span that may be a value of some type."""

    span: TextSpan
    values: tuple[str, ...]
    """One when it is settled, several when it is ambiguous, none when it is incomplete."""
    weak: bool = False
    """True for a bare integer as money, a date without its year, or a date as an identifier."""
    sign: str | None = None


class TypedText:
    def __init__(self, text: str, locale: str | None) -> None:
        self.text = text
        self.locale = locale
        self.whole = TextSpan(0, len(text))
        self._found: dict[tuple[int, FieldType, bool], list[Candidate]] = {}

    def candidates(
        self, kind: FieldType, within: TextSpan, *, cells: bool = False
    ) -> list[Candidate]:
        """With `cells`, digits that may be two numbers also yield a candidate for each."""
        blocks = range(within.start // BLOCK, within.end // BLOCK + 1)
        found = (one for block in blocks for one in self._block_candidates(block, kind, cells))
        return [one for one in found if within.contains(one.span)]

    def currency(self, sign: str | None) -> tuple[str, ...]:
        possible = currencies.read_currency(sign, self._signs, ())
        if len(possible) > 1 and self.locale:
            local = locales.local_currencies(self.locale)
            return currencies.read_currency(sign, self._signs, local)
        return possible

    @cached_property
    def tabbed(self) -> str:
        """The text with the same offsets, and tabs between the cells of comma-separated rows."""
        return tables.with_tabs(self.text)

    @cached_property
    def _sample(self) -> str:
        return self.tabbed[:CONVENTION_CHARACTERS]

    def _block_candidates(self, block: int, kind: FieldType, cells: bool) -> list[Candidate]:
        if (key := (block, kind, cells)) not in self._found:
            # The margin keeps a block boundary from cutting a value in two.
            around = TextSpan(max(0, block * BLOCK - MARGIN), (block + 1) * BLOCK + MARGIN)
            found = self._find(kind, around, cells)
            self._found[key] = [one for one in found if one.span.start // BLOCK == block]
        return self._found[key]

    def _find(self, kind: FieldType, within: TextSpan, cells: bool) -> list[Candidate]:
        text = self.tabbed
        match kind:
            case "date":
                return [self._date(one) for one in dates.find_dates(text, within, self.locale)]
            case "time":
                return [Candidate(*one) for one in times.find_times(text, within, self._clock)]
            case "duration":
                return [Candidate(*one) for one in durations.find_durations(text, within)]
            case "currency":
                spans = currencies.find_currencies(text, within)
                return [Candidate(span, self.currency(span.of(text))) for span in spans]
            case "identifier":
                days = [one.span for one in dates.find_dates(text, within) if not one.weak]
                return [
                    Candidate(at, (value,), len(value) < 3 or any(day.contains(at) for day in days))
                    for at, value in identifiers.find_identifiers(text, within)
                ]
            case "email":
                found = identifiers.find_emails(text, within)
                return [Candidate(at, (address,)) for at, address in found]
            case "iban":
                return [Candidate(*one) for one in accounts.find_ibans(text, within)]
            case "vat_number":
                country = locales.country(self.locale) if self.locale else None
                return [Candidate(*one) for one in accounts.find_vat_numbers(text, within, country)]
            case "datetime":
                clock = self._find("time", within, cells)
                return [self._with_time(day, clock) for day in self._find("date", within, cells)]
            # In a row, a number in words is part of an item's name.
            case "integer" if not cells:
                spelled = number_words.find_spelled_integers(text, within)
                words = [Candidate(span, (str(value),)) for span, value in spelled]
                return sorted([*self._numbers(kind, within, cells), *words])
            case _:
                return self._numbers(kind, within, cells)

    def _date(self, date: dates.Date) -> Candidate:
        orders = self._date_orders.get(date.separator, set())
        return Candidate(date.span, dates.read_date(date, orders, self.locale), date.weak)

    def _with_time(self, day: Candidate, clock: list[Candidate]) -> Candidate:
        """A date joined to the time before or after it. With none, no midnight is made up."""
        for time in sorted(clock, key=lambda one: one.span < day.span):
            first, last = sorted((day.span, time.span))
            if first.end <= last.start and _DATE_TIME_GAP.fullmatch(
                self.tabbed, first.end, last.start
            ):
                offset = _UTC_OFFSET.match(self.tabbed, last.end) if last == time.span else None
                zone = offset[0] if offset else ""
                values = tuple(f"{one}T{at}{zone}" for one in day.values for at in time.values)
                return day._replace(span=TextSpan(first.start, last.end + len(zone)), values=values)
        return day

    def _is_percentage(self, number: numbers.Number) -> bool:
        start, end = number.span
        is_marked = _PERCENT_WORD.match(self.text, end) or _PERCENT_LEAD.search(
            self.text, max(0, start - 8), start
        )
        return number.percent or bool(is_marked) or number.span == self.whole

    def _numbers(self, kind: FieldType, within: TextSpan, cells: bool) -> list[Candidate]:
        money = kind == "money"
        found = list(numbers.find_numbers(self.tabbed, within, money=money, spaces=self._spaces))
        if cells:
            found += [
                part
                for one in found
                for part in numbers.split_in_two(self.tabbed, one, money=money)
            ]
        candidates = []
        for number in sorted(found, key=lambda one: one.span):
            if money and self._has_no_fractions(number.sign):
                number = numbers.in_whole_units(number)
            values = numbers.read_number(number, self.decimal_mark, self._spaces)
            if kind == "integer" and len(values) == 1:
                values = (re.sub(r"\.0+$", "", values[0]),)
            if (kind == "integer" and all("." in one for one in values)) or (
                money and number.percent
            ):
                continue
            weak = money and not number.looks_like_money
            if kind == "percentage" and not self._is_percentage(number):
                # In a table, the column's heading may hold the sign.
                if number.sign or not cells:
                    continue
                weak = True
            candidates.append(Candidate(number.span, values, weak, number.sign))
        return candidates

    def _has_no_fractions(self, sign: str | None) -> bool:
        codes = self.currency(sign) if sign else None
        if codes is None and self.locale:
            # A document in a foreign currency shows a sign of it somewhere.
            codes = self.currency(None) if self._signs else locales.local_currencies(self.locale)
        return bool(codes) and all(map(locales.has_no_minor_unit, codes or ()))

    @cached_property
    def _clock(self) -> int | None:
        shown = times.clock_used(self._sample)
        return locales.clock(self.locale) if self.locale and not shown else shown

    @cached_property
    def decimal_mark(self) -> str | None:
        """None when nothing settles it, and when the document contradicts the locale."""
        marks = numbers.decimal_marks(self._sample)
        if self.locale and len(marks) != 1:
            return locales.number_marks(self.locale)[0]
        if self.locale:
            marks.add(locales.number_marks(self.locale)[0])
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def _spaces(self) -> bool | None:
        shown = numbers.groups_with_spaces(self._sample)
        if shown is None and self.locale:
            return locales.number_marks(self.locale)[1].isspace() or None
        return shown

    @cached_property
    def _date_orders(self) -> dict[str, set[str]]:
        return dates.date_orders(self._sample)

    @cached_property
    def _signs(self) -> set[str]:
        return currencies.signs_used(self._sample)
