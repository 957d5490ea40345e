"""Parses the review form into a draft, and turns the draft into a correction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from pydantic import JsonValue
from starlette.datastructures import FormData

from app.console.view_models.field_table import Entry, cell_path, cells, row_of, rows
from app.extraction.evidence.typed_values import POINT_OR_GROUP, parse_place
from app.extraction.spec.extractor import FieldSpec
from app.extraction.text.spans import TextSpan, collapse_whitespace


@dataclass(frozen=True)
class Edit:
    text: str = ""
    """Empty where the document has no such value."""
    place: TextSpan | None = None
    """Where in the document it was selected."""
    is_exact: bool = False
    """Whether the reviewer chose it among the possible values, so that it has one meaning."""

    def value(self, spec: FieldSpec) -> JsonValue:
        is_decimal = spec.type in ("money", "number") and POINT_OR_GROUP.fullmatch(self.text)
        # In a correction, only a JSON number's point is a decimal point beyond doubt.
        return float(self.text) if self.is_exact and is_decimal else self.text or None


@dataclass(frozen=True)
class Draft:
    """A reviewer's unsaved edits to the revision that the form showed."""

    values: dict[str, Edit] = field(default_factory=dict)
    """By field path."""
    removed: frozenset[str] = frozenset()
    """The paths of removed rows."""
    added: dict[str, list[dict[str, Edit]]] = field(default_factory=dict)
    """Each list's new rows. They have no numbers until they are saved."""
    reason: str = ""
    unplaced: tuple[str, ...] = ()
    """In words, the edits that a later revision has no place for."""

    @property
    def has_edits(self) -> bool:
        return bool(self.values or self.removed or self.added)


def read_draft(form: FormData, shown: Sequence[Entry]) -> Draft:
    values, absent = {}, form.getlist("absent")
    boxes = {name for name in form if name.startswith("value:")}
    for cell in cells(shown):
        name = f"value:{cell.path}"
        edit = next(_edits(form, name)) if name in boxes else Edit(cell.text)
        if edit != Edit(cell.text):
            values[cell.path] = edit
        elif cell.path in absent and not edit.text:
            values[cell.path] = Edit(is_exact=True)
    added = {}
    for entry in shown:
        name, columns = entry.cell.path, [column.name for column in entry.cell.spec.columns]
        typed = zip(*(_edits(form, f"new:{name}.{column}") for column in columns), strict=False)
        if new := [row for row in typed if any(edit.text for edit in row)]:
            added[name] = [dict(zip(columns, row, strict=True)) for row in new]
        elif entry.is_list and not entry.rows and name in absent:
            values[name] = Edit(is_exact=True)
    removed = frozenset(map(str, form.getlist("remove"))) & rows(shown).keys()
    unplaced = tuple(map(str, form.getlist("unplaced")))
    return Draft(values, removed, added, str(form.get("reason", "")).strip(), unplaced)


def _edits(form: FormData, name: str) -> Iterator[Edit]:
    """The boxes of that name, each with what the script sent about it."""
    texts = form.getlist(name)
    notes = (form.getlist(f"{kind}:{name}")[: len(texts)] for kind in ("place", "exact"))
    for text, place, exact in zip_longest(texts, *notes):
        at = parse_place(name, str(place)) if place else None
        yield Edit(collapse_whitespace(str(text)), at, bool(exact))


def changes(
    draft: Draft, shown: Sequence[Entry]
) -> tuple[dict[str, JsonValue], dict[str, TextSpan]]:
    """Converts a draft to the values and places, by path, that `review.correct` takes."""
    specs = {cell.path: cell.spec for cell in (*cells(shown), *(entry.cell for entry in shown))}
    edits = {path: edit for path, edit in draft.values.items() if row_of(path) not in draft.removed}
    values = {path: edit.value(specs[path]) for path, edit in edits.items()}
    values |= dict.fromkeys(sorted(draft.removed))
    for entry in shown:
        spec = entry.cell.spec
        for index, row in enumerate(draft.added.get(spec.name, ()), len(entry.rows)):
            given = {column.name: row[column.name].value(column) for column in spec.columns}
            values[f"{spec.name}.{index}"] = given[spec.name] if spec.of else given
            edits |= {cell_path(spec, index, column): edit for column, edit in row.items()}
    return values, {path: edit.place for path, edit in edits.items() if edit.place}
