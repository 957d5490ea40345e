"""Gathering a list from its calls, so that no item is lost in silence and none is doubled."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from app.extraction.conclude.answers import Certainty, JsonNode, weakest
from app.extraction.conclude.quotes import Call
from app.extraction.evidence.given import Row, list_field
from app.extraction.propose.rows import Place, anchor_of, places, shape
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, fold, line_around, lines, merge
from app.extraction.values.document import Candidate
from ledger.format.fields import Field

# More than a subtotal, a tax and a total.
LEAST_TABLE_LINES = 4


class _Item(NamedTuple):
    anchor: TextSpan | None
    row: Row


def gather(spec: FieldSpec, answered: Sequence[tuple[Call, JsonNode]]) -> Field:
    items: list[_Item] = []
    certainties = []
    for call, node in answered:
        if not isinstance(node.value, list | None):
            raise call.output.invalid(f"does not give a list for {spec.name}")
        certainties.append(call.output.certainty_of_length(node))
        written = [
            {spec.name: one} if spec.of else call.output.members(one, [c.name for c in spec.fields])
            for one in node.value or []
        ]
        if spec.swept:
            _add(items, list(_placed(call, spec, written)))
        else:
            items += _distinct(call, spec, written)
    rows = [item.row for item in items]
    certainties += [
        Certainty(cell.confidence, cell.closest) for row in rows for cell in row.values()
    ]
    confidence, closest = weakest(certainties)
    field = list_field(spec, rows, Field(status="found", confidence=confidence, closest=closest))
    if not rows and answered[0][0].reading.unread_pages:
        return field.model_copy(update={"status": "unread"})
    return field


def missed_lines(text: str, rows: Sequence[Row], others: Sequence[TextSpan]) -> list[TextSpan]:
    """Lines that nothing quotes, though they are laid out like a line that a row does."""
    cells = [
        TextSpan(cell.evidence[0].start, cell.evidence[0].end)
        for row in rows
        for cell in row.values()
        if cell.evidence
    ]
    if not cells:
        return _unclaimed_table(text, others)
    used = {line for span in cells for line in lines(text, line_around(text, span, len(text)))}
    shapes = {layout for line in used if "9" in (layout := shape(line.of(text)))}
    table = TextSpan(min(used).start, max(used).end)
    used |= {line_around(text, span, len(text)) for span in others}
    return [
        line
        for line in lines(text, TextSpan(0, len(text)))
        if line not in used
        and (
            (layout := shape(line.of(text))) in shapes
            or (table.holds(line) and ("9.9" in layout or not shapes))
        )
    ]


def _unclaimed_table(text: str, others: Sequence[TextSpan]) -> list[TextSpan]:
    """The longest run of lines with amounts in one layout, if it is long enough to be a table."""
    free = [
        line for line in lines(text, TextSpan(0, len(text))) if not any(map(line.overlaps, others))
    ]
    runs = groupby(free, lambda line: shape(line.of(text)))
    longest = max((list(run) for layout, run in runs if "9.9" in layout), key=len, default=[])
    return longest if len(longest) >= LEAST_TABLE_LINES else []


def _add(items: list[_Item], window: list[_Item]) -> None:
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


def _distinct(call: Call, spec: FieldSpec, written: list[dict[str, JsonNode]]) -> list[_Item]:
    """In a list that is looked up, as the parties to a contract are, a repeat says nothing new."""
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


def _placed(call: Call, spec: FieldSpec, written: list[dict[str, JsonNode]]) -> Iterator[_Item]:
    """Gives each item the first free place at which the most of its cells stand."""
    anchor = anchor_of(spec)
    every = places(call.document, spec, merge(call.document.text, call.spans)[0])
    taken: list[TextSpan] = []
    seen = set()
    for cells in written:
        found = {one.name: call.find(one, cells[one.name], cells=True) for one in spec.columns}
        options = [
            _cells_at(place, anchor.name, start, found)
            for start in found[anchor.name]
            if not any(map(start.span.overlaps, taken))
            for place in every
            if place.line.start <= start.span.start < place.line.end
        ]
        values = tuple(str(node.value) for node in cells.values())
        if not options and found[anchor.name] and values in seen:
            continue  # Written twice, but it stands in the document only once.
        seen.add(values)
        cursor = taken[-1].end if taken else 0
        chosen = max(
            options,
            key=lambda one: (len(one), one[anchor.name].span.start >= cursor),
            default={},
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
    place: Place, anchor: str, start: Candidate, found: dict[str, list[Candidate]]
) -> dict[str, Candidate]:
    chosen = {anchor: start}
    for name, candidates in found.items():
        inside = [one for one in candidates if place.block.holds(one.span)]
        if inside and name != anchor:
            used = [one.span for one in chosen.values()]
            chosen[name] = min(
                inside,
                key=lambda one: (
                    any(map(one.span.overlaps, used)),
                    not place.line.holds(one.span),
                    one.span < start.span,
                ),
            )
    return chosen
