"""Verified documents, and which of them are most like a new one."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.extraction.text.spans import UNSPACED, fold
from app.reading.result import Reading
from ledger.format.fields import Field

# Who wrote a document, and on what form, shows at its head and at its foot.
HEAD_TERMS, FOOT_TERMS = 48, 16
COMPARED_CHARACTERS = 2000

_TERM = rf"[{UNSPACED}]{{2}}|[^\W\d_{UNSPACED}]{{3,24}}|(?<![\d.,])\d{{4,24}}(?![.,]?\d)"


@dataclass(frozen=True)
class Precedent:
    document_id: str
    revision: int
    score: float
    reading: Reading
    fields: Mapping[str, Field]


def terms(text: str) -> tuple[str, ...]:
    """The distinct words and long numbers that a document is indexed under."""
    head = list(dict.fromkeys(_terms(text[:COMPARED_CHARACTERS])))[:HEAD_TERMS]
    foot = dict.fromkeys(reversed(_terms(text[-COMPARED_CHARACTERS:])))
    return tuple(dict.fromkeys([*head, *foot]))[: HEAD_TERMS + FOOT_TERMS]


def by_similarity(text: str, precedents: Sequence[Precedent]) -> list[tuple[Precedent, float]]:
    """Most similar first: in wording, and in how much of its verified text the new one repeats."""
    sample = text[:COMPARED_CHARACTERS]
    wording, pieces = set(_terms(sample)), _pieces(sample)

    def similarity(precedent: Precedent) -> float:
        theirs = set(_terms(precedent.reading.text[:COMPARED_CHARACTERS]))
        shares = [len(wording & theirs) / (len(wording | theirs) or 1)]
        for field in precedent.fields.values():
            if isinstance(field.value, str) and re.search(r"[^\W\d_]{2}", field.value):
                quoted = _pieces(field.value)
                shares.append(len(quoted & pieces) / (len(quoted) or 1))
        return round(sum(shares) / len(shares), 4)

    return sorted(((one, similarity(one)) for one in precedents), key=lambda pair: -pair[1])


def _terms(text: str) -> list[str]:
    return re.findall(_TERM, text.casefold())


def _pieces(text: str) -> set[str]:
    folded = fold(text)
    return {folded[start : start + 4] for start in range(len(folded) - 3)}
