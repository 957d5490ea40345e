import csv
import hashlib
import io
import json
from datetime import date
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from app.audit.export import export as exports
from app.audit.export import parquet
from app.audit.export.delimited import csv_cell
from app.state.search import Filter
from tests.harness import BILL, TEXT, refused


def export(*arguments, **options):
    return map(bytes.decode, exports.export(*arguments, **options))


def parquet_table(harness, **options):
    data = b"".join(exports.export(harness.ledger, Filter(), harness.head, "parquet", **options))
    return pq.read_table(io.BytesIO(data))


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
    amounts = [Decimal("4.00"), Decimal("1.234")]
    assert parquet_table(harness, rows="items")["amount"].to_pylist() == amounts * 2
    assert [row["amount"] for row in parquet_table(harness)["items"][0].as_py()] == amounts
    with refused("unknown_field") as refusal:
        rows("total")
    assert "items, to.copies" in refusal.value.detail


RELEASED = (
    "document_id reference file_name received_at state duplicate_of extractor extractor_version "
    "extraction_id revision status reasons shop date total total.currency"
)


def test_new_columns_follow_the_released_ones_and_take_no_fields_name(harness):
    document_id = harness.extract(metadata='{"client": "Café"}')
    harness.correct(document_id, total="8.00")
    harness.approve(document_id)
    harness.register(BILL + "  approved: {type: boolean}\n")

    [row] = csv.DictReader(export(harness.ledger, Filter(), harness.head, "csv"))
    assert list(row)[:18] == [*RELEASED.split(), "approved", "record.approved"]
    assert (row["approved"], row["record.approved"]) == ("", "true")
    assert (row["approved_by"], row["metadata"]) == (harness.actor, '{"client": "Café"}')
    assert row["approved_at"] > row["received_at"] and row["reported"] == "false"
    assert row["sha256"] == hashlib.sha256(TEXT.encode()).hexdigest()
    assert row["total.decided_by"] == "person" != row["shop.decided_by"] != ""


def test_only_csv_for_excel_has_a_byte_order_mark(harness):
    harness.extract(reference="Müller")
    plain, excel = (
        b"".join(exports.export(harness.ledger, Filter(), harness.head, format_))
        for format_ in ("csv", "excel")
    )
    assert plain.startswith(b'"document_id"') and "Müller".encode() in plain
    assert excel == b"\xef\xbb\xbf" + plain


def test_parquet_is_typed_and_never_rounds(harness, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_SIZE", 2)
    assert parquet_table(harness).num_rows == 0
    harness.extract(reference="=1")
    harness.correct(harness.extract(), total="0.1234567891")
    harness.send()

    table = parquet_table(harness)
    done, long, pending = table.to_pylist()
    assert (done["total"], done["date"]) == (Decimal("9.00"), date(2023, 3, 14))
    assert (done["reference"], done["approved"], done["extractor_version"]) == ("=1", False, 1)
    assert done["received_at"].tzinfo and done["untyped"] is None
    assert (long["total"], json.loads(long["untyped"])) == (None, {"total": "0.1234567891"})
    assert (pending["status"], pending["total"]) == ("pending", None)
    assert table.schema.metadata[b"onrecord.position"] == str(harness.head).encode()

    harness.register("name: other\nfields: {date: text, total: integer}")
    done = parquet_table(harness).to_pylist()[0]
    assert (done["total"], done["date"]) == (Decimal("9.00"), "2023-03-14")

    monkeypatch.setattr(exports, "find_spec", lambda _: None)
    with refused("invalid_request") as refusal:
        parquet_table(harness)
    assert "onrecord[parquet]" in refusal.value.detail
