"""Tells a document's own currency from a second one, in which it repeats an amount."""

import re
from collections import Counter

from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, line_around
from app.extraction.values.currencies import SIGNS, find_currencies, signs_used

_SAMPLE_CHARACTERS = 20_000
_ASKS_FOR_ANOTHER = re.compile(r"(?i)\b(?:accounting|convert|foreign|home|local|reporting|second)")
# A sign counts only beside an amount: `BHD` is also the end of a Malaysian company's name.
_AMOUNT_AFTER = re.compile(r"[:) \t-]{0,4}\d[\d ']*[.,]\d\d")
_AMOUNT_BEFORE = re.compile(r"[.,]\d{2,3}[ \t\xa0]?\Z")


class Currencies:
    """The currencies of a text's amounts. None, for a field that says which one it wants."""

    def __init__(self, text: str, spec: FieldSpec) -> None:
        self._text, self._counts = text, Counter[str]()
        about = f"{spec.name.upper()} {spec.description}".replace("_", " ")
        if spec.type == "money" and not (_ASKS_FOR_ANOTHER.search(about) or signs_used(about)):
            for span in self._signs(TextSpan(0, _SAMPLE_CHARACTERS)):
                self._counts[self._first_sign(span.of(text))] += 1

    @property
    def main(self) -> str | None:
        """The currency that comes first, unless another comes more often."""
        first = next(iter(self._counts), None)
        return first if first and self._counts[first] == max(self._counts.values()) else None

    def other(self, amount: TextSpan) -> str | None:
        """An amount's sign, if there are several currencies and it is not known to be the main."""
        if len(self._counts) < 2:
            return None
        gaps = {
            sign.of(self._text): gap
            for sign in self._signs(line_around(self._text, amount))
            if (gap := max(amount.start - sign.end, sign.start - amount.end)) <= 4
        }
        own = min(gaps, key=gaps.__getitem__, default=None)
        return own if own and self._first_sign(own) != self.main else None

    def _signs(self, within: TextSpan) -> list[TextSpan]:
        return [
            sign
            for sign in find_currencies(self._text, within)
            if _AMOUNT_AFTER.match(self._text, sign.end)
            or _AMOUNT_BEFORE.search(self._text, max(0, sign.start - 5), sign.start)
        ]

    def _first_sign(self, sign: str) -> str:
        """`$` and `USD` are one currency."""
        return next((one for one in self._counts if set(SIGNS[one]) & set(SIGNS[sign])), sign)
