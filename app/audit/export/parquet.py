"""Writes a table as Parquet, each column in its field's type. It needs the extra `parquet`."""

import io
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Context, Decimal, Inexact, InvalidOperation
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from app.audit.export.delimited import as_text
from app.audit.export.table import Column, Kind, Record, free_name
from app.extraction.spec.extractor import FieldSpec

ROW_GROUP_SIZE = 10_000
# Spark's default decimal has this precision too, and BigQuery's NUMERIC this scale.
PRECISION, SCALE = 38, 9
_EXACT = Context(prec=PRECISION, traps=[Inexact, InvalidOperation])


class _Type(NamedTuple):
    arrow: Any
    parse: Callable[[Any], object]
    """Raises ValueError or ArithmeticError for a value that the type cannot hold exactly."""

    def convert(self, value: object) -> object:
        return None if value is None else self.parse(value)


def _decimal(text: str) -> Decimal:
    return Decimal(text).quantize(Decimal(10) ** -SCALE, context=_EXACT)


def _integer(text: str | int) -> int:
    if not -(2**63) <= (number := int(text)) < 2**63:
        raise OverflowError(text)
    return number


def _local_time(text: str) -> time:
    if (parsed := time.fromisoformat(text)).tzinfo:
        raise ValueError(text)
    return parsed


_TEXT = _Type(pa.string(), as_text)
_DECIMAL = _Type(pa.decimal128(PRECISION, SCALE), _decimal)
_TYPES: dict[Kind, _Type] = {
    "money": _DECIMAL,
    "number": _DECIMAL,
    "percentage": _DECIMAL,
    "integer": _Type(pa.int64(), _integer),
    "boolean": _Type(pa.bool_(), bool),
    "date": _Type(pa.date32(), date.fromisoformat),
    "time": _Type(pa.time64("us"), _local_time),
    "timestamp": _Type(pa.timestamp("us", "UTC"), datetime.fromisoformat),
}


def _type_of(kind: Kind | FieldSpec) -> _Type:
    if not isinstance(kind, FieldSpec):
        return _TYPES.get(kind, _TEXT)
    item = _type_of(kind.of) if kind.of else _row_type(kind.fields)
    return _Type(pa.list_(item.arrow), lambda items: list(map(item.convert, items)))


def _row_type(specs: Sequence[FieldSpec]) -> _Type:
    """A struct, in which the members of a row's objects have their dotted names."""
    cells = {spec.name: _type_of(spec.type) for spec in specs if spec.type != "list"}

    def member(row: Any, path: str) -> object:
        return reduce(lambda outer, name: outer and outer.get(name), path.split("."), row)

    return _Type(
        pa.struct({name: cell.arrow for name, cell in cells.items()}),
        lambda row: {name: cell.convert(member(row, name)) for name, cell in cells.items()},
    )


def write_parquet(
    columns: Sequence[Column], records: Iterator[Record], position: int
) -> Iterator[bytes]:
    """Yields the file a row group at a time."""
    types = {each.name: _type_of(each.type) for each in columns}
    untyped = free_name("untyped", columns)
    fields = {name: type_.arrow for name, type_ in types.items()} | {untyped: pa.string()}
    schema = pa.schema(fields, metadata={"onrecord.position": str(position)})

    def convert(record: Record) -> dict[str, object]:
        row, misfits = {}, {}
        for (name, type_), value in zip(types.items(), record.cells(columns), strict=True):
            try:
                row[name] = type_.convert(value)
            except (ValueError, ArithmeticError):
                misfits[name] = value
        return row | {untyped: as_text(misfits) if misfits else None}

    sink = io.BytesIO()
    with pq.ParquetWriter(sink, schema) as writer:
        while rows := list(map(convert, islice(records, ROW_GROUP_SIZE))):
            writer.write_table(pa.Table.from_pylist(rows, schema))
            yield sink.getvalue()
            # The writer counts its own offsets.
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()
