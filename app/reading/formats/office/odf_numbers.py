"""Writes the value of an ODS cell as `xlsx_numbers` would, whatever locale it was saved in."""

import re

from app.reading.formats.office.package import Element, attribute
from app.reading.formats.office.xlsx_numbers import format_number

_SHOWN = re.compile(r"(?P<before>\D*)(?P<digits>\d(?:[\d.,'’ ]*\d)?)(?P<after>\D*)", re.ASCII)
_SIGNS = re.compile(r"[-−()]")
_DURATION = re.compile(r"(-?)PT(\d+)H(\d\d?)M(\d\d?)(?:\.\d+)?S")


def write_value(cell: Element, shown: str) -> str:
    """`shown` is the cell's text as its author saw it. The file stores the value beside it."""
    kind = attribute(cell, "value-type")
    if kind in ("float", "currency", "percentage") and (stored := attribute(cell, "value")):
        return _number(stored, shown, is_percentage=kind == "percentage")
    if kind == "date" and (stored := attribute(cell, "date-value")):
        day, _, time = stored.partition("T")
        return f"{day} {time[: 2 + 3 * shown.count(':')][:8]}" if time and ":" in shown else day
    if kind == "time" and (parts := _DURATION.fullmatch(attribute(cell, "time-value"))):
        clock = parts[1] + ":".join(part.zfill(2) for part in parts.groups()[1:])
        return clock if shown.count(":") > 1 else clock[:-3]
    if kind == "boolean":
        return attribute(cell, "boolean-value").upper()
    return shown


def _number(stored: str, shown: str, *, is_percentage: bool) -> str:
    """Keeps the shown unit and decimals, if the shown digits are the stored value's."""
    percent, digits = "%" if is_percentage else "", re.sub(r"\D", "", shown)
    if parts := _SHOWN.fullmatch(shown):
        last_group = re.split(r"\D", parts["digits"])[-1]
        for decimals in (len(last_group), 0) if last_group != digits else (0,):
            code = "0" * (len(digits) - decimals) + ("." + "0" * decimals if decimals else "")
            number = format_number(stored, code + percent).removesuffix("%")
            if re.sub(r"\D", "", number) == digits:
                before, after = (_SIGNS.sub("", parts[side]) for side in ("before", "after"))
                return f"{before}{number}{after}".strip()
    elif digits.lstrip("0") == stored:
        return shown  # A mask, such as that of a telephone number.
    return format_number(stored, f"General{percent}")
