"""Recognises the cells of comma-separated and tab-separated tables."""

import re

from app.extraction.text.spans import TextSpan, line_around

_NAME = r'(?:[^\W\d][^,\n"]{0,60}|#|"[^"\n]{0,60}")'
_HEADINGS = rf"(?m)^,?{_NAME}(?:,{_NAME}){{2,}},*$"
_QUOTED_OR_COMMA = r'(?<![^,])"(?:[^"]|"")*"|,'
# A comma that can be neither prose nor part of a number; or nothing but numbers.
_CELLS = r"[^\d\s],(?!\s)|\d,[^\d\s]|\A[\d,.-]+\Z"


def with_tabs(text: str) -> str:
    """Replaces cell-separating commas with tabs, so that `Tea,1,234.50` has two numbers.

    Only lines with as many cells as a row of headings above them are changed. Offsets are kept.
    """
    if not (first := re.search(_HEADINGS, text)):
        return text
    rows, widths = text[first.start() :].split("\n"), set()
    for index, row in enumerate(rows):
        if "," in row and re.search(_CELLS, row):
            tabbed = re.sub(_QUOTED_OR_COMMA, lambda one: "\t" if one[0] == "," else one[0], row)
            if re.match(_HEADINGS, row):
                widths.add(tabbed.count("\t"))
            if tabbed.count("\t") in widths:
                rows[index] = tabbed
    return text[: first.start()] + "\n".join(rows)


def column_heading(text: str, value: TextSpan) -> str | None:
    """A value's column heading, if its line is a row of figures under a row of names."""
    line = line_around(text, value)
    if not line.start or "\t" not in line.of(text):
        return None
    cells = line.of(text).split("\t")
    names = line_around(text, TextSpan(line.start - 1, line.start - 1)).of(text).split("\t")
    figures = [bool(re.search(r"\d", cell)) for cell in (*names, *cells)]
    if figures != [False] * len(cells) + [True] * len(cells):
        return None
    return names[text.count("\t", line.start, value.start)]
