"""Looks up a document's typed values by position, each type being scanned once."""

import re
from bisect import bisect_left
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property

from app.extraction.spec.extractor import FieldType
from app.extraction.text.spans import TextSpan, collapse_whitespace
from app.extraction.values.typed_text import Candidate, TypedText

# How long before a document's first whole date, or after its last, a row may be dated.
DATE_REACH = timedelta(100)
MAX_TYPED_CELL = 80
# How many characters above its rows a statement gives its opening balance.
BALANCE_REACH = 1000


class ValueIndex:
    def __init__(self, document: TypedText) -> None:
        self.document, self.text = document, document.text
        self._found: dict[FieldType, tuple[list[int], list[Candidate]]] = {}
        self._alone: dict[tuple[FieldType, str], list[Candidate]] = {}
        self._dated: dict[str, tuple[str, ...]] = {}

    def within(self, kind: FieldType, span: TextSpan) -> list[Candidate]:
        """Digits that may be one number or two are given both ways."""
        if kind not in self._found:
            found = self.document.candidates(kind, self.document.whole, cells=True)
            found.sort(key=lambda one: (one.span.start, -one.span.end))
            self._found[kind] = [one.span.start for one in found], found
        starts, found = self._found[kind]
        inside = found[bisect_left(starts, span.start) : bisect_left(starts, span.end)]
        return [one for one in inside if one.span.end <= span.end]

    def in_cell(self, kind: FieldType, span: TextSpan) -> Candidate | None:
        """The value of a table's cell, which may have a unit or a sign beside it."""
        if kind == "text":
            return self.text_at(span)
        if span.end - span.start > MAX_TYPED_CELL:
            return None
        found = self.within(kind, span)
        if not found or re.search(r"\d", self.text[span.start : found[0].span.start]):
            found = self._read_alone(kind, span) or found
        if kind == "date":
            return self.with_year(found[0] if found else Candidate(span, ()), is_date=bool(found))
        if not found:
            return None
        before = self.text[span.start : found[0].span.start]
        after = self.text[found[0].span.end : span.end]
        if kind in ("money", "number", "integer"):
            is_cut = re.match(r"[^\s%]{1,2}\d", after) or re.search(r"\d", before)
            if is_cut or re.search(r"[^\W\d]{4}", before) or len(after.split()) > 2:
                return None
        return found[0]

    def text_at(self, span: TextSpan) -> Candidate:
        return Candidate(span, (collapse_whitespace(span.of(self.text)),))

    def with_year(self, found: Candidate, *, is_date: bool = True) -> Candidate | None:
        """Gives a day and month the year that puts them near the document's whole dates."""
        if found.values:
            return found
        quote = found.span.of(self.text)
        if not is_date and not re.fullmatch(r"\d\d?[./-]\d\d?\.?", quote):
            return None
        if quote not in self._dated:
            self._dated[quote] = self._near_period(quote)
        values = self._dated[quote]
        return found._replace(values=values, weak=True) if values or is_date else None

    def states(self, amount: Decimal, outside: TextSpan) -> bool:
        """Whether the document prints an amount, in either sign, before or after a span."""
        places = self._places.get(abs(amount), [])
        return bool(places) and (places[0] < outside.start or places[-1] >= outside.end)

    def moves_by(self, amount: Decimal, rows: TextSpan) -> bool:
        """Whether an amount just before some rows and one elsewhere differ by so much."""
        before = self.within("money", TextSpan(max(0, rows.start - BALANCE_REACH), rows.start))
        openings = (Decimal(value) for one in before if not one.weak for value in one.values)
        return any(self.states(one + way * amount, rows) for one in openings for way in (1, -1))

    @cached_property
    def has_cents(self) -> bool:
        amounts = [one for one in self.within("money", self.document.whole) if not one.weak]
        cents = [one for one in amounts if one.values and re.search(r"\.\d\d$", one.values[0])]
        return 2 * len(cents) > len(amounts)

    @cached_property
    def _places(self) -> dict[Decimal, list[int]]:
        places: dict[Decimal, list[int]] = {}
        for one in self.within("money", self.document.whole):
            for value in () if one.weak and self.has_cents else one.values:
                places.setdefault(abs(Decimal(value)), []).append(one.span.start)
        return places

    @cached_property
    def _period(self) -> tuple[date, date] | None:
        whole = [one for one in self.within("date", self.document.whole) if not one.weak]
        days = [date.fromisoformat(value) for one in whole for value in one.values]
        days = [day for day in days if date.min.year < day.year < date.max.year]
        return (min(days), max(days)) if days else None

    def _near_period(self, quote: str) -> tuple[str, ...]:
        if not self._period or self._period[1].year - self._period[0].year > 2:
            return ()
        first, last = self._period
        mark = re.search(r"\d([./-])\w", quote)
        days = []
        for year in range((first - DATE_REACH).year, (last + DATE_REACH).year + 1):
            whole = f"{quote.rstrip('.')}{mark[1] if mark else ' '}{year}"
            typed = TypedText(whole, self.document.locale)
            found = typed.candidates("date", typed.whole)
            days += [date.fromisoformat(value) for one in found for value in one.values]
        inside = [day for day in days if first <= day <= last]
        near = [day for day in days if first - DATE_REACH <= day <= last + DATE_REACH]
        return tuple(map(str, inside or near))

    def _read_alone(self, kind: FieldType, span: TextSpan) -> list[Candidate]:
        """In the whole text, a comma between two cells can pass for part of one number."""
        if (key := (kind, span.of(self.text))) not in self._alone:
            typed = TypedText(key[1], self.document.locale)
            has_digit = re.search(r"\d", key[1])
            self._alone[key] = typed.candidates(kind, typed.whole) if has_digit else []
        return [
            one._replace(span=TextSpan(span.start + one.span.start, span.start + one.span.end))
            for one in self._alone[key]
        ]
