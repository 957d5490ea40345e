"""Tells money in from money out, and checks both against a running balance."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise

from app.extraction.rows.candidates import ZERO, RowCandidate, effect, number_of
from app.extraction.rows.values import ValueIndex
from app.extraction.rows.vocabulary import Role, side_of
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import Candidate

BALANCE = effect("balance", 1, "the running balance moves by the amount")

_CARD_STATEMENT = re.compile(r"(?i)minimum (?:payment|amount due)")


def signed_balance(found: Candidate, text: str) -> Candidate:
    """A balance that is marked as a debit is negative, and one marked as a credit positive."""
    if not (side := _side_after(found, text)):
        return found
    values = ("-" * (side < 0) + value.lstrip("-") for value in found.values)
    return found._replace(values=tuple(dict.fromkeys(values)))


def settle_movements(
    rows: Sequence[RowCandidate], roles: Mapping[Role, FieldSpec], values: ValueIndex
) -> None:
    """Puts each amount under money in or money out, and checks it against the running balance."""
    ordered = max(rows, rows[::-1], key=lambda order: sum(1 for _ in _steps(order)))
    moves = dict(_steps(ordered))
    marks = _marks(rows, values.text)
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
    side = 0
    for row in reversed(rows):
        if not row.has_date:
            side = side_of(row.label)
        elif side:
            yield row, side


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


def _marks(rows: Sequence[RowCandidate], text: str) -> dict[RowCandidate, int]:
    """The direction that is printed with each amount, or 0."""
    amounts = {row: row.movement.found for row in rows if row.movement}
    worded = {row: row.side or _side_after(found, text) for row, found in amounts.items()}
    signs = {row: _sign(found, text) for row, found in amounts.items()}
    # A card's statement counts what is owed, so its few negative amounts are repayments.
    is_mostly_unsigned = 2 * sum(map(abs, signs.values())) <= len(signs)
    way = -1 if is_mostly_unsigned and _CARD_STATEMENT.search(text) else 1
    return {row: worded[row] or way * signs[row] for row in amounts}


def _sign(found: Candidate, text: str) -> int:
    if "+" in text[max(0, found.span.start - 2) : found.span.start + 1]:
        return 1
    return -((number_of(found) or 0) < 0)


def _side_after(found: Candidate, text: str) -> int:
    """Reads a mark such as `CR`, or the `S` of Soll, that follows an amount."""
    start, end = found.span
    mark = re.search(r"\d ?([A-Za-z]{1,2})(?![^\s)])", text[start : end + 4].partition("\n")[0])
    return side_of(mark[1]) if mark else 0


def _without_sign(found: Candidate, text: str) -> Candidate:
    digits = re.compile(r"\d(?:.*\d)?").search(text, *found.span)
    values = tuple(dict.fromkeys(value.lstrip("-") for value in found.values))
    return found._replace(span=TextSpan(*digits.span()) if digits else found.span, values=values)
