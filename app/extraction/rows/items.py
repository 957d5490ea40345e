"""Tells items from totals, tax lines and notes, and gives the likely lists of items."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise

from app.extraction.propose.keywords import find_phrase
from app.extraction.rows.arithmetic import BALANCE
from app.extraction.rows.candidates import ZERO, Kind, RowCandidate, RowList, effect
from app.extraction.rows.subjects import wanted_kind
from app.extraction.rows.values import ValueIndex
from app.extraction.rows.vocabulary import column_roles, plain_words, wording_of
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan
from app.reading.layout.cell_text import is_labelled
from ledger.format.fields import RuleEffect

# A label that comes this often under other rows belongs to their breakdown.
MIN_REPEATS = 3
# How many rows below an unnamed subtotal a named total or tax is looked for.
SUMMARY_REACH = 4
MAX_SKIPPED = 3
MAX_SECTIONS = 10

_CLOSING: tuple[Kind, ...] = ("total", "carried", "tax", "payment")
_Kinds = dict[RowCandidate, Kind]


@dataclass
class _Section:
    """Items that no total interrupts."""

    before: list[RowCandidate]
    """The totals and taxes above it."""
    rows: list[RowCandidate] = field(default_factory=list)
    discounts: list[RowCandidate] = field(default_factory=list)
    after: list[RowCandidate] = field(default_factory=list)


def item_lists(
    spec: FieldSpec, siblings: Sequence[str], rows: Sequence[RowCandidate], values: ValueIndex
) -> Iterator[RowList]:
    """Each way of choosing items among the rows, with the rules that speak for it."""
    worded = _kinds_by_wording(spec, siblings, rows)
    if (wanted := wanted_kind(spec)) != "item":
        if own := [row for row in rows if worded[row] == wanted and row.cells]:
            rule = effect("items", 0, f"the lines are worded as {spec.name}")
            yield RowList(tuple(own), (rule, *_merits(own, [], [], values)))
        if not rows or not rows[0].grid:
            return
    has_money = any(column.type == "money" for column in spec.fields)
    summed = _with_unnamed_totals(rows, worded) if has_money else worded
    doubtful: _Kinds = {
        row: "item"
        for row in rows
        if worded[row] in ("total", "note", "tax", "payment") and row.amount and row.cells
        if "%" not in row.label
        if wording_of(row.label, siblings).other_words > (worded[row] == "total")
    }
    lenient = worded | doubtful
    tried: list[_Kinds] = []
    for kinds, points in (summed, 0.0), (worded, -0.7), (lenient, -1.5):
        if kinds not in tried:
            tried.append(kinds)
            for chain in _chains(_sections(rows, kinds), kinds, values):
                # An item may happen to equal the sum of those above it.
                is_named = kinds is worded and _is_closed(chain[-1]) and chain[-1].rows[-1].amount
                yield from _variants(chain, kinds, points + 1.9 * bool(is_named), values)
    proved = [row for row in rows if row.proof and worded[row] == "item"]
    if proved and not proved[0].grid:
        totals = [row for row in rows if worded[row] == "total"]
        rule = effect("items", -1, "only the lines that prove themselves are items")
        only = RowList(tuple(proved), (rule, *_merits(proved, [], totals, values)))
        if only.adds_up:
            yield only


def _kinds_by_wording(
    spec: FieldSpec, siblings: Sequence[str], rows: Sequence[RowCandidate]
) -> _Kinds:
    excluded = tuple(phrase for column in spec.fields for phrase in column.exclude) + spec.exclude
    has_amounts = any(column.type == "money" for column in spec.fields) and any(
        row.amount is not None for row in rows
    )
    name = column_roles(spec).get("name")
    is_signed = 2 * sum((row.amount or 0) < 0 for row in rows) > len(rows) or any(
        column.type == "date" for column in spec.fields
    )
    kinds: _Kinds = {}
    for row in rows:
        kind, other_words = wording_of(row.label, siblings)
        if row.is_carried or (kind == "carried" and not row.proof):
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
        kinds[row] = kind
    return kinds | dict.fromkeys(_breakdown(rows, kinds), "note")


def _is_whole(
    row: RowCandidate, spec: FieldSpec, name: FieldSpec | None, has_amounts: bool
) -> bool:
    """False for a section's title, a remark, or a sum with no label."""
    if not row.grid:
        return row.is_itemised or not (is_labelled(row.label) or row.label.endswith(":"))
    if name and name.name not in row.cells:
        return row.proof is not None or (row.has_date and row.amount is not None)
    if row.amount is None and row.balance is not None:
        return False
    if row.amount is None and has_amounts:
        return row.is_itemised and len(row.cells) > 1
    return len(row.cells) >= min(2, len(spec.fields))


