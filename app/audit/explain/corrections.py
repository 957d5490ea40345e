"""Traces a corrected value to the correction that set it, and to what it replaced."""

from itertools import pairwise
from typing import NamedTuple

from app.extraction.spec.paths import split_path
from app.state.changes import fields_of
from app.state.record import DocumentRecord
from ledger.format.fields import Field
from projections.folds.conclusion import Conclusion, Revision

Row = dict[str | None, Field]
"""A plain list's item has no column name."""


class Correction(NamedTuple):
    revision: Revision
    answer: Field | None = None
    """For a field, the extraction's answer that the person was looking at."""
    replaced: Field | None = None
    """For a list's cell, its value before. None in a row that was added."""


def find_correction(record: DocumentRecord, conclusion: Conclusion, path: str) -> Correction:
    name, item, column = split_path(path)
    position = conclusion.corrections[name].position
    latest = next(each for each in conclusion.history if each.position == position)
    if item is None:
        parses = [each for each in latest.extraction.parses if each.position < position]
        answers = fields_of(parses[-1].event.findings if parses else None, record.contents)
        return Correction(latest, answer=answers.get(name))

    def rows(revision: Revision) -> list[Row]:
        field = fields_of(revision.findings, record.contents).get(name)
        items = field.value if field and isinstance(field.value, list) else []
        return [{None: one} if isinstance(one, Field) else dict(one.items()) for one in items]

    # Rows move when one is removed, so a cell is traced by its content and not by its index.
    cell = rows(conclusion.current)[int(item)][column]
    for earlier, later in reversed(list(pairwise(conclusion.history))):
        if later.cause != "corrected":
            continue
        before, after = rows(earlier), rows(later)
        had, has = ([x for x in each if _is_same(x.get(column), cell)] for each in (before, after))
        if len(has) > len(had):
            row = next((x for x in has if not any(_is_kept(x, old) for old in had)), has[-1])
            former = _former_row(row, before, after)
            return Correction(later, replaced=former.get(column) if former else None)
    return Correction(latest)


def _former_row(row: Row, before: list[Row], after: list[Row]) -> Row | None:
    """The row that this one was edited from: the one that is gone, and shares a cell with it."""
    gone = [old for old in before if not any(_is_kept(new, old) for new in after)]
    if len(row) == 1:
        is_in_place = len(gone) == 1 and len(before) == len(after)
        return gone[0] if is_in_place and after[before.index(gone[0])] is row else None
    related = [
        old
        for old in gone
        if any(
            cell.status != "not_found" and _is_same(old.get(name), cell)
            for name, cell in row.items()
        )
    ]
    return related[0] if len(related) == 1 else None


def _is_kept(new: Row, old: Row) -> bool:
    return all(_is_same(old.get(name), cell) for name, cell in new.items())


def _is_same(a: Field | None, b: Field) -> bool:
    """Its flag and currency do not count, since later events change them."""
    return a is not None and (a.source, a.value, a.evidence) == (b.source, b.value, b.evidence)
