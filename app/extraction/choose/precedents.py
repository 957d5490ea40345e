"""Ranks precedents (documents that a person verified) by similarity, and picks those to show."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.extraction.choose.context import Passage, PassedOver, ShownPrecedent
from app.extraction.choose.examples import FewShotExample, build_example, unquotable_field
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import UNSPACED, fold
from app.extraction.values.typed_text import TypedText
from app.reading.result import Reading
from ledger.format.fields import Field

# A document's header and footer identify its author and its form.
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


def index_terms(text: str) -> tuple[str, ...]:
    """The distinct words and long numbers that a document is indexed under."""
    head = list(dict.fromkeys(_terms(text[:COMPARED_CHARACTERS])))[:HEAD_TERMS]
    foot = dict.fromkeys(reversed(_terms(text[-COMPARED_CHARACTERS:])))
    return tuple(dict.fromkeys([*head, *foot]))[: HEAD_TERMS + FOOT_TERMS]


def rank_precedents(text: str, precedents: Sequence[Precedent]) -> list[tuple[Precedent, float]]:
    """Most similar first, by shared terms and by how much of each verified value recurs."""
    sample = text[:COMPARED_CHARACTERS]
    wording, grams = set(_terms(sample)), _four_grams(sample)

    def similarity(precedent: Precedent) -> float:
        other = set(_terms(precedent.reading.text[:COMPARED_CHARACTERS]))
        overlaps = [len(wording & other) / (len(wording | other) or 1)]
        for field in precedent.fields.values():
            if isinstance(field.value, str) and re.search(r"[^\W\d_]{2}", field.value):
                quoted = _four_grams(field.value)
                overlaps.append(len(quoted & grams) / (len(quoted) or 1))
        return round(sum(overlaps) / len(overlaps), 4)

    return sorted(((one, similarity(one)) for one in precedents), key=lambda pair: -pair[1])


def select_precedents(
    ranked: Sequence[tuple[Precedent, float]],
    specs: Sequence[FieldSpec],
    locale: str | None,
    wanted: int,
) -> tuple[list[tuple[ShownPrecedent, FewShotExample]], list[PassedOver]]:
    """The most similar precedents that make an example, and those before them that make none."""
    shown: list[tuple[ShownPrecedent, FewShotExample]] = []
    passed_over = []
    for precedent, similarity in ranked:
        if len(shown) == wanted:
            break
        document = TypedText(precedent.reading.text, locale)
        if example := build_example(document, specs, precedent.fields):
            reference = ShownPrecedent(
                document_id=precedent.document_id,
                revision=precedent.revision,
                score=precedent.score,
                similarity=similarity,
                passages=tuple(Passage(start=start, end=end) for start, end in example.spans),
            )
            shown.append((reference, example))
        else:
            field = unquotable_field(document, specs, precedent.fields)
            passed_over.append(
                PassedOver(
                    document_id=precedent.document_id,
                    revision=precedent.revision,
                    reason="unquotable" if field else "too_long",
                    field=field,
                )
            )
    return shown, passed_over


def _terms(text: str) -> list[str]:
    return re.findall(_TERM, text.casefold())


def _four_grams(text: str) -> set[str]:
    folded = fold(text)
    return {folded[start : start + 4] for start in range(len(folded) - 3)}
