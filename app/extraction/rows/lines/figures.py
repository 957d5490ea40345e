"""Splits a line with no grid into what leads it, its words, and the figures that end it."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from app.extraction.rows.values import ValueIndex
from app.extraction.text.spans import TextSpan
from app.extraction.values.currencies import CURRENCY
from app.extraction.values.typed_text import Candidate

_TIMES = "[xX×]"
_FILLER = re.compile(rf"(?:{CURRENCY}|(?<![^\W\d]){_TIMES}(?![^\W\d])|[\W_])*+")
_UNIT = re.compile(rf" ?[^\W\d]\S{{0,9}}\s(?:{_TIMES}\s)?(?:{CURRENCY}|\W)*+")
_PIECES = r"(?i:pcs?|ea|each|units?|stk?)"
_MEASURES = rf"(?:{_PIECES}|(?i:[mk]?g|lbs?|m?l|[ck]?m[²³]?|h|hrs?|std))"
_UNITS = re.compile(rf" ?{_MEASURES}\W*(?:{_TIMES}\W+)?")
# A tax code, a note such as `TTC`, or the unit that a price is for.
_MARK = re.compile(rf"(?:{CURRENCY}|\W)*+(?:[A-Z]{{1,3}}|[a-z]|(?<=/){_MEASURES})\W*")
_OPENS = re.compile(rf"(?:^|[\s:=@*+(\[|]|\.\.|(?<![^\W\d]){_TIMES}|{CURRENCY})\Z")
_CLOSES = re.compile(
    rf"\Z|(?i:pcs?|ea|stk)\b|[\s%|@*=)\]]|{_TIMES}(?![^\W\d])|{CURRENCY}|[.,]-|[.,;:/]?(?!\S)"
)
_GLUED_CODE = re.compile(rf"[.,]\d\d(?!{_MEASURES}$)[A-Z]{{1,2}}")
_AFTER_FIGURE = rf"\s*(?:{_TIMES}\s|[-.:|]\s|\)|(?i:pcs?|stk)[-.\s]+(?=[^\W\d]))?\s*"
_DAY_AND_MONTH = re.compile(r" *(\d\d?/\d\d?|\d\d?\.\d\d?\.)\s")
_CODE = re.compile(r"(?:\[[^\]\s]{2,30}\]|\*\w{3,30}\*|#?[A-Z]{0,3}-?\d{4,20}[A-Z]?)(?= \S)")


class Figure(NamedTuple):
    number: Candidate
    money: Candidate | None
    """None for a percentage."""
    is_count: bool
    """Whether a times sign marks it as a quantity."""
    has_unit: bool = False

    @property
    def span(self) -> TextSpan:
        return (self.money or self.number).span

    @property
    def is_plain(self) -> bool:
        """Whether it is a whole number with no currency."""
        return self.money is not None and self.money.weak


class Line(NamedTuple):
    span: TextSpan
    dates: tuple[Candidate, ...]
    lead: Figure | None
    """A number before the words: a quantity or a position."""
    code: TextSpan | None
    start: int
    """Where the words start."""
    tail: tuple[Figure, ...]
    has_words: bool

    def words(self, text: str) -> str:
        return text[self.start : self.tail[0].span.start if self.tail else self.span.end].strip()


def split_line(
    span: TextSpan, values: ValueIndex, *, dated: bool, spaced: bool, any_lead: bool = False
) -> Line:
    """With `spaced`, `2 100,00` is one number. With `any_lead`, a line's first is a quantity."""
    text, start = values.text, span.start
    found = [one for one in values.within("date", span) if dated or not one.weak]
    dates: list[Candidate] = []
    if dated and (short := _DAY_AND_MONTH.match(text, *span)):
        day = values.with_year(Candidate(TextSpan(*short.span(1)), ()), is_date=False)
        dates, start = ([day], day.span.end) if day else ([], start)
    for one in found:
        if _is_filler(text, start, one.span.start):
            dates.append(one)
            start = one.span.end
    figures = [
        figure
        for figure in _figures(TextSpan(start, span.end), values, spaced)
        if not any(figure.span.overlaps(one.span) for one in found if not one.weak)
    ]
    tail = _tail(text, span, figures)
    lead = None
    if figures and _is_filler(text, start, figures[0].span.start):
        first = figures[0]
        after = figures[1].span.start if len(figures) > 1 else span.end
        is_count = first.is_count or (first.is_plain and first.span.end - first.span.start < 4)
        is_unit = _UNITS.fullmatch(text, first.span.end, after) and len(figures) > 1
        if (is_count or any_lead) and _has_words(text, first.span.end, after) and not is_unit:
            lead, start = first, first.span.end
            tail = [one for one in tail if one.span != first.span]
    start = _skip(text, start, span.end, after_figure=start > span.start)
    if code := leading_code(text, TextSpan(start, span.end)):
        start = _skip(text, code.end, span.end, after_figure=True)
        tail = [one for one in tail if one.span.start >= start]
    words_end = tail[0].span.start if tail else span.end
    has_words = _has_words(text, start, words_end) and not (
        lead and _UNITS.fullmatch(text, start, words_end) and not tail
    )
    if code and not has_words:
        start, has_words = code.start, not code.of(text).isdecimal()
        code = None
    dates += [one for one in found if one not in dates and not one.weak]
    return Line(span, tuple(dates), lead, code, start, tuple(tail), has_words)


