"""Finds IBANs and VAT numbers, and tests their check digits. Imports python-stdnum lazily."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from app.extraction.text.spans import TextSpan

# Norway's, the shortest. No VAT number is as long.
MIN_IBAN_LENGTH = 15
MIN_VAT_DIGITS = 8

_SPACE = "[ \u00a0\u2009\u202f]"
_START = r"(?:(?<![A-Za-z0-9])|(?<=IBAN))"
_IBAN_START = re.compile(rf"{_START}(?P<country>[A-Za-z]{{2}}){_SPACE}?[0-9]{{2}}")
# What is printed as an IBAN, whatever its length: in one piece, or in fours.
_IBAN_LIKE = re.compile(
    rf"[A-Z]{{2}}[0-9]{{2}}(?:[A-Z0-9]{{11,32}}|(?:{_SPACE}[A-Z0-9]{{4}}){{2,8}}"
    rf"(?:{_SPACE}[0-9]{{1,3}})?)(?![A-Za-z0-9])"
)
_VAT_GROUPS = rf"(?:(?:{_SPACE}|[-.])[A-Z0-9]{{1,14}}(?![a-z])){{0,6}}(?![A-Za-z0-9])"
_PREFIXED_VAT = re.compile(
    rf"(?<![A-Za-z0-9])(?=(?P<number>[A-Z]{{2}}[A-Z0-9]{{0,16}}{_VAT_GROUPS}))"
)
_BARE_VAT = re.compile(rf"(?<![A-Za-z0-9.,-])(?P<number>[A-Z]?[0-9][A-Z0-9]{{0,14}}{_VAT_GROUPS})")


class Account(NamedTuple):
    span: TextSpan
    values: tuple[str, ...]
    """The number without separators. Empty if its check digits or its length are wrong."""


def find_ibans(text: str, within: TextSpan) -> Iterator[Account]:
    end = 0
    for start in _IBAN_START.finditer(text, *within):
        if start.start() >= end and (found := _read_iban(text, start)):
            end = found.span.end
            yield found


def find_vat_numbers(text: str, within: TextSpan, country: str | None) -> list[Account]:
    """`country` is that of a number printed without its prefix."""
    taken = [one.span for one in find_ibans(text, within)]
    found = []
    patterns = [(_PREFIXED_VAT, ""), *([(_BARE_VAT, country)] if country else [])]
    for pattern, prefix in patterns:
        for match in pattern.finditer(text, *within):
            number = _read_vat_number(text, TextSpan(*match.span("number")), prefix)
            if number and not any(map(number.span.overlaps, taken)):
                taken.append(number.span)
                found.append(number)
    return sorted(found)


def _read_iban(text: str, start: re.Match[str]) -> Account | None:
    if (pattern := _iban_pattern(start["country"].upper())) is None:
        return None
    from stdnum import iban

    whole = pattern.match(text, start.start())
    # National checks are left out, since some need a list of banks that goes out of date.
    if whole and iban.is_valid(number := _compact(whole[0]).upper(), check_country=False):
        return Account(TextSpan(*whole.span()), (number,))
    like = _IBAN_LIKE.match(text, start.start())
    if like and len(_compact(like[0])) >= MIN_IBAN_LENGTH:
        return Account(TextSpan(*like.span()), ())
    return None


@cache
def _iban_pattern(country: str) -> re.Pattern[str] | None:
    """The country fixes the length, so any grouping will do, and even a line break."""
    from stdnum import numdb

    ((_, about),) = numdb.get("iban").info(country)
    if not about:
        return None
    length = 4 + sum(map(int, re.findall("[0-9]+", about["bban"])))
    return re.compile(rf"[A-Za-z](?:(?:\s{{1,2}}|[-.])?[A-Za-z0-9]){{{length - 1}}}(?![A-Za-z0-9])")


def _read_vat_number(text: str, run: TextSpan, prefix: str) -> Account | None:
    """The longest start of a run of groups that is a VAT number, or else that is meant for one."""
    if sum(map(str.isdigit, run.of(text))) < MIN_VAT_DIGITS - 2:
        return None
    from stdnum import vatin
    from stdnum.eu.vat import MEMBER_STATES
    from stdnum.exceptions import InvalidChecksum, ValidationError

    misprinted = None
    for group in reversed(list(re.compile("[A-Z0-9]+").finditer(text, *run))):
        span = TextSpan(run.start, group.end())
        number = prefix + _compact(span.of(text))
        num_digits = sum(map(str.isdigit, number))
        if prefix and num_digits < MIN_VAT_DIGITS:
            break
        try:
            valid = vatin.validate(number)
        except ValidationError as error:
            is_european = number[:2].lower() in {*MEMBER_STATES, "el", "gb"}
            ends_in_digits = num_digits >= MIN_VAT_DIGITS and not group[0].isalpha()
            is_meant = isinstance(error, InvalidChecksum) or (is_european and ends_in_digits)
            if is_meant and not prefix and not re.match("[A-Z]{4}", number):
                misprinted = misprinted or Account(span, ())
        else:
            return Account(span, (valid if valid[:2] == number[:2] else number[:2] + valid,))
    return misprinted


def _compact(printed: str) -> str:
    return re.sub("[^A-Za-z0-9]", "", printed)
