"""Describes a table's columns: what their cells hold, and the roles that the evidence gives."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise, permutations

from app.extraction.rows.arithmetic import multiplies
from app.extraction.rows.candidates import effect, number_of
from app.extraction.rows.values import ValueIndex
from app.extraction.rows.vocabulary import Role, role_of, side_of, wording_of
from app.extraction.spec.extractor import FieldType
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import Candidate
from app.reading.layout.cell_text import is_figure
from app.reading.layout.table import Row, Table
from ledger.format.fields import RuleEffect

# Columns are mapped from a sample, so that the cost does not grow with the table.
SAMPLE_ROWS = 40
MAX_NUMERIC_COLUMNS = 10
MIN_FIT = 0.6

_Numbers = dict[int, Candidate]


@dataclass
class ColumnProfile:
    index: int
    heading: str
    cells: list[TextSpan]
    is_sparse: bool
    named: Role | None
    """The role that its heading names."""
    proved: dict[Role, RuleEffect] = field(default_factory=dict)
    """The roles that arithmetic gives it."""

    def fit(self, kind: FieldType, values: ValueIndex) -> float:
        """The share of its cells that are of a type. An empty column could be of any."""
        cells = [cell for cell in self.cells if not is_blank(cell.of(values.text))]
        if kind in ("money", "number") and _are_days([cell.of(values.text) for cell in cells]):
            return 0
        found = sum(values.in_cell(kind, cell) is not None for cell in cells)
        return found / len(cells) if cells else MIN_FIT

    def letters(self, text: str) -> float:
        """The mean number of letters in a cell, not counting figures' units."""
        words = [one for cell in self.cells if not is_figure(one := cell.of(text))]
        return sum(letter.isalpha() for one in words for letter in one) / max(1, len(self.cells))

    def gives_sides(self, text: str) -> bool:
        """Whether each cell says debit or credit. A lone `C` in every row could mean anything."""
        words = {cell.of(text) for cell in self.cells}
        sides = {side_of(one) if len(one.split()) == 1 else 0 for one in words}
        return sides == {1, -1} or (sides in ({1}, {-1}) and min(map(len, words)) > 1)

    def plays(self, role: Role) -> bool:
        return role in self.proved or self.named == role


def is_blank(cell: str) -> bool:
    return re.fullmatch(r"(?i)[-–—−.\s]*|n/?a", cell) is not None


def type_of(role: Role | None) -> FieldType:
    """The type of the figures in a column."""
    return "number" if role in ("quantity", "discount") else "money"


