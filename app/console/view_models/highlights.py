"""Splits a document's text into segments at the edges of its evidence.

Offsets count code points and a browser counts UTF-16 units, so the script is never given one: it
only highlights the segments marked here.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from app.console.view_models.field_table import Cell
from app.reading.layout.boxes import Box
from app.reading.result import Reading


@dataclass(frozen=True)
class TextSegment:
    text: str
    cited_by: tuple[int, ...]
    """The numbers of the cells whose likeliest evidence covers it."""
    also_by: tuple[int, ...]
    """The numbers of the cells for which it is another occurrence of the same words."""


@dataclass(frozen=True)
class Outline:
    box: Box
    number: int
    is_likeliest: bool


@dataclass(frozen=True)
class MarkedPage:
    number: int
    pieces: list[TextSegment]
    outlines: list[Outline]
    is_unread: bool


def mark(reading: Reading, cells: Iterable[Cell]) -> list[MarkedPage]:
    edges: dict[int, set[tuple[int, int]]] = defaultdict(set)
    outlines: dict[int, list[Outline]] = defaultdict(list)
    for cell in cells:
        for rank, at in enumerate(cell.field.evidence):
            for edge in (at.start, at.end):
                edges[edge] ^= {(cell.number, rank)}
            outlines[at.page] += (Outline(box, cell.number, rank == 0) for box in at.boxes)

    pieces: dict[int, list[TextSegment]] = defaultdict(list)
    inside: set[tuple[int, int]] = set()
    for start, end in pairwise(sorted({*edges, *reading.page_starts, len(reading.text)})):
        inside ^= edges[start]
        cited_by = tuple(sorted(number for number, rank in inside if rank == 0))
        also_by = tuple(sorted({number for number, rank in inside if rank > 0}))
        pieces[reading.page_at(start)].append(
            TextSegment(reading.text[start:end], cited_by, also_by)
        )
    return [
        MarkedPage(number, pieces[number], outlines[number], number in reading.unread_pages)
        for number in range(1, len(reading.page_starts) + 1)
    ]
