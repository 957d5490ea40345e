"""A field's candidates in one document, with the tokens and the traits that score each one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.extraction.heads.calls import EncodedDocument
from app.extraction.heads.candidates.traits import NUM_TRAITS, Spans, describe
from app.extraction.heads.candidates.words import Keys, find_runs
from app.extraction.heads.head import Outline
from app.extraction.heads.linear.arithmetic import Bytes, Integers

# The blocks of weights. UNLISTED stands for a value that the document has and no candidate spells.
SPAN, ABSENT, UNLISTED, FIRST_CLASS = range(4)
NUM_ROLES = 6
AHEAD_TOKENS = 8


@dataclass(frozen=True)
class Candidates:
    """Spans come first, then "absent", "unlisted" and any classes, each in a block of its own."""

    spans: Spans
    keys: Keys
    """For text, the key of each value that a span spells. `spans.values` indexes it."""
    blocks: NDArray[np.int16]
    traits: Bytes
    """[candidate][trait]"""
    tokens: NDArray[np.int32]
    """[first, the one after the last][span]"""
    document_ranges: Integers
    """[start, end][role]: the tokens that score the candidates which are not spans."""

    @property
    def num_spans(self) -> int:
        return len(self.spans.starts)

    def index_of(self, block: int) -> int:
        return self.num_spans + block - ABSENT

    def ranges(self, chosen: Integers) -> Integers:
        """[start, end][role][candidate]: the tokens whose mean state each role sees.

        For a span: the token before it, its first, all, its last, the next, and the next few.
        `chosen` must rise.
        """
        first, after = self.tokens[:, chosen[chosen < self.num_spans]]
        ahead = np.minimum(after + AHEAD_TOKENS, self.document_ranges[1, 1])
        own = [
            [first - 1, first, first, after - 1, after, after],
            [first, first + 1, after, after, after + 1, ahead],
        ]
        others = np.repeat(self.document_ranges[:, :, None], len(chosen) - len(first), 2)
        return np.concatenate([np.array(own), others], 2)


def list_candidates(outline: Outline, document: EncodedDocument) -> Candidates:
    spans, keys = _find_spans(outline, document)
    others = np.arange(ABSENT, FIRST_CLASS + len(outline.classes))
    traits = [describe(outline, document, spans), np.zeros((len(others), NUM_TRAITS), np.int8)]
    ends = np.array(document.call.token_ends)
    first = np.minimum(np.searchsorted(ends, spans.starts, "right"), len(ends) - 1)
    last = np.clip(np.searchsorted(ends, spans.ends), first, len(ends) - 1)
    # Fitting holds thousands of spans for each of hundreds of documents, so they are kept small.
    return Candidates(
        spans=Spans._make(one.astype(np.int32) for one in spans),
        keys=keys,
        blocks=np.concatenate([np.full(len(first), SPAN), others]).astype(np.int16),
        traits=np.concatenate(traits),
        tokens=np.array([first, last + 1], np.int32),
        document_ranges=_document_ranges(outline, document),
    )


def _find_spans(outline: Outline, document: EncodedDocument) -> tuple[Spans, Keys]:
    if outline.kind == "text":
        starts, ends, lengths, keys = find_runs(
            document.text, document.call.passages, outline.max_words
        )
        distinct, values = np.unique(keys, return_inverse=True)
        return Spans(starts, ends, lengths, values), distinct
    proposals = document.call.fields[outline.field].proposals
    starts, ends = np.array([one[:2] for one in proposals], np.int64).reshape(-1, 2).T
    numbers: dict[object, int] = {}
    meanings = (one.values or document.text[one.start : one.end] for one in proposals)
    values = np.array([numbers.setdefault(one, len(numbers)) for one in meanings], np.int64)
    return Spans(starts, ends, ends - starts, values), np.zeros(0, np.uint64)


def _document_ranges(outline: Outline, document: EncodedDocument) -> Integers:
    """The whole text, the token that closes it, the field's cue, and the cue's last token."""
    length, (start, end) = len(document.call.token_ends), document.call.fields[outline.field].cue
    ranges = [
        (document.call.token_ends.count(0), length),
        (length, length + 1),
        (start, end),
        (end - 1, end),
    ]
    return np.array(ranges + [(0, 0)] * (NUM_ROLES - len(ranges))).T
