"""Finds currency signs and codes, and resolves them to ISO 4217 codes."""

import re
from collections.abc import Collection

from app.extraction.text.spans import TextSpan

_DOLLARS = "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP"
SIGNS = {
    sign: tuple(codes.split())
    for sign, codes in {
        "US Dollars": "USD", "US dollars": "USD",
        "US$": "USD", "CA$": "CAD", "C$": "CAD", "AU$": "AUD", "A$": "AUD", "NZ$": "NZD",
        "S$": "SGD", "HK$": "HKD", "NT$": "TWD", "MX$": "MXN", "R$": "BRL", "$": _DOLLARS,
        "€": "EUR", "Euro": "EUR", "euros": "EUR", "euro": "EUR", "£": "GBP", "¥": "JPY CNY",
        "￥": "JPY CNY", "円": "JPY", "元": "CNY TWD", "RMB": "CNY", "₩": "KRW", "원": "KRW",
        "₹": "INR", "Rs.": "INR PKR LKR NPR", "Rs": "INR PKR LKR NPR", "RM": "MYR", "Rp": "IDR",
        "₽": "RUB", "₴": "UAH", "₺": "TRY", "₪": "ILS", "₫": "VND", "฿": "THB", "₱": "PHP",
        "₦": "NGN", "zł": "PLN", "Kč": "CZK", "kr.": "DKK SEK NOK ISK", "kr": "SEK NOK DKK ISK",
    }.items()
}  # fmt: skip
# The ISO 4217 codes in wide use, less those such as ALL, CUP and PEN that a shop prints as words.
_CODES = (
    f"{_DOLLARS} AED BDT BGN BHD BND BRL CHF CNY CZK DKK DZD EGP EUR GBP GHS HRK HUF IDR ILS INR "
    "ISK JOD JPY KES KRW KWD KZT LKR MAD MYR NGN NOK NPR OMR PHP PKR PLN QAR RON RSD RUB SAR SEK "
    "THB TND TRY TZS UAH UGX UYU VND XAF XOF ZAR"
)
SIGNS |= {code: (code,) for code in _CODES.split()}
_ALSO_WORDS = {
    "BHD", "CAD", "COP", "MAD", "PHP", "RON", "RUB", "SAR", "TRY", "RM", "Rs", "Rp", "Euro",
}  # fmt: skip

_ANY_SIGN = "|".join(
    ("(?<![A-Za-z])" if sign[0].isascii() and sign[0].isalpha() else "")
    + re.escape(sign)
    + ("(?![A-Za-z])" if sign[-1].isalpha() else "")
    for sign in sorted(SIGNS, key=len, reverse=True)
)
# The look-ahead rejects most positions before the long alternation is tried.
CURRENCY = rf"(?=[A-Z]|[ekz][urł]|[^\x00-\x23\x25-\x7f])(?:{_ANY_SIGN})"


def find_currencies(text: str, within: TextSpan) -> list[TextSpan]:
    return [TextSpan(*match.span()) for match in re.compile(CURRENCY).finditer(text, *within)]


def signs_used(text: str) -> set[str]:
    """The signs in a text. One that is also a word counts only beside an amount or in brackets."""
    return {
        span.of(text)
        for span in find_currencies(text, TextSpan(0, len(text)))
        if span.of(text) not in _ALSO_WORDS
        or re.match(r" ?-?\d+[.,]\d|\)", text[span.end : span.end + 16])
        or re.search(r"[.,]\d\d ?$", text[max(0, span.start - 4) : span.start])
    }


def read_currency(
    sign: str | None, used: Collection[str], local: Collection[str]
) -> tuple[str, ...]:
    """The codes that a sign can mean. With no sign, those that fit every sign in `used`."""
    if sign is None:
        meanings = [set(SIGNS[other]) for other in used]
        possible = tuple(sorted(set.intersection(*meanings))) if meanings else ()
    else:
        possible = SIGNS.get(sign, ())
    named = {SIGNS[other][0] for other in used if len(SIGNS[other]) == 1}
    for known in (named, local):
        if narrowed := tuple(code for code in possible if code in known):
            return narrowed
    return possible
