"""Word bounding boxes, and their stored form, which is delta-encoded to compress well."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""

GRID = 4000
"""Coordinates are rounded to this many steps across a page: under 0.1 mm on A4."""


class WordBox(NamedTuple):
    """A word's span in the text of its page, and its box as fractions of the page."""

    start: int
    end: int
    box: Box


def union(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def pack(word_boxes: Iterable[WordBox]) -> tuple[int, ...]:
    """Encodes each word as six integers, relative to the previous word so that most repeat."""
    packed: list[int] = []
    last_end = last_top = last_right = last_bottom = 0
    for start, end, box in word_boxes:
        left, top, right, bottom = (round(min(max(edge, 0), 1) * GRID) for edge in box)
        packed += (start - last_end, end - start, left - last_right, right - left)
        packed += (top - last_top, bottom - last_bottom)
        last_end, last_top, last_right, last_bottom = end, top, right, bottom
    return tuple(packed)


def unpack(packed: tuple[int, ...], page_start: int = 0) -> Iterator[WordBox]:
    end, top, right, bottom = page_start, 0, 0, 0
    for index in range(0, len(packed), 6):
        skip, length, gap, width, top_step, bottom_step = packed[index : index + 6]
        start, left = end + skip, right + gap
        end, right, top, bottom = start + length, left + width, top + top_step, bottom + bottom_step
        yield WordBox(start, end, (left / GRID, top / GRID, right / GRID, bottom / GRID))


def line_boxes(words: Sequence[WordBox], text: str, start: int, end: int) -> tuple[Box, ...]:
    """One box for each line of a span, around the words that the span touches."""
    lines: list[list[Box]] = []
    last_end = 0
    first = bisect_right(words, start, key=lambda word: word.end)
    for word in words[first : bisect_left(words, end, key=lambda word: word.start)]:
        if start < end:
            if not lines or "\n" in text[last_end : word.start] or _wraps(lines[-1][-1], word.box):
                lines.append([])
            lines[-1].append(word.box)
            last_end = word.end
    return tuple(union(line) for line in lines)


def _wraps(before: Box, box: Box) -> bool:
    """Whether a word is back on a lower line, as in a wrapped cell, whose text is one line."""
    return (box[1] + box[3]) / 2 > before[3] and (box[0] + box[2]) / 2 < before[0]


def spans_within(packed: tuple[int, ...], page_start: int, box: Box) -> Iterator[tuple[int, int]]:
    for start, end, (left, top, right, bottom) in unpack(packed, page_start):
        # Lines are close together, so a box that only grazes one does not take it.
        margin = (bottom - top) / 4
        is_level = top + margin <= box[3] and bottom - margin >= box[1]
        if is_level and left <= box[2] and right >= box[0]:
            yield start, end


def words_at(text: str, spans: Iterable[tuple[int, int]]) -> str:
    words, last_end = [], None
    for start, end in spans:
        words.append(text[start:end] if last_end in (None, start) else f" {text[start:end]}")
        last_end = end
    return "".join(words)
