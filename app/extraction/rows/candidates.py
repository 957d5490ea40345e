"""The typed values that the steps of reading rows pass on."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import Candidate
from ledger.format.fields import RuleEffect

ZERO = Decimal(0)

Kind = Literal["item", "total", "carried", "tax", "payment", "discount", "note"]


class Cell(NamedTuple):
    found: Candidate
    rule: RuleEffect
    """Why it is this column's."""
    heading: str = ""
    by_model: bool = False
    is_guess: bool = False
    """Whether another column would have done as well."""


@dataclass(eq=False)
class RowCandidate:
    """A row of a table, or the lines around an amount. It may prove to be a total or a note."""

    span: TextSpan
    label: str
    cells: dict[str, Cell] = field(default_factory=dict)
    amount: Decimal | None = None
    """What it adds to the sum of the rows, or to a running balance."""
    balance: Decimal | None = None
    movement: Cell | None = None
    """An amount that has yet to be put under money in or money out."""
    side: int = 0
    """1 if a cell of its own says that the amount is a credit, and -1 for a debit."""
    base: Decimal | None = None
    """A further amount on its line, such as the one that a tax is worked out from."""
    has_quantity: bool = False
    quantity: TextSpan | None = None
    """Where its quantity stands, in text with no grid."""
    has_date: bool = False
    is_carried: bool = False
    may_run_on: bool = False
    """Whether the line under it has words that belong to no other row."""
    proof: RuleEffect | None = None
    doubt: RuleEffect | None = None
    grid: tuple[tuple[TextSpan, str], ...] = ()
    """In a table, each of its cells with the heading above."""

    @property
    def is_itemised(self) -> bool:
        return self.has_quantity or self.has_date or self.proof is not None


class RowList(NamedTuple):
    """One reading of a list."""

    rows: tuple[RowCandidate, ...]
    rules: tuple[RuleEffect, ...]
    candidates: tuple[RowCandidate, ...] = ()
    """Everything that the rows were chosen from."""

    @property
    def points(self) -> float:
        return sum(one.points for one in self.rules)

    @property
    def adds_up(self) -> bool:
        return any(one.rule in ("sum", "balance") and one.points > 0 for one in self.rules)

    @property
    def total(self) -> Decimal:
        return sum((row.amount or ZERO for row in self.rows), ZERO)

    @property
    def extent(self) -> TextSpan:
        return TextSpan(self.rows[0].span.start, self.rows[-1].span.end)


def effect(rule: str, points: float, detail: str) -> RuleEffect:
    return RuleEffect(rule=rule, points=round(points, 2), detail=detail)


def number_of(found: Candidate | None) -> Decimal | None:
    """An ambiguous number is taken in its first reading. Its cell stays ambiguous."""
    return Decimal(found.values[0]) if found and found.values else None
