"""Finds durations, such as `two (2) years`, and converts them to ISO 8601."""

import re
from decimal import Decimal
from typing import NamedTuple

from app.extraction.text.spans import TextSpan
from app.extraction.values.number_words import WORDS, read_words

_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_NTH = {word: number for number, word in enumerate(_ORDINALS.split(), 1)}
# Largest first. A leading T marks the units that ISO 8601 writes after its T.
_UNITS = {
    "Y": "years?|yrs?|jahren?|jahre?s?|ans?|années?|años?|anos?|ann[oi]|jaar|jaren|年間",
    "M": "months?|monat(?:en?|s)?|mois|mes(?:es|[ei])?|maand(?:en)?|[个個ヶか]月",
    "W": "weeks?|wochen?|semaines?|semanas?|settiman[ae]|weken|週間|周",
    "D": "days?|tag(?:en?)?|jours?|d[ií]as?|giorn[oi]|dag(?:en)?|日間|天",
    "TH": "hours?|hrs?|stunden?|heures?|horas?|uur|時間|小时",
    "TM": "minutes?|mins?|minuten|minutos?|分钟",
    "TS": "seconds?|sekunden?|secondes?|segundos?",
}

_WORD = rf"(?:{'|'.join(sorted(WORDS, key=len, reverse=True))})\b"
_SPELLED = rf"\b{_WORD}(?:[\s-]+hundred(?:\s+and)?)?(?:[\s-]+{_WORD}){{0,2}}"
_FIGURE = r"(?<![\d.,])\d{1,4}(?:[.,]\d\d?)?"
_PART = (
    rf"(?:(?P<words>{_SPELLED})(?P<half>\s+and\s+(?:a|one)[\s-]half)?"
    rf"(?:\s*\(\s*(?P<again>{_FIGURE})\s*\))?|(?P<figure>{_FIGURE})(?:\)|\s*\({_SPELLED}\))?)"
    r"[\s-]{0,3}(?:(?P<working>business|working|trading)\s+|(?:calendar|full|consecutive)\s+)?"
    rf"(?:{'|'.join(f'(?P<{unit}>{names})' for unit, names in _UNITS.items())})(?![a-zà-ÿ])"
)
# A prefix that extends the count: `1 1/2 years`, `2-3 years`, `one thousand two days`.
_LEAD = r"(?i)(?:(?<![\d./-])(?:\d+[ -])?\d/|(?<![\w./-])\d{1,3}[-–]|\b\w+\sthousand\s(?:and\s)?)\Z"
_ANNIVERSARY = (
    rf"\b(?:(?P<nth>{'|'.join(_NTH)})(?:\s*\(\d+\s?\w\w\))?|(?P<figure>\d\d?)(?:st|nd|rd|th))"
    r"\s+(?:year\s+)?anniversary"
)
_ISO = r"\bP(?=T?\d)(\d+(\.\d+)?[YMWD]){0,4}(T(\d+(\.\d+)?[HMS]){1,3})?\b"


class Duration(NamedTuple):
    span: TextSpan
    values: tuple[str, ...]
    """Two if the words and the figure disagree; none for working days, a range or a fraction."""


def find_durations(text: str, within: TextSpan) -> list[Duration]:
    def matches(pattern: str) -> list[re.Match[str]]:
        return list(re.compile(pattern).finditer(text, *within))

    found: list[Duration] = []
    last_rank = len(_UNITS)
    for match in matches("(?i)" + _PART):
        rank, unit = next((rank, unit) for rank, unit in enumerate(_UNITS) if match[unit])
        lead = re.compile(_LEAD).search(text, max(0, match.start() - 24), match.start())
        if lead:
            found.append(Duration(TextSpan(lead.start(), match.end()), ()))
            last_rank = len(_UNITS)
            continue
        counts = () if match["working"] else _counts(match)
        values = tuple(f"P{unit[:-1]}{count}{unit[-1]}" for count in counts)
        if (
            rank > last_rank
            and len(values) == len(found[-1].values) == 1
            and re.fullmatch(r",?\s(and\s)?", text[found[-1].span.end : match.start()])
        ):
            span, (larger,) = found.pop()
            joined = larger + values[0].removeprefix("PT" if "T" in larger else "P")
            found.append(Duration(TextSpan(span.start, match.end()), (joined,)))
        else:
            found.append(Duration(TextSpan(*match.span()), values))
        last_rank = rank
    for match in matches("(?i)" + _ANNIVERSARY):
        years = int(match["figure"] or _NTH.get(match["nth"].casefold(), 0))
        found.append(Duration(TextSpan(*match.span()), (f"P{years}Y",) if years else ()))
    for match in matches(r"(?i)\bnet ?(\d{1,3})\b(?![.,]\d| ?days)"):
        found.append(Duration(TextSpan(*match.span()), (f"P{int(match[1])}D",)))
    found += [Duration(TextSpan(*match.span()), (match[0],)) for match in matches(_ISO)]
    return sorted(found)


def _counts(match: re.Match[str]) -> tuple[Decimal, ...]:
    counts = []
    if match["words"]:
        counts.append(read_words(match["words"]) + Decimal("0.5" if match["half"] else 0))
    if figure := match["again"] or match["figure"]:
        counts.append(Decimal(figure.replace(",", ".")))
    return tuple(dict.fromkeys(counts))
