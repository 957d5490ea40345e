"""Rows of the public test documents, concluded with no model."""

import pytest

from app.extraction.definition import parse_extractor
from app.extraction.evaluate.baseline import conclude_without_model
from app.reading.read import read
from tests.app.extraction.rows.lists import values


@pytest.mark.parametrize(
    ("name", "columns", "counts"),
    [
        ("order1", ["amount"], [3]),
        ("order2", ["amount"], [2]),
        ("order3", ["amount"], [3]),
        ("statement1", ["paid_out", "paid_in"], [3, 1]),
        ("statement2", ["paid_out", "paid_in"], [2, 1]),
        ("statement3", ["paid_out", "paid_in"], [3, 1]),
    ],
)
def test_orders_and_statements_add_up(test_data, name, columns, counts):
    source = test_data / f"tables/{name[:-1]}.yaml"
    spec = parse_extractor(source.read_bytes(), source.name)
    reading = read((test_data / f"tables/{name}.txt").read_bytes())
    fields = conclude_without_model(spec, reading, spec.locale).fields
    rows = fields.get("items") or fields["transactions"]
    assert [sum(v is not None for (v,) in values(rows, one)) for one in columns] == counts
    assert any(one.rule in ("sum", "balance") and one.points > 0 for one in rows.ranking[0].rules)
