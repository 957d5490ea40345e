"""Merges a list's items from several calls, drops duplicates and detects missed rows."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from app.extraction.conclude.answers import Certainty, JsonNode, least_certain
from app.extraction.conclude.quotes import AnsweredCall
from app.extraction.evidence.fields import Row, list_field, rows_of
from app.extraction.propose.rows import RowSlot, anchor_column, line_shape, row_slots
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, fold, line_around, lines, merge
from app.extraction.values.typed_text import Candidate
from ledger.format.fields import Field

# More than a subtotal, a tax and a total.
MIN_TABLE_LINES = 4


_Cells = dict[str, JsonNode]


class _Item(NamedTuple):
    anchor: TextSpan | None
    row: Row


def merge_list(spec: FieldSpec, answered: Sequence[tuple[AnsweredCall, JsonNode]]) -> Field:
    items: list[_Item] = []
    certainties = []
    for call, node in answered:
        if not isinstance(node.value, list | None):
            raise call.output.invalid(f"does not give a list for {spec.name}")
        certainties.append(call.output.length_certainty(node))
        written = [
            {spec.name: one} if spec.of else call.output.members(one, [c.name for c in spec.fields])
            for one in node.value or []
        ]
        if spec.is_windowed_list and call.context.method != "retrieved":
            _add_window(items, list(_assign_slots(call, spec, written)))
        else:
            items += _distinct_items(call, spec, written)
    rows = [item.row for item in items]
    certainties += [
        Certainty(cell.confidence, cell.closest) for row in rows for cell in row.values()
    ]
    confidence, closest = least_certain(certainties)
    field = list_field(spec, rows, Field(status="found", confidence=confidence, closest=closest))
    if not rows and answered[0][0].reading.unread_pages:
        return field.model_copy(update={"status": "unread"})
    return field


def decide_list(
    spec: FieldSpec,
    free: Sequence[tuple[AnsweredCall, JsonNode]],
    shortlisted: Sequence[tuple[AnsweredCall, JsonNode]],
) -> Field:
    """The items come from the hints' shortlist. Those of the free answer too are the model's."""
    unhinted = merge_list(spec.without_hints, free)
    reordered = [call.spans for call, _ in shortlisted]
    rest = [(call, node) for call, node in free if call.spans not in reordered]
    in_order = sorted([*shortlisted, *rest], key=lambda answered: list(answered[0].spans))
    field = merge_list(spec, in_order) if shortlisted else unhinted

    def values(one: Field) -> list[tuple[str, str]]:
        return [_cell_value(*cell) for row in rows_of(spec, one) for cell in row.items()]

    def credited(cell: Field, is_models: bool) -> Field:
        return cell.model_copy(update={"decided_by": "model" if is_models else "rule"})

    chosen = set(values(unhinted))
    rows = [
        {name: credited(cell, _cell_value(name, cell) in chosen) for name, cell in row.items()}
        for row in rows_of(spec, field)
    ]
    field = credited(field, values(field) == values(unhinted))
    return list_field(spec, rows, field) if rows else field


def _cell_value(column: str, cell: Field) -> tuple[str, str]:
    return column, fold(cell.quote or str(cell.value))


def missed_lines(text: str, rows: Sequence[Row], others: Sequence[TextSpan]) -> list[TextSpan]:
    """Unquoted lines that have the same layout as a line of an extracted row."""
    cells = [
        TextSpan(cell.evidence[0].start, cell.evidence[0].end)
        for row in rows
        for cell in row.values()
        if cell.evidence
    ]
    if not cells:
        return _unquoted_table(text, others)
    used = {line for span in cells for line in lines(text, line_around(text, span, len(text)))}
    shapes = {layout for line in used if "9" in (layout := line_shape(line.of(text)))}
    table = TextSpan(min(used).start, max(used).end)
    used |= {line_around(text, span, len(text)) for span in others}
    return [
        line
        for line in lines(text, TextSpan(0, len(text)))
        if line not in used
        and (
            (layout := line_shape(line.of(text))) in shapes
            or (table.contains(line) and ("9.9" in layout or not shapes))
        )
    ]


def _unquoted_table(text: str, others: Sequence[TextSpan]) -> list[TextSpan]:
    """The longest run of lines with amounts in one layout, if it is long enough to be a table."""
    free = [
        line for line in lines(text, TextSpan(0, len(text))) if not any(map(line.overlaps, others))
    ]
    runs = groupby(free, lambda line: line_shape(line.of(text)))
    longest = max((list(run) for layout, run in runs if "9.9" in layout), key=len, default=[])
    return longest if len(longest) >= MIN_TABLE_LINES else []


def _add_window(items: list[_Item], window: list[_Item]) -> None:
    """An item in the overlap of two windows is kept once, from the window that saw more of it."""
    earlier = len(items)
    for item in window:
        for index in range(max(0, earlier - 100), earlier):
            known = items[index]
            if item.anchor and known.anchor and item.anchor.overlaps(known.anchor):
                items[index] = max(known, item, key=_cells_found)
                break
        else:
            items.append(item)


def _cells_found(item: _Item) -> int:
    return sum(cell.status != "not_found" for cell in item.row.values())


def _distinct_items(call: AnsweredCall, spec: FieldSpec, written: list[_Cells]) -> list[_Item]:
    """Drops repeated items from a retrieved list, such as the parties to a contract."""
    items: dict[tuple[str, ...], _Item] = {}
    for cells in written:
        row = {
            column.name: call.field(
                column, cells[column.name], call.find(column, cells[column.name], cells=True)
            )
            for column in spec.columns
        }
        key = tuple(
            str(cell.value or cell.quote) if column.typed else fold(str(cell.value))
            for column, cell in zip(spec.columns, row.values(), strict=True)
        )
        items.setdefault(key, _Item(None, row))
    return list(items.values())


def _assign_slots(call: AnsweredCall, spec: FieldSpec, written: list[_Cells]) -> Iterator[_Item]:
    """Assigns each item to the first free row slot that contains the most of its cells."""
    anchor = anchor_column(spec)
    slots = row_slots(call.document, spec, merge(call.document.text, call.spans)[0])
    taken: list[TextSpan] = []
    seen = set()
    for cells in written:
        found = {one.name: call.find(one, cells[one.name], cells=True) for one in spec.columns}
        options = [
            _cells_at(slot, anchor.name, start, found)
            for start in found[anchor.name]
            if not any(map(start.span.overlaps, taken))
            for slot in slots
            if slot.line.start <= start.span.start < slot.line.end
        ]
        values = tuple(str(node.value) for node in cells.values())
        if not options and found[anchor.name] and values in seen:
            continue  # The model wrote it twice, but the document has it once.
        seen.add(values)
        cursor = taken[-1].end if taken else 0
        chosen = max(
            options, key=lambda one: (len(one), one[anchor.name].span.start >= cursor), default={}
        )
        if chosen:
            taken.append(chosen[anchor.name].span)
        row = {
            one.name: call.field(
                one,
                cells[one.name],
                [chosen[one.name]] if one.name in chosen else found[one.name][:1],
            )
            for one in spec.columns
        }
        yield _Item(taken[-1] if chosen else None, row)


def _cells_at(
    slot: RowSlot, anchor: str, start: Candidate, found: dict[str, list[Candidate]]
) -> dict[str, Candidate]:
    chosen = {anchor: start}
    for name, candidates in found.items():
        inside = [one for one in candidates if slot.block.contains(one.span)]
        if inside and name != anchor:
            used = [one.span for one in chosen.values()]
            chosen[name] = min(
                inside,
                key=lambda one: (
                    any(map(one.span.overlaps, used)),
                    not slot.line.contains(one.span),
                    one.span < start.span,
                ),
            )
    return chosen
