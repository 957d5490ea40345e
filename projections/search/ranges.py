"""Ranges on a field's number or date, and the integers by which the index orders those."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal, NamedTuple

from onrecord.errors import Code, RefusalError
from projections.keys import range_key

Kind = Literal["number", "date"]

_NUMBER = re.compile(r"-?[0-9]{1,100}(\.[0-9]{1,100})?")
_DAY = re.compile(r"([0-9]{4})-([0-9]{2})-([0-9]{2})(T.*)?")
_DAY_OR_MONTH = re.compile(r"([0-9]{4})-([0-9]{2})(?:-([0-9]{2}))?")
# The index keeps four decimals and 64 bits. It only supplies candidates, so it may round.
_SCALE = 10_000
_MAX_RANK = Decimal(2**63 - 1)


class Point(NamedTuple):
    """A number, or a day as the number YYYYMMDD."""

    kind: Kind
    value: Decimal


@dataclass(frozen=True)
class FieldRange:
    field: str
    kind: Kind
    low: Decimal
    high: Decimal
    """Both ends are included. An open end is infinite."""

    @property
    def key(self) -> str:
        return range_key(self.field, self.kind)

    def holds_any(self, points: Iterable[tuple[str, Decimal]]) -> bool:
        return any(key == self.key and self.low <= value <= self.high for key, value in points)


def keyed_points(values: Iterable[tuple[str, str]]) -> Iterator[tuple[str, Decimal]]:
    """Of fields' names and values, those that a range can hold."""
    for name, value in values:
        if _NUMBER.fullmatch(value):
            yield range_key(name, "number"), Decimal(value)
        elif day := _DAY.fullmatch(value):
            yield range_key(name, "date"), Decimal(day[1] + day[2] + day[3])


def rank(value: Decimal) -> int:
    """Never orders two values the wrong way round, though it may give them the same rank."""
    return math.floor(max(-_MAX_RANK, min(value * _SCALE, _MAX_RANK)))


def parse_range(text: str) -> FieldRange:
    name, _, ends = text.partition("=")
    low, dots, high = ends.partition("..")
    if not dots:
        detail = f"{text!r} is no range. Write it like total=100..250 or date=2031-03-01.."
        raise RefusalError(Code.INVALID_REQUEST, detail)
    return make_range(name.strip(), low, high)


def make_range(name: str, low: str, high: str) -> FieldRange:
    """An empty end is open."""
    first, last = parse_end(low, is_high=False), parse_end(high, is_high=True)
    if not (given := first or last):
        problem = "has no end. Give at least one"
    elif first and last and first.kind != last.kind:
        problem = "has a number at one end and a date at the other"
    elif first and last and first.value > last.value:
        problem = f"ends at {high.strip()}, before it starts at {low.strip()}"
    else:
        return FieldRange(
            name,
            given.kind,
            first.value if first else Decimal("-Infinity"),
            last.value if last else Decimal("Infinity"),
        )
    raise RefusalError(Code.INVALID_REQUEST, f"The range of {name!r} {problem}.")


def parse_end(text: str, *, is_high: bool) -> Point | None:
    """A month stands for its first day at the low end, and for its last at the high end."""
    if not (text := text.strip()):
        return None
    if _NUMBER.fullmatch(text):
        return Point("number", Decimal(text))
    if found := _DAY_OR_MONTH.fullmatch(text):
        year, month, day = found.groups()
        try:
            date(int(year), int(month), int(day or 1))
        except ValueError:
            raise RefusalError(Code.INVALID_REQUEST, f"There is no date {text}.") from None
        return Point("date", Decimal(year + month + (day or ("31" if is_high else "01"))))
    raise RefusalError(
        Code.INVALID_REQUEST,
        f"{text!r} cannot end a range. Write a number like 1234.50, with no currency, "
        "or a day or month like 2031-03-04 or 2031-03.",
    )
