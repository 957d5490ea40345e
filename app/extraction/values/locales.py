"""A locale's number, date and currency formats, from the Unicode CLDR. Imports Babel lazily."""

import re
from functools import cache

from onrecord.errors import Code, RefusalError

# Month names in these languages are read whatever the locale; the locale's own are added.
LANGUAGES = "de fr es it nl pt pl cs sv da nb fi ro hu tr ms id ru uk el"


def check_locale(name: str) -> str:
    """The canonical form of a locale's name, such as `en_MY` for `en-my`."""
    from babel import Locale, UnknownLocaleError

    try:
        if not re.fullmatch(r"[A-Za-z]{2,3}([_-][A-Za-z0-9]{2,8}){0,2}(\.[\w-]+)?", name):
            raise ValueError(name)
        return str(Locale.parse(name.replace("-", "_")))
    except (ValueError, UnknownLocaleError):
        raise RefusalError(
            Code.UNKNOWN_LOCALE,
            f"{name[:40]!r} is not a known locale; give a language and a country, such as en_GB",
        ) from None


@cache
def number_marks(locale: str) -> tuple[str, str]:
    """The decimal separator and the thousands separator."""
    from babel.numbers import get_decimal_symbol, get_group_symbol

    return get_decimal_symbol(locale), get_group_symbol(locale)


@cache
def country(locale: str) -> str | None:
    from babel import Locale

    return Locale.parse(locale).territory


@cache
def date_order(locale: str) -> str:
    """`dmy`, `mdy` or `ymd`."""
    from babel import Locale

    pattern = re.sub("'[^']*'", "", Locale.parse(locale).date_formats["short"].pattern).lower()
    return "".join(sorted("dmy", key=pattern.find))


@cache
def clock(locale: str) -> int:
    """12 or 24: the hours on the locale's clock."""
    from babel import Locale

    return 24 if "H" in Locale.parse(locale).time_formats["short"].pattern else 12


@cache
def has_no_minor_unit(currency: str) -> bool:
    from babel.numbers import get_currency_precision

    return get_currency_precision(currency) == 0


@cache
def local_currencies(locale: str) -> tuple[str, ...]:
    """The currencies that are legal tender in the locale's country."""
    from babel import Locale
    from babel.core import get_global

    history = get_global("territory_currencies").get(Locale.parse(locale).territory or "", ())
    return tuple(code for code, _, until, tender in history if tender and until is None)


@cache
def month_names(languages: str) -> dict[str, set[int]]:
    """Maps full and short month names to months. `languages` is separated by spaces."""
    from babel import Locale

    months: dict[str, set[int]] = {}
    for language in languages.split():
        for widths in Locale.parse(language).months.values():
            for width in ("wide", "abbreviated"):
                for number, name in widths[width].items():
                    months.setdefault(name.casefold().rstrip("."), set()).add(number)
    return months
