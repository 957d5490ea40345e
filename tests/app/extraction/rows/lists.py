"""Invented extractors with lists of rows, and a way to read them by the rules alone."""

from app.extraction.rows.fields import read_fields
from app.extraction.rows.read import RowReader
from app.extraction.values.typed_text import TypedText
from tests.app.extraction.helpers import extractor, reading

OPTIONAL = "{type: money, required: false}"
ITEMS = (
    "{type: list, required: false, fields: {name: text, quantity: {type: number, required: false},"
    f" unit_price: {OPTIONAL}, amount: money}}}}"
)
PAYMENTS = (
    f"{{type: list, fields: {{date: date, text: text, paid_out: {OPTIONAL}, paid_in: {OPTIONAL}}}}}"
)


def reader_of(text, rows=ITEMS, locale="en_GB"):
    spec = extractor(items=rows)
    return RowReader(spec, reading(text), TypedText(text, locale)), spec.fields[0]


def read(text, rows=ITEMS, locale="en_GB"):
    return read_fields(*reader_of(text, rows, locale))[0]


def values(field, *columns):
    return [tuple(row[name].value for name in columns or row) for row in field.value]


def table(*rows):
    """Cells are given between bars, and written between tabs."""
    return "\n".join(row.replace("|", "\t") for row in rows)
