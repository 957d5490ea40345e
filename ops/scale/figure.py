"""One measured result, as a number and as text for the table."""

from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    text: str
