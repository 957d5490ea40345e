"""The doubts that a correction leaves open: rows that it did not touch, and unclear numbers."""

import re
from collections.abc import Iterator, Sequence

from app.extraction.evidence.fields import Row, rows_of
from app.extraction.rows.fields import MAX_ROWS_NAMED
from app.extraction.spec.constraints import as_needed, unmet_constraint
from app.extraction.spec.extractor import FieldSpec
from ledger.format.fields import Field, Reason

# These concern the rows that a list may lack, so no change to a cell answers them.
_INCOMPLETE = ("items_missed", "partly_read", "at_limit")


def without_row_doubt(spec: FieldSpec, row: Row) -> Row:
    """A row that a person has edited. Only the cells that have no usable value stay flagged."""
    cleared = {}
    for column in spec.columns:
        cell = row[column.name]
        is_absent = cell.status == "not_found" and not as_needed(column, row).required
        is_usable = (cell.status == "found" or is_absent) and not unmet_constraint(column, cell)
        if cell.review and is_usable and not cell.candidates:
            cleared[column.name] = cell.model_copy(update={"review": False})
    return row | cleared


def is_in_doubt(field: Field) -> bool:
    """Whether a corrected field holds a value that nobody has vouched for."""
    if not isinstance(field.value, list):
        return _is_unclear(field)
    rows = ([item] if isinstance(item, Field) else item.values() for item in field.value)
    return any(cell.review for row in rows for cell in row)


def carry_reasons(
    spec: FieldSpec, before: Field, after: Field, reasons: Sequence[Reason]
) -> Iterator[Reason]:
    """Of a list's reasons, those that hold after some rows changed, with their new numbers."""
    old, new = rows_of(spec, before), rows_of(spec, after)
    # Rows may be equal, so a cell is followed as the object that it is.
    flagged = {id(cell): at for at, row in enumerate(new) for cell in row.values() if cell.review}
    for reason in (each for each in reasons if each.field == spec.name):
        named = re.match(rf"{re.escape(spec.name)}\.(\d+)(?:\.([\w.]+\w|\w))?", reason.detail)
        if named and int(named[1]) < len(old):
            row = old[int(named[1])]
            cells = [row[named[2]]] if named[2] in row else list(row.values())
            if now := [flagged[id(cell)] for cell in cells if id(cell) in flagged]:
                detail = f"{spec.name}.{now[0]}{reason.detail[named.end(1) :]}"
                yield reason.model_copy(update={"detail": detail})
        elif reason.code in _INCOMPLETE and (reason.code != "items_missed" or len(new) == len(old)):
            yield reason


def open_doubts(spec: FieldSpec, field: Field, given: Sequence[Reason]) -> Iterator[Reason]:
    """A reason for each doubt in a corrected field that those `given` do not name."""
    cells, unnamed = {spec.name: field}, []
    for index, row in enumerate(rows_of(spec, field)):
        path = f"{spec.name}.{index}"
        cells |= {path if spec.of else f"{path}.{name}": cell for name, cell in row.items()}
        is_named = any(each.detail.startswith((f"{path} ", f"{path}.")) for each in given)
        if not is_named and any(cell.review and not _is_unclear(cell) for cell in row.values()):
            unnamed.append(path)
    for path, cell in cells.items():
        if _is_unclear(cell) and not any(each.detail.startswith(f"{path} ") for each in given):
            detail = (
                f"{path} was given as {cell.value}, with a decimal point, but in this document's "
                f"format that is {cell.candidates[0]}; correct it, or approve it as it is"
            )
            yield Reason(code="ambiguous", field=spec.name, detail=detail)
    if unnamed:
        more = len(unnamed[MAX_ROWS_NAMED:])
        names = ", ".join(unnamed[:MAX_ROWS_NAMED]) + (f" and {more} more" if more else "")
        yield Reason(code="doubtful_row", field=spec.name, detail=f"still in doubt: {names}")


def _is_unclear(field: Field) -> bool:
    return field.review and field.source == "person" and bool(field.value and field.candidates)