def leading_code(text: str, span: TextSpan) -> TextSpan | None:
    """An article's number before its name."""
    code = _CODE.match(text, *span)
    return TextSpan(*code.span()) if code else None


def follows_directly(text: str, first: Figure, second: Figure) -> bool:
    return _is_filler(text, first.span.end, second.span.start)


def _figures(span: TextSpan, values: ValueIndex, spaced: bool) -> Iterator[Figure]:
    text, end = values.text, span.start
    numbers = values.within("number", span)
    amounts = values.within("money", span)
    for number in numbers:
        is_split = " " in number.span.of(text) and any(
            one != number and number.span.contains(one.span) for one in numbers
        )
        if number.span.start < end or not number.values or (is_split and not spaced):
            continue
        if re.match(r"0\d", number.span.of(text)) and number.span.start > span.start:
            continue  # Part of a telephone number or a reference.
        money = next((one for one in amounts if _same_digits(text, one, number)), None)
        start, stop = (money or number).span
        if money and re.match(rf"\d+ (?:{CURRENCY})\d", text[start : stop + 8]):
            money = money._replace(weak=True, sign=None)  # The sign is the next figure's.
        before, after = (
            text[max(span.start, start - 5) : start],
            text[stop : min(span.end, stop + 5)],
        )
        # A scan may lose the space between a name and its amount.
        is_glued = money is not None and not money.weak and before[-2:].isalpha()
        is_closed = _CLOSES.match(after) or _GLUED_CODE.fullmatch(text, stop - 3, span.end)
        if (_OPENS.search(before) or is_glued) and is_closed:
            is_count = re.match(rf" ?{_TIMES}(?![^\W\d])| ?@", after) or re.search(
                rf"(?<![^\W\d]){_TIMES}\Z", before
            )
            end = stop
            yield Figure(number, money, bool(is_count) and (money is None or money.weak))


def _same_digits(text: str, money: Candidate, number: Candidate) -> bool:
    digits = (re.sub(r"\D", "", one.span.of(text)) for one in (money, number))
    return money.span.overlaps(number.span) and len(set(digits)) == 1


def _tail(text: str, line: TextSpan, figures: Sequence[Figure]) -> list[Figure]:
    tail: list[Figure] = []
    end = line.end
    for figure in reversed(figures):
        between = (_UNIT if tail else _MARK).fullmatch(text, figure.span.end, end)
        if not _is_filler(text, figure.span.end, end) and not between:
            break
        is_unit = not _is_filler(text, figure.span.end, end)
        tail.append(figure._replace(has_unit=is_unit and bool(tail)))
        end = figure.span.start
    return tail[::-1]


def _skip(text: str, start: int, end: int, *, after_figure: bool) -> int:
    gap = re.compile(_AFTER_FIGURE if after_figure else r"[\s•|]*(?:[-–*] +(?=[^\W\d]))?")
    skipped = gap.match(text, start, end)
    return skipped.end() if skipped else start


def _has_words(text: str, start: int, end: int) -> bool:
    return any(letter.isalpha() for letter in _FILLER.sub("", text[start:end]))


def _is_filler(text: str, start: int, end: int) -> bool:
    return start >= end or _FILLER.fullmatch(text, start, end) is not None
