"""Finds numbers and amounts in text, and parses them to exact, signed decimals."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from app.extraction.text.spans import TextSpan
from app.extraction.values.currencies import CURRENCY

SCALES = {
    "thousand": 3, "million": 6, "billion": 9, "trillion": 12, "mio": 6, "mrd": 9, "mn": 6, "bn": 9,
    "k": 3, "m": 6, "mm": 6, "b": 9, "lakh": 5, "crore": 7, "万": 4, "萬": 4, "亿": 8, "億": 8,
    "¢": -2,
}  # fmt: skip
MAX_DIGITS = 60

_SPACE = "[ \u00a0\u202f\u2009]"
_DIGITS = (
    rf"(?<![\d])(?:(?<!\d[.,:/-])\d{{1,3}}(?:{_SPACE}\d{{3}}){{1,6}}(?:[.,]\d+)?(?![\d]|[.,/:-]\d)"
    r"|\d+(?:[.,'’٫٬，．]\d+)*|(?<![\w.,)])\.\d+(?![.,]?\d))"
)
_MINUS = r"\-−–－‐‑‒﹣"
# Beside these signs a comma separates thousands, whatever the rest of the document does.
_YEN = ("¥", "￥", "円")
_COMMA_GROUPS = ("$", "£", "US$", "元", "₩", "원", "₹", *_YEN)
_PLAIN_MARKS = str.maketrans("’٫٬，．\u00a0\u202f\u2009", "'.',.'''")
_SCALE_WORDS = "|".join(word for word in SCALES if len(word) > 1 and word != "mm")
_SCALE = rf"{_SPACE}?(?ai:{_SCALE_WORDS})\b|[万萬亿億](?!\d)|¢(?!\w)"
# One amount in two parts: 1万2000, 12€50 and 1.2E+03.
_COMPOUND = (
    r"(?<![\d.,])(?:(?:\d[\d,]{0,4}[万萬亿億]){1,2}\d{1,4}(?:,\d{3})?(?![.,]?\d)[万萬]?|"
    r"\d{1,6}€\d\d(?!\w|[.,]\d)|\d[.,]\d{1,20}[Ee][+-][0-3]?\d(?!\w))"
)
_BEFORE = (
    rf"(?P<open>\()?(?P<minus>(?<![\w{_MINUS}])[{_MINUS}]|[−▲△]{_SPACE}?)?"
    rf"(?:(?P<sign>{CURRENCY}){_SPACE}{{0,3}})?(?P<inner>\(|(?<![\d{_MINUS}])[{_MINUS}])?\Z"
)
_AFTER = (
    rf"(?P<scale>{_SCALE})?(?P<letter>(?:[kKmMB]|MM)\b)?(?P<whole>[.,][{_MINUS}]{{1,2}}(?!\d))?"
    rf"(?P<minus>[{_MINUS}](?![\w{_MINUS}]|(?:{CURRENCY}){_SPACE}?\d))?(?P<close>\))?"
    rf"(?:{_SPACE}?(?P<sign>{CURRENCY})(?:(?P<last>\))|(?P<late>[{_MINUS}])(?!\S))?)?"
    rf"(?P<percent>{_SPACE}?%)?"
)
# These say on which side of an account an amount stands. Its sign depends on whose account it is.
_SIDE = r"in credit|in debit|overdrawn|guthaben|tegoed|a (?:su |tu )?favor|cr[ée]diteur|d[ée]biteur"
_SIDE_AFTER = (
    rf"(?i)(?P<gap>{_SPACE}{{0,3}}|\t)(?P<bracket>\()?(?:cr\b|(?:{_SIDE})\b"
    # Elsewhere in a line, these are a doctor, a card or a note.
    rf"|(?:dr|od|credit|debit)(?=[.)]?{_SPACE}*(?:\t|\n|\Z)))(?(bracket)\))"
)
_SIDE_BEFORE = (
    rf"\b(?i:(?:{_SIDE}|credit balance|balance\W{{1,3}}(?:cr|credit))\b\)?(?: by| of| is| von)?)"
    rf":?[ \t]{{0,3}}(?:(?:{CURRENCY}){_SPACE}?)?\Z"
)
# A dash with a space after it may be a minus, if a colon or a tab already ends the label.
_LOOSE_MINUS = rf"(?:: {{1,3}}|\t)(?P<dash>[{_MINUS}]) (?:(?:{CURRENCY}) ?)?\Z"
# "five hundred dollars ($500)" repeats an amount and does not negate it.
_SPELLED_OUT = r"(?i)(dollars?|euros?|pounds?|cents|hundred|thousand|million|/100)\s*\Z"
_WORD_BEFORE = r"[^\W\d_][.,\"”]?[ \n]\Z"
_NOUN_PHRASE = r"\b(?:[Tt]he|an?|of)(?:\s[^\s\d]+){1,3}\s\Z"


class Number(NamedTuple):
    span: TextSpan
    """The quote: the digits with their sign and scale, and a currency only if it is inside."""
    digits: str
    negative: bool = False
    scale: int = 0
    sign: str | None = None
    """The currency sign beside it."""
    percent: bool = False
    either_sign: bool = False
    """True for `70.00 CR`, whose sign depends on whose account it is."""
    exact: bool = False
    """True when the digits are a plain decimal already, whatever the document's marks."""
    in_cells: bool = False
    """True in a comma-separated row, where its own comma may separate cells too."""

    @property
    def looks_like_money(self) -> bool:
        return not self.percent and (self.sign is not None or not self.digits.isdecimal())


