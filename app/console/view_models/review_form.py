"""Parses the review form into a draft, and turns the draft into a correction."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue
from starlette.datastructures import FormData

from app.console.view_models.field_table import Cell, Entry, cells, one_line
from app.extraction.spec.paths import split_path
from ledger.format.fields import Evidence


@dataclass(frozen=True)
class Draft:
    """A reviewer's unsaved edits to the revision that the form showed."""

    values: dict[str, str] = field(default_factory=dict)
    """New text by field path. Empty text means that the document has no such value."""
    removed: frozenset[str] = frozenset()
    """The paths of removed rows."""
    added: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    """Each list's new rows. They have no numbers until they are saved."""
    reason: str = ""
    unplaced: tuple[str, ...] = ()
    """Edits that a later revision has no place for."""


def read_draft(form: FormData, shown: Sequence[Entry]) -> Draft:
    values, absent = {}, form.getlist("absent")
    for cell in cells(shown):
        typed = one_line(str(form.get(f"value:{cell.path}", cell.text)))
        if typed != cell.text or (cell.path in absent and not typed):
            values[cell.path] = typed
    added = {}
    for entry in shown:
        name, columns = entry.cell.path, [column.name for column in entry.cell.spec.columns]
        boxes = ([one_line(str(v)) for v in form.getlist(f"new:{name}.{c}")] for c in columns)
        if rows := [row for row in zip(*boxes, strict=False) if any(row)]:
            added[name] = [dict(zip(columns, row, strict=True)) for row in rows]
        elif entry.is_list and not entry.rows and name in absent:
            values[name] = ""
    removed = frozenset(map(str, form.getlist("remove"))) & _rows(shown).keys()
    return Draft(values, removed, added, str(form.get("reason", "")).strip())


def changes(draft: Draft, shown: Sequence[Entry]) -> dict[str, JsonValue]:
    """Converts a draft to the values by path that `review.correct` takes."""
    found: dict[str, JsonValue] = {
        path: text or None
        for path, text in draft.values.items()
        if _row_of(path) not in draft.removed
    }
    found |= dict.fromkeys(sorted(draft.removed))
    for entry in shown:
        name = entry.cell.path
        for index, row in enumerate(draft.added.get(name, ()), len(entry.rows)):
            given: dict[str, JsonValue] = {column: text or None for column, text in row.items()}
            found[f"{name}.{index}"] = given[name] if entry.cell.spec.of else given
    return found


def carry_over(draft: Draft, shown: Sequence[Entry], now: Sequence[Entry]) -> Draft:
    """Moves a draft onto a later revision. An edit never lands on a row other than its own."""
    before, after = _rows(shown), _rows(now)
    uses = Counter(at for row in before.values() for at in _evidence_of(row))
    shared = {at for at, num_rows in uses.items() if num_rows > 1}
    moved = {
        path for path, row in before.items() if not _is_same_row(row, after.get(path, ()), shared)
    }
    places = {cell.path for cell in cells(now)} | {entry.cell.path for entry in now}
    values = {p: v for p, v in draft.values.items() if p in places and _row_of(p) not in moved}
    added = {name: rows for name, rows in draft.added.items() if name in places}
    unplaced = (
        *(f"{p}: {v or 'not in the document'}" for p, v in draft.values.items() if p not in values),
        *(f"{path}: removed" for path in sorted(draft.removed & moved)),
        *(
            f"{name}: {', '.join(row.values())}"
            for name in sorted(draft.added.keys() - added.keys())
            for row in draft.added[name]
        ),
    )
    return Draft(values, draft.removed - moved, added, draft.reason, unplaced)


def _rows(entries: Sequence[Entry]) -> dict[str, tuple[Cell, ...]]:
    return {_row_of(row[0].path): row for entry in entries for row in entry.rows}


def _row_of(path: str) -> str:
    name, item, _ = split_path(path)
    return name if item is None else f"{name}.{item}"


def _evidence_of(row: Sequence[Cell]) -> set[Evidence]:
    return {at for cell in row for at in cell.field.evidence[:1]}


def _is_same_row(before: Sequence[Cell], after: Sequence[Cell], shared: set[Evidence]) -> bool:
    """True if the row's values are unchanged, or it still cites evidence that was unique to it."""
    if [(cell.path, cell.text) for cell in before] == [(cell.path, cell.text) for cell in after]:
        return True
    return bool((_evidence_of(before) - shared) & _evidence_of(after))
