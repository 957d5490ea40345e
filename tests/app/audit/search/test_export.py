import csv
import io
import json

import pytest

from app.audit.search.export import csv_cell, export
from app.state.search import Filter
from tests.harness import TEXT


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