def find_numbers(
    text: str, within: TextSpan, *, money: bool = False, spaces: bool | None = None
) -> Iterator[Number]:
    """`spaces` says whether a space can separate thousands in a number with a decimal point."""
    for match in re.compile(f"(?P<compound>{_COMPOUND})|{_DIGITS}").finditer(text, *within):
        if match["compound"]:
            yield _compound(_with_affixes(text, TextSpan(*match.span()), money))
            continue
        for span in _separate(text, TextSpan(*match.span()), spaces):
            yield _with_affixes(text, span, money)


def split_in_two(text: str, number: Number, *, money: bool) -> list[Number]:
    """`2 100,00` or `2,100.00` read as two numbers, as the cells of a row would be."""
    mark = "," if number.in_cells else " "
    if mark not in number.digits or f"{mark}0" in number.digits:
        return []
    start = text.index(number.digits, number.span.start)
    cut = text.index(mark, start)
    parts = TextSpan(start, cut), TextSpan(cut + 1, start + len(number.digits))
    return [_with_affixes(text, part, money) for part in parts]


def in_whole_units(number: Number) -> Number:
    """An amount of yen or rupiah has no thousandths, so `30,000` and `30.000` are the same."""
    if number.scale or number.in_cells or not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", number.digits):
        return number
    return number._replace(digits=re.sub("[.,]", "'", number.digits))


def read_number(number: Number, decimal_mark: str | None, spaces: bool | None) -> tuple[str, ...]:
    """Every value that the number can have, as plain decimals with the printed digits."""
    readings = {".": number.digits} if number.exact else _readings(number.digits)
    if len(readings) > 1 and decimal_mark in readings:
        readings = {decimal_mark: readings[decimal_mark]}
    elif len(readings) > 1 and number.sign in _COMMA_GROUPS and re.search("[,，]", number.digits):
        del readings[","]
    values = list(readings.values())
    if spaces is None and _may_be_two(number.digits) and not (number.sign or number.negative):
        values += _readings(number.digits.partition(" ")[2]).values()
    if number.in_cells:
        values += _readings(number.digits.partition(",")[2]).values()
    if number.scale:
        values = [f"{Decimal(f'{value}e{number.scale}'):f}" for value in values]
    negated = ["-" + value if Decimal(value) else value for value in values]
    if number.either_sign:
        return tuple(dict.fromkeys(values + negated))
    return tuple(negated if number.negative else values)


def decimal_marks(text: str) -> set[str]:
    """The decimal marks of the numbers in a text that can be read in only one way."""
    amounts, others = set(), set()
    for match in re.finditer(_DIGITS, text):
        if len(readings := _readings(match[0])) == 1:
            # Section 1.2 and version 3.1 say nothing about amounts.
            if re.search(r"[.,]\d\d$|[.,]\d{3}[.,]", match[0]):
                amounts |= set(readings)
            elif re.search(r",\d$|[.,]\d{3}", match[0]):
                others |= set(readings)
    return amounts or others


def groups_with_spaces(text: str) -> bool | None:
    if re.search(r"\d[,']\d{3}\.\d|(?<![\d.,])\d{4}\.\d\d(?![\d.])", text):
        return False
    return True if re.search(r"\d 0\d\d\.\d", text) else None


def _readings(digits: str) -> dict[str, str]:
    """The value under each decimal mark that makes the digits well formed."""
    if len(digits) > MAX_DIGITS:
        return {}
    if not digits.isascii():
        digits = "".join(str(unicodedata.decimal(c, c)) for c in digits.translate(_PLAIN_MARKS))
    if digits.isdecimal():
        return {".": digits}
    readings: dict[str, str] = {}
    for mark, group in (".", "[,' ]"), (",", "[.' ]"):
        whole, marked, fraction = digits.partition(mark)
        grouped = rf"\d*|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
        if re.fullmatch(grouped, whole) and (not marked or fraction.isdecimal()):
            value = (re.sub(r"\D", "", whole) or "0") + (f".{fraction}" if marked else "")
            if value not in readings.values():
                readings[mark] = value
    return readings


