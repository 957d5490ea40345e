"""Splits a long document into passages for retrieval, and into overlapping windows for lists."""

import math
import re
from collections.abc import Iterator, Sequence

from app.extraction.propose.candidates import candidates_of
from app.extraction.propose.keywords import keywords
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import TypedText

PASSAGE_CHARACTERS = 400
# A passage that scores less than this share of the best one distracts more than it helps.
MIN_RELATIVE_SCORE = 0.7
# A document's title, parties and dates stand at its start, and often under none of their keywords.
OPENING_CHARACTERS = 900
# A line with more words than this, and no cells, is taken to be running text.
LINE_WORDS = 10
WINDOW_LINES = 30
# A row that a window's end cuts in two is whole in the next one.
OVERLAP_LINES = 2

_BREAKS = (
    r"\n\s*\n",
    r"(?<=[a-z)”\"]{3}[.;:])\s+(?=[^a-z\s])|[。！？]",
    r"\n",
    r"(?<!\d)\s",
    r"\s",
)


def split(text: str, size: int = PASSAGE_CHARACTERS) -> list[TextSpan]:
    """Consecutive spans of at most `size`, ended at the strongest break that each holds."""
    spans, start = [], 0
    while start < len(text):
        end = _find_break(text, start, size, _BREAKS)
        spans.append(TextSpan(start, end))
        start = end
    return spans


def passages_for(document: TypedText, spec: FieldSpec, characters: int) -> dict[TextSpan, float]:
    """What is read of a long document for one field: its best passages, and any opening."""
    pieces = split(document.text, min(characters, PASSAGE_CHARACTERS))
    best = retrieve(document, pieces, spec, characters)
    if spec.search or spec.near:
        return best
    return {one: 0.0 for one in pieces if one.end <= min(characters, OPENING_CHARACTERS)} | best


def is_swept(spec: FieldSpec, text: str, is_long: bool) -> bool:
    """Whether a list is gathered from all of a document, window by window.

    In long running text, a small model finds a name in every window. So a list of texts is
    retrieved there, unless its `max_items` asks for more than retrieval gives.
    """
    if spec.of != "text" or spec.max_items or not is_long:
        return spec.is_windowed_list
    running = (one for one in text.split("\n") if "\t" not in one and one.count(" ") >= LINE_WORDS)
    return spec.is_windowed_list and 2 * sum(map(len, running)) < len(text)


def retrieve(
    document: TypedText, passages: Sequence[TextSpan], spec: FieldSpec, characters: int
) -> dict[TextSpan, float]:
    """The best passages that fit in `characters`, with scores. At least one, if any exist."""
    scores = score_passages(document.text, passages, spec)
    ranked = sorted(zip(passages, scores, strict=True), key=lambda pair: -pair[1])
    kind = spec.columns[0] if spec.of else spec
    chosen: dict[TextSpan, float] = {}
    for passage, score in ranked:
        size = passage.end - passage.start
        # A list's items may run on into passages that score less.
        best = max(chosen.values(), default=0)
        cutoff = MIN_RELATIVE_SCORE * (min(1, best) if spec.type == "list" else best)
        if chosen and (size > characters or score < cutoff):
            break
        if not kind.typed or has_candidate(document, kind, passage):
            chosen[passage] = score
            characters -= size
    return chosen or dict(ranked[:1])


def windows(text: str, size: int) -> Iterator[TextSpan]:
    start = 0
    while True:
        end = _find_break(text, start, size, (r"\n", *_BREAKS))
        starts = [line.start() for line in re.compile(r"[^\n]*\S[^\n]*").finditer(text, start, end)]
        if len(starts) > WINDOW_LINES:
            end, starts = starts[WINDOW_LINES], starts[:WINDOW_LINES]
        yield TextSpan(start, end)
        if end == len(text):
            return
        start = starts[-OVERLAP_LINES] if len(starts) > 2 * OVERLAP_LINES else end


def _find_break(text: str, start: int, size: int, breaks: Sequence[str]) -> int:
    if start + size >= len(text):
        return len(text)
    for pattern in breaks:
        if found := list(re.compile(pattern).finditer(text, start + size // 4, start + size)):
            return found[-1].end()
    return start + size


def has_candidate(document: TypedText, spec: FieldSpec, passage: TextSpan) -> bool:
    if spec.type not in ("duration", "currency", "integer", "time") and not re.search(
        r"\d", passage.of(document.text)
    ):
        return False
    found = candidates_of(document, spec, [passage])
    return any(one.values for one in found)


def score_passages(text: str, passages: Sequence[TextSpan], spec: FieldSpec) -> list[float]:
    """BM25, scaled so that the best is 1, plus a bonus for being near the start or the end."""
    folded = [passage.of(text).lower() for passage in passages]
    matches = [0.0] * len(passages)
    for pattern, weight in keywords(spec):
        counts = {at: n for at, one in enumerate(folded) if (n := len(pattern.findall(one)))}
        idf = math.log(1 + (len(passages) - len(counts) + 0.5) / (len(counts) + 0.5))
        for at, count in counts.items():
            matches[at] += weight * idf * count * 1.5 / (count + 0.5)
    best = max(matches, default=0) or 1
    scores = []
    for passage, match in zip(passages, matches, strict=True):
        start = 1 / (1 + passage.start / 1000)
        end = 1 / (1 + (len(text) - passage.end) / 1000)
        # A list's items are adjacent, so position counts for more than keywords.
        boost = 5 if spec.type == "list" else 1.5
        bonus = {"start": boost * start, "end": boost * end, None: 0.3 * max(start, 0.9 * end)}
        scores.append(round(match / best + bonus[spec.near], 4))
    return scores
