"""Tells each candidate row's kind: an item, a total, a tax, a payment or a note."""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import accumulate, pairwise, takewhile

from app.extraction.propose.keywords import find_phrase
from app.extraction.rows.arithmetic import CENT
from app.extraction.rows.candidates import ZERO, Kind, RowCandidate
from app.extraction.rows.values import ValueIndex
from app.extraction.rows.vocabulary import column_roles, names_nothing, plain_words, wording_of
from app.extraction.spec.extractor import FieldSpec
from app.reading.layout.cell_text import is_labelled

# A label that comes this often under other rows belongs to their breakdown.
MIN_REPEATS = 3
# How many rows below an unnamed subtotal a named total or tax is looked for.
SUMMARY_REACH = 4
MAX_PARTS = 20
MAX_TAX_RATE = 30
MAX_NUMBERS = 6

_CLOSING: tuple[Kind, ...] = ("total", "carried", "tax", "payment")
Kinds = dict[RowCandidate, Kind]


def kinds_by_wording(
    spec: FieldSpec, siblings: Sequence[str], rows: Sequence[RowCandidate], values: ValueIndex
) -> Kinds:
    excluded = tuple(phrase for column in spec.fields for phrase in column.exclude) + spec.exclude
    has_amounts = any(column.type == "money" for column in spec.fields) and any(
        row.amount is not None for row in rows
    )
    name = column_roles(spec).get("name")
    is_signed = 2 * sum((row.amount or 0) < 0 for row in rows) > len(rows) or any(
        column.type == "date" for column in spec.fields
    )
    is_statement = not column_roles(spec).keys().isdisjoint(("debit", "credit"))
    opening = _opening_balance(rows) if is_statement else None
    kinds: Kinds = {}
    is_past_total = False
    for row in rows:
        kind, other_words = wording_of(row.label, siblings)
        if row.is_carried or row is opening or (kind == "carried" and not row.proof):
            kind = "carried"
        elif row.proof or (row.has_date and (kind != "total" or other_words)):
            kind = "item"
        elif find_phrase(excluded, row.label) is not None and not row.has_quantity:
            kind = "total" if kind == "item" else kind
        elif other_words and (row.has_quantity or not has_amounts):
            kind = "item" if "%" not in row.label or row.grid else kind
        elif other_words > 1 and kind in ("tax", "payment") and "%" not in row.label:
            kind = "item"
        if kind == "item" and not (row.grid or row.is_itemised or row.movement):
            kind = "discount" if (row.amount or 0) < 0 and not is_signed else kind
        if kind == "item" and not _is_whole(row, spec, name, has_amounts):
            kind = "note"
        if kind == "item" and is_past_total and not row.grid:
            # A summary of taxes names each by a code, and gives its rate and its base.
            kind = "tax" if _is_tax_on(_numbers(row, values), row, values) else kind
        kinds[row], is_past_total = kind, is_past_total or kind == "total"
    return kinds | dict.fromkeys(_breakdown(rows, kinds), "note")


def _opening_balance(rows: Sequence[RowCandidate]) -> RowCandidate | None:
    """A table with no column of balances has it among the amounts, above the first date."""
    if len(rows) > 1 and rows[0].grid and rows[1].has_date and rows[0].balance is None:
        return None if rows[0].is_itemised else rows[0]
    return None


def _is_whole(
    row: RowCandidate, spec: FieldSpec, name: FieldSpec | None, has_amounts: bool
) -> bool:
    """False for a section's title, a remark, or a sum with no label."""
    if not row.grid:
        is_label = is_labelled(row.label) or row.label.endswith(":") or names_nothing(row.label)
        return row.is_itemised or not is_label
    if name and name.name not in row.cells:
        return row.proof is not None or (row.has_date and row.amount is not None)
    if row.amount is None and row.balance is not None:
        return False
    if row.amount is None and has_amounts:
        return row.is_itemised and len(row.cells) > 1
    return len(row.cells) >= min(2, len(spec.fields))