def _compound(number: Number) -> Number:
    if "€" in number.digits:
        return number._replace(digits=number.digits.replace("€", ","), sign="€")
    if "e" in number.digits.lower():
        plain = f"{Decimal(number.digits.replace(',', '.')):f}"
        return number._replace(digits=plain, exact=True)
    parts = re.findall(r"(\d+)(\D?)", number.digits.replace(",", ""))
    total = sum(int(digits) * 10 ** SCALES.get(unit, 0) for digits, unit in parts)
    return number._replace(digits=str(total))


def _may_be_two(digits: str) -> bool:
    """`2 100.00` is as likely a quantity and a price as it is one amount."""
    return " " in digits and "." in digits and " 0" not in digits


def _separate(text: str, span: TextSpan, spaces: bool | None) -> list[TextSpan]:
    digits = span.of(text)
    if re.search(r"\d[:/]\Z", text[max(0, span.start - 2) : span.start]) or re.match(
        r"[:/]\d", text[span.end : span.end + 2]
    ):
        return []
    if _readings(digits) and not (spaces is False and _may_be_two(digits)):
        return [span]
    # Not one number, but perhaps several, as in a line of comma-separated values.
    parts = re.compile(r"[^ ]+" if " " in digits else r"[^,，]+").finditer(text, *span)
    return [TextSpan(*part.span()) for part in parts if _readings(part[0])]


def _may_be_remark(text: str, brackets: TextSpan) -> bool:
    """After a word, "(USD 500)" or "($500) is due" may be a remark, not a negative amount."""
    before = text[max(0, brackets.start - 60) : brackets.start]
    after = text[brackets.end : brackets.end + 2]
    if not re.search(_WORD_BEFORE, before):
        return False
    goes_on = (after[:1] == " " and after[1:].islower()) or re.fullmatch(r"[.,;:]\s?", after)
    has_code = re.search("[A-Z]{3}", brackets.of(text))
    return bool(goes_on or has_code or re.search(_NOUN_PHRASE, before))


def _with_affixes(text: str, digits: TextSpan, money: bool) -> Number:
    before = re.compile(_BEFORE).search(text, max(0, digits.start - 10), digits.start)
    after = re.compile(_AFTER).match(text, digits.end)
    assert before and after, "both patterns match the empty string"
    start, end = digits
    scale = after["scale"] or (after["letter"] if before["sign"] else None)
    if scale:
        end = after.end("scale" if after["scale"] else "letter")
    negative, sign = True, before["sign"] or after["sign"]
    opening = "inner" if before["inner"] == "(" else "open"
    if before["minus"]:
        start = before.start("minus")
    elif before["sign"] and before["inner"] not in (None, "("):
        start = before.start("inner")
    elif after["minus"] and sign in _YEN and "." not in digits.of(text):
        negative = False  # The dash closes the amount, so that no digit can be added.
    elif (after["minus"] or after["late"]) and not before["inner"]:
        end = after.end("minus" if after["minus"] else "late")
    elif (
        before[opening]
        and (after["close"] or after["last"])
        and (money or not digits.of(text).isdecimal())
        and not re.search(_SPELLED_OUT, text[max(0, start - 30) : before.start(opening)])
    ):
        start, end = before.start(opening), after.end("close" if after["close"] else "last")
    else:
        negative = False
    dash = re.compile(_LOOSE_MINUS).search(text, max(0, start - 12), start)
    # In Japan, brackets hold the tax within a total.
    either_sign = text[start] == "(" and (
        sign in _YEN or _may_be_remark(text, TextSpan(start, end))
    )
    if money and not negative:
        side = re.compile(_SIDE_AFTER).match(text, after.end())
        has_side = side or re.compile(_SIDE_BEFORE).search(text, max(0, start - 32), start)
        either_sign |= bool(dash or has_side)
        start = dash.start("dash") if dash else start
        end = side.end() if side and side["gap"] != "\t" else end
    in_cells = bool(
        re.fullmatch(r"\d{1,3},[1-9]\d*(\.\d+)?", digits.of(text))
        and re.search(r'(?:[^\W\d]|"),\Z', text[max(0, digits.start - 2) : digits.start])
        and re.match(r"\n|,\S|\Z", text[digits.end : digits.end + 2])
    )
    return Number(
        TextSpan(start, end),
        digits.of(text),
        negative,
        SCALES[scale.strip().casefold()] if scale else 0,
        sign,
        bool(after["percent"]),
        either_sign=either_sign,
        in_cells=in_cells,
    )
