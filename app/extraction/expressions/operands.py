"""What an expression sees of a document: its fields, its rows and the caller's metadata."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic import JsonValue

from app.extraction.evidence.fields import rows_of
from app.extraction.spec.extractor import NUMERIC_TYPES, FieldSpec
from app.extraction.spec.paths import is_within
from ledger.format.fields import Field


class Arrival(NamedTuple):
    """What the ledger recorded of a document when it came."""

    day: date
    metadata: Mapping[str, JsonValue]


class NoValueError(Exception):
    """An expression needs a value that the document does not have. Its argument is the path."""


class DoubtfulValueError(Exception):
    """An expression needs a value that was not read well. Its arguments are the path and why."""


@dataclass(frozen=True)
class Absent:
    """An optional value that is not there. It is false, and equals only None."""

    path: str
    is_cell: bool = False
    """A blank cell adds nothing to a sum, whereas a sum with an absent field is unknown."""

    def __bool__(self) -> bool:
        return False

    def __str__(self) -> str:
        return "absent"


class Items(list[Any]):
    """A list that remembers the first blank that was left out of it."""

    blank: str | None = None

    @classmethod
    def without_blanks(cls, values: Iterable[Any]) -> "Items":
        items = cls()
        for value in values:
            if isinstance(value, Absent):
                items.blank = items.blank or value.path
            else:
                items.append(value)
        return items


class Untyped(str):
    """A value of the metadata. It takes the type of what it is compared or added to."""

    def like(self, other: object) -> Any:
        if isinstance(other, datetime):
            return datetime.fromisoformat(self).replace(tzinfo=None)
        if isinstance(other, date):
            return date.fromisoformat(self[:10])
        return self.as_number() if isinstance(other, Decimal) else self

    def as_number(self) -> Decimal:
        # A long exponent would stand for more digits than memory holds.
        if not re.fullmatch(
            r"[-+]?[0-9]{1,60}(\.[0-9]{1,60})?([eE][-+]?[0-9]{1,2})?", self.strip()
        ):
            raise ValueError(f"the metadata's {self[:60]!r} is not a number such as 1234.50")
        return Decimal(self)


@dataclass(frozen=True, eq=False)
class Group:
    """The fields of a document or the cells of a row, or those of an object inside either."""

    specs: Mapping[str, FieldSpec]
    fields: Mapping[str, Field]
    prefix: str = ""
    """What the names of an object's fields start with."""
    row: str = ""
    """The row's path, with a final dot."""
    _operands: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return (self.row + self.prefix).removesuffix(".")

    def has(self, name: str) -> bool:
        return bool(self._names_under(self.prefix + name))

    def get(self, name: str) -> Any:
        if name not in self._operands:
            self._operands[name] = self._find(self.prefix + name)
        return self._operands[name]

    def _find(self, name: str) -> Any:
        if name in self.specs:
            return _operand(
                self.specs[name], self.fields.get(name), self.row + name, bool(self.row)
            )
        if not (inner := self._names_under(name)):
            raise ValueError(f"{self.row}{name} is not a field")
        group = Group(self.specs, self.fields, f"{name}.", self.row)
        is_absent = all(_is_absent(self.specs[one], self.fields.get(one)) for one in inner)
        return Absent(self.row + name, bool(self.row)) if is_absent else group

    def _names_under(self, name: str) -> list[str]:
        return [one for one in self.specs if is_within(one, name)]


def metadata_operand(value: JsonValue | Mapping[str, JsonValue], path: str) -> Any:
    if value is None:
        return Absent(path)
    if isinstance(value, list):
        return Items.without_blanks(metadata_operand(one, path) for one in value)
    if isinstance(value, Mapping):
        return Metadata(value, path)
    return value if isinstance(value, bool) else Untyped(value)


@dataclass(frozen=True, eq=False)
class Metadata:
    members: Mapping[str, JsonValue]
    path: str

    def __str__(self) -> str:
        return self.path

    def get(self, name: str) -> Any:
        return metadata_operand(self.members.get(name), f"{self.path}.{name}")


def _is_absent(spec: FieldSpec, field: Field | None) -> bool:
    if field is None:
        return True
    may_lack = not spec.required or bool(spec.compute) or field.source == "person"
    return field.status == "not_found" and may_lack


def _operand(spec: FieldSpec, field: Field | None, path: str, is_cell: bool) -> Any:
    if field is None or _is_absent(spec, field):
        return Absent(path, is_cell)
    if field.status != "found":
        raise DoubtfulValueError(path, field.status.replace("not_found", "missing"))
    if spec.of:
        cells = enumerate(row[spec.name] for row in rows_of(spec, field))
        item = spec.columns[0]
        return Items.without_blanks(_operand(item, one, f"{path}.{n}", True) for n, one in cells)
    if spec.fields:
        columns = {column.name: column for column in spec.fields}
        rows = enumerate(rows_of(spec, field))
        return Items(Group(columns, row, row=f"{path}.{index}.") for index, row in rows)
    if spec.type in NUMERIC_TYPES:
        return Decimal(str(field.value))
    if spec.type == "datetime":
        return datetime.fromisoformat(str(field.value)).replace(tzinfo=None)
    return date.fromisoformat(str(field.value)) if spec.type == "date" else field.value
