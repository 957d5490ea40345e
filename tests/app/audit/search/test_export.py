import csv
import io
import json

import pytest

from app.audit.search.export import csv_cell, export
from app.state.search import Filter
from tests.harness import TEXT, refused


def test_an_export_has_a_line_for_each_conclusion(harness):
    document_id = harness.extract(reference="=SUM(A1)", file_name='a "b",\nc.txt')
    harness.correct(document_id, total="-70.00", shop="@home")
    harness.send()

    lines = [json.loads(line) for line in export(harness.ledger, Filter(), harness.head, "jsonl")]
    assert [(each["reference"], each["status"]) for each in lines] == [
        ("=SUM(A1)", "accepted"),
        (None, "pending"),
    ]
    sheet = "".join(export(harness.ledger, Filter(), harness.head, "csv"))
    done, pending = csv.DictReader(io.StringIO(sheet, newline=""))
    assert [done[name] for name in ("reference", "file_name", "shop", "total")] == [
        "'=SUM(A1)",
        'a "b",\nc.txt',
        "'@home",
        "-70.00",
    ]
    assert pending["total"] == ""


def test_an_exported_amount_keeps_its_currency(harness):
    harness.extract(TEXT.replace("Total", "Total EUR"))
    [row] = csv.DictReader(export(harness.ledger, Filter(since="0001-01-01"), harness.head, "csv"))
    assert (row["total"], row["total.currency"]) == ("9.00", "EUR")


@pytest.mark.parametrize(
    "text", ["=1", "+1", "-1+1", "@a", "\t=1", "\r1", "  =1", "\x00=1", "＝1", "-"]
)
def test_no_cell_becomes_a_formula(text):
    assert csv_cell(text) == f"'{text}"


ORDER = """\
name: order
review_below: 0
fields:
  items: {type: list, fields: {name: text, row: {type: text, required: false}, amount: money}}
  to: {type: object, fields: {copies: {type: list, of: email}}}
"""
ORDER_TEXT = "=Tea £4.00\nBun £1.234\nCopy to ann@mill.example\n"
ITEMS = [
    {"name": "=Tea", "row": None, "amount": "4.00"},
    {"name": "Bun", "row": None, "amount": "1.234"},
]


def test_a_list_is_exported_row_by_row_with_its_document(harness):
    harness.register(ORDER)
    answer = {"items": ITEMS, "to.copies": ["ann@mill.example"]}
    ids = [harness.extract(ORDER_TEXT + end, answer, extractor="order") for end in ("", ".")]
    harness.extract()

    def rows(name, format_="csv"):
        return export(harness.ledger, Filter(), harness.head, format_, rows=name)

    items = list(csv.DictReader(rows("items")))
    assert [(one["document_id"], one["row"]) for one in items] == [
        (id_, n) for id_ in ids for n in "01"
    ]
    columns = "name", "fields.row", "amount", "amount.currency", "review"
    assert [items[0][column] for column in columns] == ["'=Tea", "", "4.00", "GBP", "false"]
    assert [one["to.copies"] for one in csv.DictReader(rows("to.copies"))] == [
        "ann@mill.example"
    ] * 2
    assert json.loads(next(rows("items", "jsonl")))["values"] == ITEMS[0]
    with refused("unknown_field") as refusal:
        rows("total")
    assert "items, to.copies" in refusal.value.detail
