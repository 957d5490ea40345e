"""Computes the automatic numbers of Word clauses and list items, which the file does not store."""

import re
from collections import defaultdict

from app.reading.formats.office.package import Element, attribute, child

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


class Numbering:
    def __init__(self, numbering: list[Element], styles: list[Element]) -> None:
        self._lists = _by_id(numbering, "num", "numId")
        self._abstracts = _by_id(numbering, "abstractNum", "abstractNumId")
        self._styles = _by_id(styles, "style", "styleId")
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        self._restarted: set[tuple[str, int]] = set()

    def label(self, paragraph: Element) -> str:
        """A paragraph's number or bullet, such as `4.2 `. Call once per paragraph, in order."""
        list_id, depth = self._setting(paragraph, "numId"), int(self._setting(paragraph, "ilvl"))
        if list_id not in self._lists:
            return ""
        abstract_id = _value(self._lists[list_id], "abstractNumId")
        overrides = _by_id([self._lists[list_id]], "lvlOverride", "ilvl")
        abstract = [self._abstracts[abstract_id]] if abstract_id in self._abstracts else []
        levels = _by_id([*abstract, *overrides.values()], "lvl", "ilvl")
        if (level := levels.get(str(depth))) is None:
            return ""
        if _value(level, "numFmt") == "bullet":
            return "• "

        # Lists with the same `abstractNum` share counters, unless one overrides its start.
        counts = self._counts[abstract_id]
        counts[depth] = counts[depth] + 1 if depth in counts else int(_value(level, "start") or 0)
        restart = _value(overrides[str(depth)], "startOverride") if str(depth) in overrides else ""
        if restart and (list_id, depth) not in self._restarted:
            self._restarted.add((list_id, depth))
            counts[depth] = int(restart)
        for deeper in [other for other in counts if other > depth]:
            del counts[deeper]

        def number(placeholder: re.Match[str]) -> str:
            index = int(placeholder[1]) - 1
            source = levels.get(str(index), level)
            style = "decimal" if child(level, "isLgl") is not None else _value(source, "numFmt")
            return _format_count(counts.get(index, int(_value(source, "start") or 0)), style)

        label = re.sub(r"%(\d)", number, _value(level, "lvlText"))
        return f"{label} " if label else ""

    def _setting(self, paragraph: Element, name: str) -> str:
        """A list setting of the paragraph, or of the nearest style that it inherits from."""
        source, style_id, seen = paragraph, _value(paragraph, "pPr", "pStyle"), set()
        while not (value := _value(source, "pPr", "numPr", name)):
            if style_id not in self._styles or style_id in seen:
                return "0"
            seen.add(style_id)
            source = self._styles[style_id]
            style_id = _value(source, "basedOn")
        return value


def _by_id(parents: list[Element], name: str, key: str) -> dict[str, Element]:
    return {attribute(e, key): e for parent in parents for e in parent.iterfind(f"{{*}}{name}")}


def _value(element: Element, *names: str) -> str:
    return attribute(child(element, *names), "val")


def _format_count(count: int, style: str) -> str:
    if style.endswith("Letter") and 0 < count < 4000:
        text = chr(ord("a") + (count - 1) % 26) * ((count + 25) // 26)
    elif style.endswith("Roman") and 0 < count < 4000:
        text = ""
        for numeral, value in _ROMAN.items():
            times, count = divmod(count, value)
            text += numeral * times
    else:
        text = "" if style == "none" else str(count).zfill(2 if style == "decimalZero" else 1)
    return text.upper() if style.startswith("upper") else text