def profile_columns(table: Table, values: ValueIndex) -> list[ColumnProfile]:
    # Totals and titles have fewer cells than items, and their labels stand in any column.
    usual = max(2, 0.6 * sorted(len(row.cells) for row in table.rows)[len(table.rows) * 9 // 10])
    full = [row for row in table.rows if len(row.cells) >= usual]
    widest = max((len(row.cells) for row in full), default=0)
    body = [
        row for row in full if not row.is_guessed and not _is_total(row, widest, values)
    ] or full
    cells: list[list[TextSpan]] = [[] for _ in table.columns]
    for cell in (cell for row in body for cell in row.cells):
        cells[cell.column].append(TextSpan(cell.start, cell.end))
    profiles = []
    for index, (column, own) in enumerate(zip(table.columns, cells, strict=True)):
        heading = column.name(values.text)
        is_sparse = len(own) < len(body)
        profiles.append(
            ColumnProfile(index, heading, own[:SAMPLE_ROWS], is_sparse, role_of(heading))
        )
    numeric = [
        one
        for one in profiles
        if one.cells and one.fit(type_of(one.named), values) >= MIN_FIT
        if one.fit("date", values) < 0.8
    ][-MAX_NUMERIC_COLUMNS:]
    sample = [_numbers(row, numeric, values) for row in body[:SAMPLE_ROWS]]
    if not _prove_balance(numeric, sample):
        _prove_product(numeric, sample)
    return profiles


def _is_total(row: Row, widest: int, values: ValueIndex) -> bool:
    label = row.cells[0].of(values.text)
    return len(row.cells) < widest and wording_of(label, ()).kind in ("total", "carried")


def _are_days(cells: Sequence[str]) -> bool:
    """`03.02` and `14.02.` are days, though they would pass for amounts."""
    is_day = all(re.fullmatch(r"[0-3]\d\.[0-3]\d\.?", cell) for cell in cells)
    return is_day and any(cell.startswith("0") or cell.endswith(".") for cell in cells)


def _numbers(row: Row, numeric: Sequence[ColumnProfile], values: ValueIndex) -> _Numbers:
    found = {}
    for column in numeric:
        cell, kind = row.cell(column.index), type_of(column.named)
        if cell and (number := values.in_cell(kind, TextSpan(cell.start, cell.end))):
            found[column.index] = number
    return found


def _prove_product(numeric: Sequence[ColumnProfile], sample: Sequence[_Numbers]) -> None:
    rebates = [one.index for one in numeric if one.named == "discount"]

    def merit(triple: tuple[ColumnProfile, ...]) -> tuple[int, int, int, int, int]:
        quantity, price, amount = triple
        held = whole = 0
        for row in sample:
            if all(one.index in row for one in triple):
                off = [abs(number_of(row.get(index)) or Decimal(0)) for index in rebates]
                cells = row[quantity.index], row[price.index], row[amount.index]
                held += bool(number_of(cells[2]) and multiplies(*cells, off))
                whole += cells[0].weak
        named = (quantity.named == "quantity") + (amount.named == "amount")
        named += price.named in ("unit_price", "price")
        return held, named, whole, amount.index, -abs(price.index - quantity.index)

    triples = (
        triple
        for triple in permutations(numeric, 3)
        if triple[0].named in (None, "quantity", "name")
        and triple[1].named not in ("quantity", "code", "tax")
        and triple[2].named not in ("quantity", "code", "tax", "unit_price", "discount")
    )
    best = max(triples, key=merit, default=None)
    priced = sum(bool(number_of(row.get(best[2].index))) for row in sample) if best else 0
    if best and 3 * merit(best)[0] >= max(1, priced):
        proof = effect("product", 5, "in its column, quantity times price gives the amount")
        best[0].proved["quantity"] = best[1].proved["unit_price"] = best[2].proved["amount"] = proof


def _prove_balance(numeric: Sequence[ColumnProfile], sample: Sequence[_Numbers]) -> bool:
    options = (
        (balance, list(_moves(balance.index, order)))
        for balance in numeric
        if balance.named == "balance" or not (balance.named or _counts_up(balance.index, sample))
        for order in (sample, sample[::-1])
    )
    balance, moves = max(options, key=lambda option: len(option[1]), default=(None, []))
    needed = 1 if balance and balance.named else 2
    if not balance or len(moves) < max(needed, (len(sample) - 1) / 3):
        return False
    proof = effect("balance", 3, "the running balance moves by the amounts of its column")
    balance.proved["balance"] = proof
    movers = [one for one in numeric if any(index == one.index for index, _ in moves)]
    for column in movers:
        ways = {way for index, way in moves if index == column.index}
        if len(ways) == 2 or not column.is_sparse:
            column.proved["amount"] = proof
        elif column.named not in ("debit", "credit"):
            column.proved["credit" if True in ways else "debit"] = proof
    return True


def _counts_up(column: int, rows: Sequence[_Numbers]) -> bool:
    """Line numbers rise by one, which is also the commonest quantity."""
    numbers = [number for row in rows if (number := number_of(row.get(column))) is not None]
    return 2 * sum(new - old == 1 for old, new in pairwise(numbers)) >= len(numbers) - 1


def _moves(balance: int, rows: Sequence[_Numbers]) -> Iterator[tuple[int, bool]]:
    """For each change in a column, the column that holds that change, and whether it is a rise."""
    for before, row in pairwise(rows):
        old, new = number_of(before.get(balance)), number_of(row.get(balance))
        if old is not None and new is not None and old != new:
            for index, cell in row.items():
                if index != balance and abs(number_of(cell) or 0) == abs(new - old):
                    yield index, new > old
                    break
