"""A conclusion's fields, laid out by its extractor for reading and for editing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from app.audit.explain.explanation import FieldAccount
from app.console.rendering import replace_controls
from app.console.view_models.offers import Offer, as_text, offers_for
from app.extraction.evidence.fields import rows_of
from app.extraction.spec.extractor import Extractor, FieldSpec
from app.extraction.spec.paths import split_path
from app.state.views import ConclusionView
from ledger.format.fields import Field, Reason

UNREAD = Field(status="unread", review=True)


@dataclass(frozen=True)
class Cell:
    """One value. Its number ties it to its evidence on the page."""

    number: int
    path: str
    spec: FieldSpec
    field: Field
    account: FieldAccount | None

    @property
    def text(self) -> str:
        """The initial text of its input in the review form."""
        value = self.field.value
        return as_text(replace_controls(value) if isinstance(value, str) else value)

    @cached_property
    def offers(self) -> tuple[Offer, ...]:
        return () if self.spec.compute or self.spec.type == "list" else offers_for(self.field)


@dataclass(frozen=True)
class Entry:
    """A top-level field: one cell, and for a list the rows as well."""

    cell: Cell
    rows: tuple[tuple[Cell, ...], ...]
    reasons: tuple[Reason, ...]

    @property
    def is_list(self) -> bool:
        return self.cell.spec.type == "list"


def build_entries(
    extractor: Extractor, conclusion: ConclusionView, accounts: Sequence[FieldAccount] = ()
) -> list[Entry]:
    by_path = {each.field: each for each in accounts if each.extractor == conclusion.extractor}
    numbers = count()

    def cell(path: str, spec: FieldSpec, field: Field) -> Cell:
        return Cell(next(numbers), path, spec, field, by_path.get(path))

    def row(spec: FieldSpec, index: int, fields: Mapping[str, Field]) -> tuple[Cell, ...]:
        return tuple(
            cell(cell_path(spec, index, column.name), column, fields.get(column.name, UNREAD))
            for column in spec.columns
        )

    entries = []
    for spec in extractor.all_fields:
        field = conclusion.fields.get(spec.name, UNREAD)
        whole = cell(spec.name, spec, field)
        rows = tuple(row(spec, *each) for each in enumerate(rows_of(spec, field)))
        reasons = tuple(each for each in conclusion.reasons if each.field == spec.name)
        entries.append(Entry(whole, rows, reasons))
    return entries


def cell_path(spec: FieldSpec, index: int, column: str) -> str:
    return f"{spec.name}.{index}" if spec.of else f"{spec.name}.{index}.{column}"


def cells(entries: Sequence[Entry]) -> Iterator[Cell]:
    """Yields every scalar value, including those in the rows of lists."""
    for entry in entries:
        yield from (cell for row in entry.rows for cell in row) if entry.is_list else [entry.cell]


def rows(entries: Sequence[Entry]) -> dict[str, tuple[Cell, ...]]:
    return {row_of(row[0].path): row for entry in entries for row in entry.rows}


def row_of(path: str) -> str:
    """The path of a cell's row. Any other path stays as it is."""
    name, item, _ = split_path(path)
    return name if item is None else f"{name}.{item}"
