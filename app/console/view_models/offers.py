"""The candidates that the review form offers for a value, each picked by one key."""

from collections.abc import Iterator
from dataclasses import dataclass

from app.extraction.text.spans import TextSpan, collapse_whitespace
from ledger.format.fields import Field

# One for each digit key.
MAX_OFFERS = 9


@dataclass(frozen=True)
class Offer:
    text: str
    """As it would be typed. Empty for "not in the document"."""
    place: TextSpan | None = None
    note: str | None = None
    score: float | None = None
    is_exact: bool = True
    """False for words as they are printed, which may still have two meanings."""


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return collapse_whitespace(value) if isinstance(value, str) else ""


def offers_for(field: Field) -> tuple[Offer, ...]:
    """The likeliest first. A value that is neither in doubt nor contested has none."""
    by_text: dict[str, Offer] = {}
    for offer in _offers(field):
        by_text.setdefault(offer.text, offer)
    is_contested = any(text not in ("", as_text(field.value)) for text in by_text)
    return tuple(by_text.values())[:MAX_OFFERS] if field.review or is_contested else ()


def _offers(field: Field) -> Iterator[Offer]:
    own = _place_of(field)
    if field.value is None or field.review:
        for value in field.candidates:
            yield Offer(value, own, f"a reading of “{field.quote}”" if field.quote else None)
    for rank, each in enumerate(field.ranking):
        place = None if each.start is None or each.end is None else TextSpan(each.start, each.end)
        if rank or not field.candidates:
            note = f"beside “{each.label}”" if each.label else None
            yield Offer(as_text(each.value), place, note, each.score, is_exact=place is None)
    for each_answer in (field, *(stage.answer for stage in field.stages)):
        if each_answer.value is not None:
            note = None if each_answer is field else "another reading"
            yield Offer(as_text(each_answer.value), _place_of(each_answer), note)
    yield Offer("")


def _place_of(field: Field) -> TextSpan | None:
    return TextSpan(field.evidence[0].start, field.evidence[0].end) if field.evidence else None