def _breakdown(rows: Sequence[RowCandidate], kinds: _Kinds) -> Iterator[RowCandidate]:
    """Lines that come under one item after another, to repeat its amount or to give its tax."""
    under = [
        (plain_words(row.label), row)
        for above, row in pairwise(rows)
        if not row.is_itemised
        and (kinds[row] == "tax" or (row.amount == above.amount and row.label != above.label))
    ]
    counts = Counter(label for label, _ in under)
    return (row for label, row in under if counts[label] >= MIN_REPEATS and kinds[row] != "carried")


def _with_unnamed_totals(rows: Sequence[RowCandidate], worded: _Kinds) -> _Kinds:
    """A line that gives the sum of those above it is a total, in any language."""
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
        if kinds[row] in _CLOSING:
            total, lowered, itemised = Decimal(0), Decimal(0), False
        elif kinds[row] == "discount":
            lowered -= abs(row.amount or ZERO)
        elif kinds[row] == "item":
            total, lowered = total + (row.amount or 0), lowered + (row.amount or 0)
            itemised |= row.is_itemised
    return kinds


def _sections(rows: Sequence[RowCandidate], kinds: _Kinds) -> list[_Section]:
    sections = [_Section([])]
    for row in rows:
        last = sections[-1]
        if kinds[row] == "item" and last.after:
            sections.append(_Section(last.after, [row]))
        elif kinds[row] == "item":
            last.rows.append(row)
        elif kinds[row] == "discount" and not last.after:
            last.discounts.append(row)
        elif kinds[row] != "note":
            last.after.append(row)
    return [section for section in sections if section.rows]


def _chains(
    sections: Sequence[_Section], kinds: _Kinds, values: ValueIndex
) -> list[list[_Section]]:
    """Joins the sections that go on after a subtotal or a page's end."""
    chains: list[list[_Section]] = []
    for section in sections:
        first = chains[-1][0] if chains else None
        is_carried = any(kinds[row] == "carried" for row in section.before)
        is_alike = first and _share_itemised(first.rows) > 0.5 < _share_itemised(section.rows)
        is_closed = first and all(map(_is_closed, (first, section))) and len(section.before) == 1
        if first and (is_carried or is_alike or is_closed):
            chains[-1].append(section)
        else:
            chains.append([section])
    for chain in [one for one in chains if len(one) > 1]:
        # Sections with no total of them all may be different lists.
        rows = [row for section in chain for row in section.rows]
        chains += [[one] for one in chain[: 1 if _adds_up(rows, [], [], values) else MAX_SECTIONS]]
    return chains


