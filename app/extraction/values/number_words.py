"""Finds whole numbers that are written in English words, such as `Two hundred and six`."""

import re
from collections.abc import Iterator

from app.extraction.text.spans import TextSpan

_UNITS = "one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
WORDS = {word: number for number, word in enumerate(f"{_UNITS} {_TEENS}".split(), 1)}
WORDS |= {word: 10 * number for number, word in enumerate(_TENS.split(), 2)}
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}


def _any_of(words: str) -> str:
    return rf"(?:{'|'.join(words.split())})\b"


# A new line or a tab may start another cell, so neither joins two words.
_GAP, _AND = "[ ‐-]", "(?: and)?"
_BELOW_100 = rf"(?:{_any_of(_TENS)}(?:{_GAP}{_any_of(_UNITS)})?|{_any_of(f'{_UNITS} {_TEENS}')})"
_BELOW_1000 = rf"(?:(?:{_BELOW_100}|a){_GAP}hundred\b(?:{_AND}{_GAP}{_BELOW_100})?|{_BELOW_100})"
_SCALE = _any_of(" ".join(_SCALES))
_NUMBER = re.compile(
    rf"(?i)\b(?:{_BELOW_1000}|a(?= {_SCALE}))"
    rf"(?:{_GAP}{_SCALE}(?:{_AND}{_GAP}{_BELOW_1000})?){{0,3}}"
)
_ORDINALS = "first second thirds? fourths? fifths? sixths? sevenths? eighths? ninths? tenths?"
# With these beside them, the words are part of a fraction, an ordinal or another number.
_GOES_ON = re.compile(
    rf"(?i){_GAP}{_any_of(f'{_ORDINALS} half quarters? point dozen hundred trillion')}"
    rf"| and (?:an?|{_any_of(_UNITS)}){_GAP}{_any_of('half thirds? quarters?')}"
    rf"|\s+{_SCALE}| {_BELOW_100}|(?<=hundred){_AND}\s+{_BELOW_100}"
)
_LEADS_IN = re.compile(
    rf"(?i)\b(?:(?:point|minus|half|{_BELOW_100}) |(?:hundred|thousand){_AND}\s+)\Z"
)


def find_spelled_integers(text: str, within: TextSpan) -> Iterator[tuple[TextSpan, int]]:
    for match in _NUMBER.finditer(text, *within):
        start, end = match.span()
        if _GOES_ON.match(text, end) or _LEADS_IN.search(text, max(0, start - 20), start):
            continue
        # In "thirty (30)" the figure is the one candidate.
        if not text.startswith(f" ({(value := read_words(match[0]))})", end):
            yield TextSpan(start, end), value


def read_words(words: str) -> int:
    total = group = 0
    for word in re.findall(r"\w+", words.casefold()):
        if word in _SCALES:
            total, group = total + max(group, 1) * _SCALES[word], 0
        else:
            group = max(group, 1) * 100 if word == "hundred" else group + WORDS.get(word, 0)
    return total + group
