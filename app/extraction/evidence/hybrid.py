"""Compares what a Factur-X or ZUGFeRD PDF shows with the XML inside it, which nobody sees."""

import re
from collections.abc import Iterator
from decimal import Decimal

from app.extraction.evidence.stated import DECIMAL, stated_texts
from app.extraction.propose.rank.ranking import RankedCandidate, rank_candidates
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import TypedText
from app.reading.business_terms import TERMS
from app.reading.result import Reading
from ledger.format.fields import Reason

PAGE_DISAGREES = "page_disagrees"
_TOTAL, _DUE, _ACCOUNT, _DEBITED = "BT-112", "BT-115", "BT-84", "BT-91"
_SUMS = [term for term, about in TERMS.items() if about.kind == "amount"]


def page_disagreements(extractor: Extractor, reading: Reading) -> list[Reason]:
    """A reason names the field that has the term, if there is one."""
    if not (reading.e_invoice and reading.e_invoice.is_embedded):
        return []
    page = TypedText(reading.printed.text, None)
    specs = {spec.term: spec for spec in extractor.fields}
    found = (*_compare_totals(reading, page, specs.get(_TOTAL)), *_compare_accounts(reading, page))
    return [
        Reason(
            code=PAGE_DISAGREES, field=specs[term].name if term in specs else None, detail=detail
        )
        for term, detail in found
    ]


def _compare_totals(
    reading: Reading, page: TypedText, spec: FieldSpec | None
) -> Iterator[tuple[str, str]]:
    """Signs are ignored, since a credit note's XML has none where its page may."""
    stated = {
        term: text
        for term in (_DUE, _TOTAL)
        for text in stated_texts(reading, term)[:1]
        if DECIMAL.fullmatch(text)
    }
    amounts = {abs(Decimal(text)): term for term, text in stated.items()}
    if spec is None or spec.type != "money":
        spec = FieldSpec(name="total", type="money")
    ranked = [one for one in rank_candidates(page, spec, [page.whole]) if one.candidate]
    shown = {amount for one in ranked for amount in _amounts(one)}
    for amount, term in amounts.items():
        # A paid invoice need not print that nothing is due.
        if amount not in shown and (amount or term == _TOTAL):
            noun = "total" if term == _TOTAL else "amount due"
            yield term, f"the XML gives the {noun} as {stated[term]}, which the page does not show"
            return
    own = [one for one in ranked if amounts.keys() & _amounts(one)]
    if own and (rival := _later_total(reading, ranked, own)):
        total = stated.get(_TOTAL) or stated[_DUE]
        yield (
            _TOTAL,
            f"the XML gives the total as {total}, but the page seems to give {rival.of(page.text)}",
        )


def _later_total(
    reading: Reading, ranked: list[RankedCandidate], own: list[RankedCandidate]
) -> TextSpan | None:
    """The XML's total may be on the page as something else, such as the net amount.

    A better labelled amount then follows it, which is none of the XML's sums.
    """
    start = min(one.candidate.span.start for one in own if one.candidate)
    texts = (text for term in _SUMS for text in stated_texts(reading, term))
    sums = {abs(Decimal(text)) for text in texts if DECIMAL.fullmatch(text)}
    rivals = (
        one.candidate.span
        for one in ranked
        if one.candidate
        and one.points > max(own[0].points, 0)
        and one.candidate.span.start > start
        and sums.isdisjoint(_amounts(one))
    )
    return next(rivals, None)


def _amounts(ranked: RankedCandidate) -> set[Decimal]:
    return {abs(Decimal(value)) for value in (ranked.candidate.values if ranked.candidate else ())}


def _compare_accounts(reading: Reading, page: TypedText) -> Iterator[tuple[str, str]]:
    """A page that shows no account contradicts none."""
    shown = {_compact(one.span.of(page.text)) for one in page.candidates("iban", page.whole)}
    shown -= set(map(_compact, stated_texts(reading, _DEBITED)))
    printed = _compact(page.text)
    for account in stated_texts(reading, _ACCOUNT):
        if shown and _compact(account) not in printed:
            others = ", ".join(sorted(shown)[:3])
            yield _ACCOUNT, f"the XML gives the account as {account}, but the page has {others}"
            return


def _compact(text: str) -> str:
    return re.sub(r"[\W_]", "", text).upper()
