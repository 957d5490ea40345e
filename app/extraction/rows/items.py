"""Gives the likely lists of items among the candidate rows, each with its merits."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import pairwise

from app.extraction.rows.candidates import ZERO, RowCandidate, RowList, effect
from app.extraction.rows.kinds import (
    SUMMARY_REACH,
    Kinds,
    kinds_by_wording,
    with_unnamed_totals,
    without_groups,
)
from app.extraction.rows.movements import BALANCE
from app.extraction.rows.subjects import wanted_kind
from app.extraction.rows.values import ValueIndex
from app.extraction.rows.vocabulary import wording_of
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan
from ledger.format.fields import RuleEffect

SUM_POINTS = 4
MAX_SKIPPED = 3
MAX_SECTIONS = 10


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
    worded = kinds_by_wording(spec, siblings, rows, values)
    if (wanted := wanted_kind(spec)) != "item":
        if own := [row for row in rows if worded[row] == wanted and row.cells]:
            rule = effect("items", 0, f"the lines are worded as {spec.name}")
            yield RowList(tuple(own), (rule, *_merits(own, [], [], values)))
        if not rows or not rows[0].grid:
            return
    has_money = any(column.type == "money" for column in spec.fields)
    summed = with_unnamed_totals(rows, worded, values) if has_money else worded
    doubtful: Kinds = {
        row: "item"
        for row in rows
        if worded[row] in ("total", "note", "tax", "payment") and row.amount and row.cells
        if "%" not in row.label and (worded[row] != "tax" or _is_worded_as_tax(row, siblings))
        if wording_of(row.label, siblings).other_words > (worded[row] == "total")
    }
    lenient = worded | doubtful
    # An item may happen to equal the sum of those above it.
    may_be_chance = any(worded[row] == "item" and summed[row] == "total" for row in rows)
    tried: list[Kinds] = []
    for kinds, points in (summed, 0.0), (worded, -0.7), (lenient, -1.5):
        if kinds not in tried:
            tried.append(kinds)
            for chain in _chains(_sections(rows, kinds), kinds, values):
                is_closed = _is_closed(chain[-1]) and chain[-1].rows[-1].amount
                is_named = kinds is worded and may_be_chance and is_closed
                yield from _variants(chain, kinds, points + 1.9 * bool(is_named), values)
    if has_money and (grouped := without_groups(rows, worded)) != worded:
        for chain in _chains(_sections(rows, grouped), grouped, values):
            yield from (one for one in _variants(chain, grouped, -0.5, values) if one.adds_up)
    proved = [row for row in rows if row.proof and worded[row] == "item"]
    if proved and not proved[0].grid:
        totals = [row for row in rows if worded[row] == "total"]
        rule = effect("items", -1, "only the lines that prove themselves are items")
        only = RowList(tuple(proved), (rule, *_merits(proved, [], totals, values)))
        if only.adds_up:
            yield only


def _sections(rows: Sequence[RowCandidate], kinds: Kinds) -> list[_Section]:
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


def _chains(sections: Sequence[_Section], kinds: Kinds, values: ValueIndex) -> list[list[_Section]]:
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
    chain: Sequence[_Section], kinds: Kinds, points: float, values: ValueIndex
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
        kept = set(chosen)
        parts = (replace(one, rows=[row for row in one.rows if row in kept]) for one in chain)
        if len(chain) > 1 and len(chosen) <= len(rows) and all(map(_is_closed, parts)):
            merits[0] = effect("sum", SUM_POINTS + 1, "each section adds up to its subtotal")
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
        yield effect("balance", SUM_POINTS, "the amounts carry the running balance")
    elif how := _adds_up(rows, discounts, after, values):
        yield effect("sum", SUM_POINTS, f"the amounts add up to {total}, {how}")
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


def _is_worded_as_tax(row: RowCandidate, siblings: Sequence[str]) -> bool:
    return wording_of(row.label, siblings).kind == "tax"


def _is_closed(section: _Section) -> bool:
    return bool(section.after) and _is_total_of(section.after[0], section.rows)


def _is_total_of(total: RowCandidate, rows: Sequence[RowCandidate]) -> bool:
    """A total of payments out is printed with or without its sign."""
    return total.amount is not None and abs(total.amount) == abs(_sum(rows))


def _share_itemised(rows: Sequence[RowCandidate]) -> float:
    return sum(row.is_itemised for row in rows) / len(rows)


def _sum(rows: Sequence[RowCandidate]) -> Decimal:
    return sum((row.amount or ZERO for row in rows), ZERO)
