"""Finds how a text's amounts relate: which add up to another, and which a payment confirms."""

from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import Candidate

CASH_ROUNDING = Decimal("0.05")
# Tax, service, a tip and a rounding may all come between a subtotal and its total.
MAX_CHANGES = 4


class Adjustment(NamedTuple):
    """Consecutive amounts that add up, such as a subtotal, its tax and the total."""

    before: Candidate
    changes: tuple[Candidate, ...]
    after: Candidate


def find_adjustments(
    found: Sequence[Candidate], labelled: Collection[TextSpan], excluded: Collection[TextSpan]
) -> Iterator[Adjustment]:
    amounts = _settled(found)
    for index, before in enumerate(amounts):
        # Any list of prices adds up to its total, so a longer sum must start at a labelled amount.
        most = MAX_CHANGES if before.span in labelled else 1
        for last in range(index + 2, min(index + 2 + most, len(amounts))):
            *changes, after = amounts[index + 1 : last + 1]
            if any(one.span in excluded for one in (*changes, after)):
                break
            if _adds_up(_amount(before), list(map(_amount, changes)), _amount(after)):
                yield Adjustment(before, tuple(changes), after)
                break


def after_deductions(found: Sequence[Candidate], labelled: Collection[TextSpan]) -> set[TextSpan]:
    """The amounts left after deductions from a labelled amount. Any may be the total."""
    amounts = _settled(found)
    left = set()
    for triple in zip(amounts, amounts[1:], amounts[2:], strict=False):
        before, change, after = map(_amount, triple)
        deducted = change <= -CASH_ROUNDING and 0 < after == before + change
        if deducted and (triple[0].span in labelled or triple[0].span in left):
            left.add(triple[2].span)
    return left


def paid_amounts(found: Sequence[Candidate]) -> set[TextSpan]:
    """The amounts that a later payment, less the change that follows it, comes to."""
    amounts = _settled(found)
    paid, later = set(), set()
    for index in reversed(range(len(amounts))):
        if _amount(amounts[index]) in later:
            paid.add(amounts[index].span)
        if index + 1 < len(amounts):
            later.add(abs(_amount(amounts[index])) - abs(_amount(amounts[index + 1])))
            later.discard(Decimal(0))
    return paid


def in_rows_of_figures(text: str, found: Sequence[Candidate]) -> set[TextSpan]:
    """The amounts that share a label with their neighbour, with only spaces between them."""
    pairs = pairwise(one.span for one in found if not one.weak)
    return {span for a, b in pairs if not text[a.end : b.start].strip(" ") for span in (a, b)}


def _adds_up(before: Decimal, changes: list[Decimal], after: Decimal) -> bool:
    # Tills often print a rounding without its sign.
    if len(changes) == 1 and 0 < abs(changes[0]) == abs(after - before) < CASH_ROUNDING:
        return True
    # A deduction is left alone: a payment on account does not change a bill's total.
    are_charges = all(-CASH_ROUNDING < change < before for change in changes)
    return are_charges and before != after == before + sum(changes)


def _settled(found: Sequence[Candidate]) -> list[Candidate]:
    return [one for one in found if len(one.values) == 1 and not one.weak]


def _amount(candidate: Candidate) -> Decimal:
    return Decimal(candidate.values[0])
