"""Splits a document's text into segments at the edges of its evidence.

Offsets count code points and a browser counts UTF-16 units, so the script only highlights the
segments marked here.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from app.console.view_models.field_table import Cell
from app.extraction.evidence.locate import cite
from app.reading.layout.boxes import Box
from app.reading.result import Reading


@dataclass(frozen=True)
class TextSegment:
    text: str
    cited_by: tuple[str, ...]
    """The numbers of the cells whose likeliest evidence covers it."""
    also_by: tuple[str, ...]
    """Those for which it is another occurrence, and candidates: `3-1` is cell 3's first."""


@dataclass(frozen=True)
class Outline:
    box: Box
    number: str
    is_likeliest: bool


@dataclass(frozen=True)
class MarkedPage:
    number: int
    start: int
    pieces: list[TextSegment]
    outlines: list[Outline]
    is_unread: bool


def mark(reading: Reading, cells: Iterable[Cell], *, with_offers: bool = False) -> list[MarkedPage]:
    edges: dict[int, set[tuple[str, int]]] = defaultdict(set)
    outlines: dict[int, list[Outline]] = defaultdict(list)
    for cell in cells:
        cited = [(str(cell.number), *each) for each in enumerate(cell.field.evidence)]
        for key, offer in enumerate(cell.offers if with_offers else (), 1):
            if offer.place:
                cited.append((f"{cell.number}-{key}", 1, cite(reading, [offer.place]).evidence[0]))
        for number, rank, at in cited:
            for edge in (at.start, at.end):
                edges[edge] ^= {(number, rank)}
            outlines[at.page] += (Outline(box, number, rank == 0) for box in at.boxes)

    pieces: dict[int, list[TextSegment]] = defaultdict(list)
    inside: set[tuple[str, int]] = set()
    for start, end in pairwise(sorted({*edges, *reading.page_starts, len(reading.text)})):
        inside ^= edges[start]
        cited_by = tuple(sorted(number for number, rank in inside if rank == 0))
        also_by = tuple(sorted({number for number, rank in inside if rank > 0}))
        pieces[reading.page_at(start)].append(
            TextSegment(reading.text[start:end], cited_by, also_by)
        )
    return [
        MarkedPage(number, start, pieces[number], outlines[number], number in reading.unread_pages)
        for number, start in enumerate(reading.page_starts, 1)
    ]
