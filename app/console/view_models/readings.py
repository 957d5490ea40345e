"""Says how a typed value is read, in a spelling that cannot be taken in two ways."""

import re
from datetime import date

from app.console.view_models.offers import as_text
from ledger.format.fields import Field
from ledger.format.value import Value


class Choice(Value):
    value: str
    words: str


class ValueReading(Value):
    """One of the three is set."""

    read_as: str | None = None
    choices: tuple[Choice, ...] = ()
    problem: str | None = None


def describe_reading(field: Field) -> ValueReading:
    if field.review:
        return ask_which(field.candidates)
    words = [_spell(as_text(field.value)), field.currency]
    return ValueReading(read_as=" ".join(filter(None, words)))


def ask_which(values: tuple[str, ...]) -> ValueReading:
    return ValueReading(choices=tuple(Choice(value=each, words=_spell(each)) for each in values))


def _spell(value: str) -> str:
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", value):
        day = date.fromisoformat(value)
        return f"{day.day} {day:%B %Y}"
    if found := re.fullmatch(r"(-?)([1-9][0-9]{0,2})\.[0-9]{3}", value):
        sign, whole = found[1], int(found[2])
        return f"{value} (between {sign}{whole} and {sign}{whole + 1})"
    return value
