"""Checks that a row's quantity times its price gives its amount."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import product

from app.extraction.rows.candidates import effect
from app.extraction.values.typed_text import Candidate

CENT = Decimal("0.01")
# A printed price is rounded, so a large quantity moves the product. This bounds how far.
MAX_ROUNDING = Decimal("0.002")

PRODUCT = effect("product", 1, "quantity times price gives the amount")


def multiplies(
    quantity: Candidate, price: Candidate, amount: Candidate, rebates: Sequence[Decimal] = ()
) -> tuple[Candidate, Candidate, Candidate] | None:
    """The three with the values under which the product holds, if it does.

    Each of `rebates` is tried as a discount, in percent and as a sum.
    """
    for values in product(quantity.values, price.values, amount.values):
        count, each, whole = (abs(Decimal(value)) for value in values)
        slack = CENT + min(count * CENT / 2, whole * MAX_ROUNDING)
        full = count * each
        lowered = (less for off in rebates for less in (full * (1 - off / 100), full - off))
        if any(abs(one - whole) <= slack for one in (full, *lowered)):
            return (
                quantity._replace(values=values[:1]),
                price._replace(values=values[1:2]),
                amount._replace(values=values[2:]) if not _either_sign(amount) else amount,
            )
    return None


def _either_sign(found: Candidate) -> bool:
    return len({value.lstrip("-") for value in found.values}) < len(found.values)
