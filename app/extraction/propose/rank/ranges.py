"""Tells the start of a range of dates or times from its end."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan

Bound = Literal["start", "end"]

_BETWEEN = re.compile(r"(?i)[ \t]*(?:[-–—~〜]{1,2}|to|until|till|through|thru|bis|au|al?)[ \t]*")
_DESCRIBED: dict[Bound, str] = {
    "start": "start|begin|first|open",
    "end": "end|finish|last|clos|expir",
}
# In a description these are mere grammar, but in a name they say which end is meant.
_NAMED: dict[Bound, str] = {"start": "from|since", "end": "to|until|till"}


def find_bounds(text: str, spans: Sequence[TextSpan]) -> dict[TextSpan, Bound]:
    bounds: dict[TextSpan, Bound] = {}
    for first, second in pairwise(spans):
        if _BETWEEN.fullmatch(text, first.end, max(first.end, second.start)):
            bounds |= {first: "start", second: "end"}
    return bounds


def bound_sought(spec: FieldSpec) -> Bound | None:
    """Which end of a range a field asks for, if its name or else its description says so."""
    if spec.type not in ("date", "time"):
        return None
    name = re.sub("(?<=[a-z])(?=[A-Z])|_", " ", spec.name)
    by_name = {bound: rf"{_DESCRIBED[bound]}|(?:{_NAMED[bound]})\b" for bound in _NAMED}
    for text, patterns in ((name, by_name), (spec.description, _DESCRIBED)):
        found = [bound for bound in patterns if re.search(rf"(?i)\b(?:{patterns[bound]})", text)]
        if len(found) == 1:
            return found[0]
    return None