def _variants(
    chain: Sequence[_Section], kinds: _Kinds, points: float, values: ValueIndex
) -> Iterator[RowList]:
    rows = [row for section in chain for row in section.rows]
    discounts = [row for section in chain for row in section.discounts]
    totals = [row for row in chain[0].before if kinds[row] == "total"]
    if totals and _share_itemised(rows) <= 0.5:
        # What stands under a total is mostly added to it, or paid against it.
        around = TextSpan(totals[-1].span.start, rows[-1].span.end)
        added = (totals[-1].amount or 0) + _sum(rows)
        is_restated = sum(bool(row.amount) for row in rows) > 2 and values.states(
            _sum(rows), around
        )
        if not is_restated and _is_closed(chain[-1]):
            points -= 3
        elif not is_restated and (values.states(added, around) or not chain[-1].after):
            return
        else:
            points -= 0.5 if len(rows) > 2 and _adds_up(rows, [], [], values) else 6
    options = [(rows, 0.0, "the lines above the totals are items")]
    if discounts:
        both = sorted([*rows, *discounts], key=lambda row: row.span)
        is_among = rows[0].grid and (
            discounts[0].is_itemised or both[-1] not in discounts or len(chain[-1].after) != 1
        )
        less = 0.5 if is_among else -1 - len(discounts) / len(rows)
        options.append((both, less, "discounts are items too"))
    if not rows[0].grid and chain[-1].after:
        for count in range(1, min(MAX_SKIPPED + 1, len(rows))):
            if not rows[count - 1].is_itemised:
                options.append((rows[count:], -1.5, "the first lines with amounts are no items"))
            if not rows[-count].is_itemised:
                options.append((rows[:-count], -1.5, "the last lines with amounts are no items"))
    for chosen, more, detail in options:
        lowering = discounts if len(chosen) <= len(rows) else []
        merits = list(_merits(chosen, lowering, chain[-1].after, values))
        if len(chain) > 1 and all(map(_is_closed, chain)) and chosen is rows:
            merits[0] = effect("sum", 4, "each section adds up to its subtotal")
        yield RowList(tuple(chosen), (effect("items", points + more, detail), *merits))


def _merits(
    rows: Sequence[RowCandidate],
    discounts: Sequence[RowCandidate],
    after: Sequence[RowCandidate],
    values: ValueIndex,
) -> Iterator[RuleEffect]:
    """The first is about the sum."""
    total = _sum(rows)
    if 2 * sum(row.proof is BALANCE for row in rows) > len(rows):
        yield effect("balance", 4, "the amounts carry the running balance")
    elif how := _adds_up(rows, discounts, after, values):
        yield effect("sum", 4, f"the amounts add up to {total}, {how}")
    elif any(row.amount for row in after) and any(row.amount for row in rows):
        yield effect("sum", -0.5, f"the amounts add up to {total}, which no total bears out")
    else:
        yield effect("sum", 0, "there is no total to check the rows by")
    if proved := sum(row.proof is not None for row in rows):
        yield effect("product", 2 * proved / len(rows), f"{proved} of them prove their amounts")
    points = math.log2(1 + len(rows)) + _share_itemised(rows)
    yield effect("rows", points, f"there are {len(rows)} of them")


def _adds_up(
    rows: Sequence[RowCandidate],
    discounts: Sequence[RowCandidate],
    after: Sequence[RowCandidate],
    values: ValueIndex,
) -> str | None:
    total, extent = _sum(rows), TextSpan(rows[0].span.start, rows[-1].span.end)
    if not total:
        return None
    # One amount may be printed twice for many a reason.
    is_telling = len(rows) > 1 or not after or any(row.amount == total for row in after)
    if is_telling and values.states(total, extent):
        return "which the document states"
    lowered = total - sum(abs(row.amount or ZERO) for row in discounts)
    if discounts and values.states(lowered, extent):
        return "which less the discounts is a stated total"
    for added, row in pairwise(after[:SUMMARY_REACH]):
        if (lowered := lowered + (added.amount or 0)) == row.amount:
            return "which with the lines below is a stated total"
    if rows[0].has_date and values.moves_by(total, extent):
        return "which takes one stated balance to another"
    return None


def _is_closed(section: _Section) -> bool:
    return bool(section.after) and section.after[0].amount == _sum(section.rows)


def _share_itemised(rows: Sequence[RowCandidate]) -> float:
    return sum(row.is_itemised for row in rows) / len(rows)


def _sum(rows: Sequence[RowCandidate]) -> Decimal:
    return sum((row.amount or ZERO for row in rows), ZERO)
