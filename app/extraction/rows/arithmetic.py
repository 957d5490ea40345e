"""The arithmetic that rows obey: quantity times price, and a running balance."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise, product

from app.extraction.rows.candidates import ZERO, Cell, RowCandidate, effect, number_of
from app.extraction.rows.values import ValueIndex
from app.extraction.rows.vocabulary import Role, role_of
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import Candidate

CENT = Decimal("0.01")
# A printed price is rounded, so a large quantity moves the product. This bounds how far.
MAX_ROUNDING = Decimal("0.002")

PRODUCT = effect("product", 1, "quantity times price gives the amount")
BALANCE = effect("balance", 1, "the running balance moves by the amount")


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


def settle_movements(
    rows: Sequence[RowCandidate], roles: Mapping[Role, FieldSpec], values: ValueIndex
) -> None:
    """Puts each amount under money in or money out, and checks it against the running balance."""
    ordered = max(rows, rows[::-1], key=lambda order: sum(1 for _ in _steps(order)))
    moves = dict(_steps(ordered))
    marks = {row: _mark(row.movement, values.text) for row in rows if row.movement}
    # Where only one direction is marked, the unmarked amounts go the other way.
    unmarked = -sum(shown) if len(shown := set(marks.values()) - {0}) == 1 else 0
    by_section = dict(_section_directions(rows))
    for row, mark in marks.items():
        assert row.movement
        size = abs(number_of(row.movement.found) or Decimal(0))
        direction, rule = mark or unmarked, effect("sign", 1, "its sign gives its direction")
        if not direction:
            direction, rule = moves.get(row) or _from_opening(row, size, values), BALANCE
        if not direction and row in by_section:
            direction, rule = by_section[row], effect("sign", 1, "its section's total names it")
        if not direction:
            row.doubt = effect("sign", -1, "nothing shows whether its amount is paid in or out")
        row.amount = size * (direction or -1)
        if column := roles.get("credit" if direction > 0 else "debit"):
            found = _without_sign(row.movement.found, values.text)
            row.cells[column.name] = row.movement._replace(found=found, rule=rule)
    _prove_balances(ordered, values)


def _steps(rows: Sequence[RowCandidate]) -> Iterator[tuple[RowCandidate, int]]:
    """The rows whose amount is the change in the balance, each with the sign of that change."""
    for before, row in pairwise(rows):
        # A line that brings a balance forward has one figure, which was read as its amount.
        opening = before.amount if before.balance is None else before.balance
        if opening is not None and row.balance is not None and row.amount:
            change = row.balance - opening
            if abs(change) == abs(row.amount):
                yield row, 1 if change > 0 else -1


def _section_directions(rows: Sequence[RowCandidate]) -> Iterator[tuple[RowCandidate, int]]:
    """Some statements list deposits and withdrawals apart, each above a total that says which."""
    role = None
    for row in reversed(rows):
        if not row.has_date:
            role = role_of(row.label)
        elif role in ("debit", "credit"):
            yield row, 1 if role == "credit" else -1


def _from_opening(row: RowCandidate, size: Decimal, values: ValueIndex) -> int:
    if row.balance is None:
        return 0
    return sum(way for way in (1, -1) if values.states(row.balance - way * size, row.span))


def _prove_balances(rows: Sequence[RowCandidate], values: ValueIndex) -> None:
    """A balance may be printed only once a day, and on a card's statement it rises with debits."""
    runs: list[tuple[list[RowCandidate], Decimal | None]] = []
    pending, last = [], None
    for row in rows:
        if row.amount is not None and (row.balance is not None or row.has_date or row.grid):
            pending.append(row)
        if row.balance is not None:
            if pending:
                runs.append((pending, None if last is None else row.balance - last))
            pending, last = [], row.balance

    def holds(run: list[RowCandidate], change: Decimal | None, way: int) -> bool:
        moved = way * sum((row.amount or ZERO for row in run), ZERO)
        if change is None:
            return values.states((run[-1].balance or ZERO) - moved, run[-1].span)
        return change == moved

    outcomes = max(([holds(*run, way) for run in runs] for way in (1, -1)), key=sum)
    if 2 * sum(outcomes) < max(1, len(outcomes)):
        return
    for (run, change), is_right in zip(runs, outcomes, strict=True):
        for row in run:
            if is_right:
                row.proof, row.doubt = BALANCE, None
            elif change is not None:
                row.doubt = effect("balance", -1, f"the running balance moves by {change}")


def _mark(cell: Cell, text: str) -> int:
    start, end = cell.found.span
    if re.search(r"(?i)\d ?cr\b", text[start : end + 4]) or "+" in text[max(0, start - 2) : start]:
        return 1
    is_negative = (number_of(cell.found) or 0) < 0 or re.match(r"(?i) ?dr\b", text[end : end + 4])
    return -1 if is_negative else 0


def _either_sign(found: Candidate) -> bool:
    return len({value.lstrip("-") for value in found.values}) < len(found.values)


def _without_sign(found: Candidate, text: str) -> Candidate:
    digits = re.compile(r"\d(?:.*\d)?").search(text, *found.span)
    values = tuple(dict.fromkeys(value.lstrip("-") for value in found.values))
    return found._replace(span=TextSpan(*digits.span()) if digits else found.span, values=values)
