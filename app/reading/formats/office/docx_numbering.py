"""The numbers that Word puts before clauses and list items. The text does not contain them."""

import re
from collections import defaultdict

from app.reading.formats.office.package import Element, attribute, child

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


class Numbering:
    def __init__(self, numbering: list[Element], styles: list[Element]) -> None:
        self._lists = _by_id(numbering, "num", "numId")
        self._schemes = _by_id(numbering, "abstractNum", "abstractNumId")
        self._styles = _by_id(styles, "style", "styleId")
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        self._restarted: set[tuple[str, int]] = set()

    def label(self, paragraph: Element) -> str:
        """What stands before a paragraph, such as `4.2 `. Call it once for each, in order."""
        list_id, depth = self._setting(paragraph, "numId"), int(self._setting(paragraph, "ilvl"))
        if list_id not in self._lists:
            return ""
        scheme_id = _value(self._lists[list_id], "abstractNumId")
        overrides = _by_id([self._lists[list_id]], "lvlOverride", "ilvl")
        scheme = [self._schemes[scheme_id]] if scheme_id in self._schemes else []
        levels = _by_id([*scheme, *overrides.values()], "lvl", "ilvl")
        if (level := levels.get(str(depth))) is None:
            return ""
        if _value(level, "numFmt") == "bullet":
            return "• "

        # Lists of one scheme count on from each other, unless one says where it starts.
        counts = self._counts[scheme_id]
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
            return _spell(counts.get(index, int(_value(source, "start") or 0)), style)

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


def _spell(count: int, style: str) -> str:
    if style.endswith("Letter") and 0 < count < 4000:
        spelled = chr(ord("a") + (count - 1) % 26) * ((count + 25) // 26)
    elif style.endswith("Roman") and 0 < count < 4000:
        spelled = ""
        for numeral, worth in _ROMAN.items():
            times, count = divmod(count, worth)
            spelled += numeral * times
    else:
        spelled = "" if style == "none" else str(count).zfill(2 if style == "decimalZero" else 1)
    return spelled.upper() if style.startswith("upper") else spelled