def without_groups(rows: Sequence[RowCandidate], worded: Kinds) -> Kinds:
    """A line may give the sum of those below it. They are its items, or else its breakdown."""
    groups: dict[RowCandidate, Sequence[RowCandidate]] = {}
    index = 0
    while index < len(rows):
        row, below = rows[index], rows[index + 1 : index + 1 + MAX_PARTS]
        parts = list(takewhile(lambda one: one.amount and worded[one] != "total", below))
        sums = list(accumulate(one.amount or ZERO for one in parts))
        if worded[row] == "item" and not row.is_itemised and row.amount in sums[1:]:
            groups[row] = parts[: sums.index(row.amount or ZERO, 1) + 1]
        index += 1 + len(groups.get(row, ()))
    parts = [part for group in groups.values() for part in group]
    is_breakdown = 2 * len({plain_words(part.label) for part in parts}) <= len(parts)
    return worded | dict.fromkeys(parts if is_breakdown else groups, "note")


def _is_share(row: RowCandidate, total: Decimal | None, values: ValueIndex) -> bool:
    """Whether its amount is a percentage of the total, and it prints that percentage."""
    is_rated = "%" in row.span.of(values.text)
    return total is not None and is_rated and _is_tax_on([total], row, values)


def _is_tax_on(bases: Sequence[Decimal], row: RowCandidate, values: ValueIndex) -> bool:
    if not row.amount or abs(row.amount) <= CENT or row.proof or row.has_date:
        return False
    rates = (rate for rate in _numbers(row, values) if rate <= MAX_TAX_RATE)
    return any(abs(base * rate / 100 - row.amount) <= CENT for rate in rates for base in bases)


def _numbers(row: RowCandidate, values: ValueIndex) -> list[Decimal]:
    """Those before its amount."""
    found = values.within("number", row.span)[-MAX_NUMBERS:-1]
    return [Decimal(value) for one in found for value in one.values]


def _breakdown(rows: Sequence[RowCandidate], kinds: Kinds) -> Iterator[RowCandidate]:
    """Lines that come under one item after another, to repeat its amount or to give its tax."""
    under = [
        (plain_words(row.label), row)
        for above, row in pairwise(rows)
        if not row.is_itemised
        and (kinds[row] == "tax" or (row.amount == above.amount and row.label != above.label))
    ]
    counts = Counter(label for label, _ in under)
    return (row for label, row in under if counts[label] >= MIN_REPEATS and kinds[row] != "carried")


def with_unnamed_totals(rows: Sequence[RowCandidate], worded: Kinds, values: ValueIndex) -> Kinds:
    """In any language, the sum of the lines above is a total, and a share of a total is a tax."""
    subtotal = None
    kinds, total, lowered, itemised = dict(worded), Decimal(0), Decimal(0), False
    for index, row in enumerate(rows):
        sums = {total, lowered} - {0}
        if kinds[row] == "item" and (row.amount in sums or row.base in sums):
            below = rows[index + 1 : index + 1 + SUMMARY_REACH]
            is_summary = any(worded[one] in _CLOSING or one.amount == row.amount for one in below)
            stands_out = itemised or (not below and row.amount != rows[index - 1].amount)
            stands_out = stands_out and not row.is_itemised
            if not row.proof and not row.has_date and (is_summary or stands_out):
                kinds[row] = "total"
        elif kinds[row] == "note" and not row.label and row.amount in sums:
            kinds[row] = "total"
        elif kinds[row] == "item" and not total and _is_share(row, subtotal, values):
            kinds[row] = "tax"
        subtotal = row.amount if kinds[row] == "total" else subtotal
        if kinds[row] in _CLOSING:
            total, lowered, itemised = Decimal(0), Decimal(0), False
        elif kinds[row] == "discount":
            lowered -= abs(row.amount or ZERO)
        elif kinds[row] == "item":
            total, lowered = total + (row.amount or 0), lowered + (row.amount or 0)
            itemised |= row.is_itemised
    return kinds
