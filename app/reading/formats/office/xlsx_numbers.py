"""Applies an Excel number format to a cell's value: `000042`, `19%`, `12.50 €`.

What Excel takes from the viewer's locale is written one way: dates as ISO 8601, a point before
decimals, a minus before negatives and nothing between thousands.
"""

import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

# ECMA-376 part 1, 18.8.30. The ranges from 27 and 50 are East Asian dates.
BUILT_IN_FORMATS = {
    **dict.fromkeys((1, 3, 5, 6, 37, 38, 41, 42), "0"),
    **dict.fromkeys((2, 4, 7, 8, 39, 40, 43, 44), "0.00"),
    **dict.fromkeys((*range(14, 18), *range(27, 32), 36, *range(50, 59)), "yyyy-mm-dd"),
    **dict.fromkeys((18, 20, 32, 34), "h:mm"),
    **dict.fromkeys((19, 21, 33, 35, 45, 47), "h:mm:ss"),
    9: "0%",
    10: "0.00%",
    22: "yyyy-mm-dd h:mm",
    46: "[h]:mm:ss",
}
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|.', re.IGNORECASE | re.DOTALL)
_EXCEL_PRECISION = Context(prec=15)
_UNLIMITED_DIGITS = Context(prec=400, rounding=ROUND_HALF_UP)
_LAST_DAY = 2_957_003
"""31 December 9999, counted from 1904."""


def format_number(stored: str, code: str, date1904: bool = False) -> str:
    # Whole numbers are kept digit for digit. Fractions carry binary noise past 15 digits.
    is_whole = stored.strip().lstrip("-").isdigit()
    number = Decimal(
        stored if is_whole else _EXCEL_PRECISION.normalize(Decimal(repr(float(stored))))
    )
    tokens = _TOKEN.findall(code)
    # The first section is for positive numbers. The others may show the sign only by colour.
    tokens = tokens[: tokens.index(";")] if ";" in tokens else tokens
    symbols = "".join(token for token in tokens if len(token) == 1).lower()
    if not number.is_finite() or any(re.match(r"\[[<>=]", token) for token in tokens):
        return f"{number:f}"
    if any(re.fullmatch(r"\[(h+|m+|s+)\]", token.lower()) for token in tokens):
        return ("-" if number < 0 else "") + _format_time(
            round(abs(number) * 86400), "s" in symbols
        )
    if re.search("[ymdhs]", symbols) and 0 <= number <= _LAST_DAY:
        return _format_date(number, symbols, date1904)
    # Exponents, fractions and scaling to thousands would hide the amount.
    if re.search(r"[eymdhs]|\?/|[0#],(?![0#])", symbols):
        return f"{number:f}"
    return _format_decimal(number * 100 if "%" in symbols else number, tokens)


def _format_date(days: Decimal, symbols: str, date1904: bool) -> str:
    whole, seconds = divmod(round(days * 86400), 86400)
    clock = _format_time(seconds, "s" in symbols)
    has_time = bool(re.search("[hs]", symbols))
    if has_time and not re.search("[yd]", symbols):
        return clock
    # Excel wrongly treats 1900 as a leap year.
    epoch = datetime(1904, 1, 1) if date1904 else datetime(1899, 12, 30 + (whole < 60))
    day = (epoch + timedelta(days=whole)).date().isoformat()
    return f"{day} {clock}" if has_time else day


def _format_time(seconds: int, shows_seconds: bool) -> str:
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}"
    return f"{clock}:{seconds % 60:02}" if shows_seconds else clock


def _format_decimal(number: Decimal, tokens: list[str]) -> str:
    slots = [i for i, t in enumerate(tokens) if t in ("0", "#", "?", ".") or t.lower() == "general"]
    if not slots:
        return f"{number:f}"
    pattern = tokens[slots[0] : slots[-1] + 1]
    digits = f"{abs(number):f}"
    if all(token.lower() != "general" for token in pattern):
        point = pattern.index(".") if "." in pattern else len(pattern)
        digits = _digits(abs(number), pattern[:point], pattern[point + 1 :])
    before, after = tokens[: slots[0]], tokens[slots[-1] + 1 :]
    sign = "-" if number < 0 and digits.strip("0.") else ""
    return f"{''.join(map(_literal, before))}{sign}{digits}{''.join(map(_literal, after))}".strip()


def _digits(number: Decimal, whole_pattern: list[str], fraction_pattern: list[str]) -> str:
    decimals = sum(token in ("0", "#", "?") for token in fraction_pattern)
    whole, _, fraction = (
        f"{_UNLIMITED_DIGITS.quantize(number, Decimal(10) ** -decimals):f}".partition(".")
    )
    whole = whole.zfill(whole_pattern.count("0"))
    fraction = fraction.rstrip("0").ljust(fraction_pattern.count("0"), "0")
    # A mask such as 000-0000 is filled from the right. With a # in it, it only groups thousands.
    if "#" not in whole_pattern and whole_pattern:
        shown = ""
        for token in reversed(whole_pattern):
            if token in ("0", "?"):
                whole, shown = whole[:-1], whole[-1:] + shown
            else:
                shown = _literal(token) + shown
        whole += shown
    return f"{whole}.{fraction}" if fraction else whole


def _literal(token: str) -> str:
    if token.startswith("[$"):  # A currency and its locale, such as [$€-407].
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*,@":
        return ""
    return token.strip('"') if token[0] == '"' else token[-1]
