"""Finds a text's typed values, using the number and date formats of the text and its locale."""

import re
from functools import cached_property
from typing import NamedTuple

from app.extraction.spec.extractor import FieldType
from app.extraction.text import tables
from app.extraction.text.spans import UNSPACED, TextSpan
from app.extraction.values import currencies, dates, durations, locales, numbers, times

# Formats are inferred from this many leading characters, which keeps a huge document quick.
CONVENTION_CHARACTERS = 100_000
# A text is scanned lazily, a block at a time.
BLOCK, MARGIN = 1500, 120

_LETTER = rf"[^\W{UNSPACED}]"
# The `No.` of `No.1042` is its label.
_IDENTIFIER = rf"(?!(?i:no|nr)\.)(?<!{_LETTER}){_LETTER}+(?:[-/.]{_LETTER}+)*"
_AMOUNT = r"\d{1,3}\.\d\d"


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
                runs = re.compile(_IDENTIFIER).finditer(text, *within)
                days = [one.span for one in dates.find_dates(text, within) if not one.weak]
                return [
                    Candidate(
                        TextSpan(*run.span()),
                        (run[0],),
                        len(run[0]) < 3 or any(day.contains(TextSpan(*run.span())) for day in days),
                    )
                    for run in runs
                    if len(run[0]) <= 100
                    and re.search(r"\d", run[0])
                    and not re.fullmatch(_AMOUNT, run[0])
                ]
            case _:
                return self._numbers(kind, within, cells)

    def _date(self, date: dates.Date) -> Candidate:
        orders = self._date_orders.get(date.separator, set())
        return Candidate(date.span, dates.read_date(date, orders, self.locale), date.weak)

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
            values = numbers.read_number(number, self._decimal_mark, self._spaces)
            if kind == "integer" and len(values) == 1:
                values = (re.sub(r"\.0+$", "", values[0]),)
            if (kind == "integer" and all("." in one for one in values)) or (
                money and number.percent
            ):
                continue
            weak = money and not number.looks_like_money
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
    def _decimal_mark(self) -> str | None:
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
