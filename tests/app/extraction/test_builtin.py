import pytest

from app.extraction.builtin import BUILT_IN, built_in
from app.extraction.choose.examples import example_fields
from app.extraction.conclude.checking.checks import run_checks
from app.extraction.evaluate.scoring import labelled_fields
from tests.app.extraction.helpers import reading

TOTALS = {"date": "2024-03-01", "net": "100.00", "tax": "20.00", "total": "120.00"}
BALANCES = {"opening_balance": "100.00", "closing_balance": "110.00"}
IN, OUT = {"paid_in": "20.00", "balance": "120.00"}, {"paid_out": "10.00", "balance": "110.00"}


def failed_checks(name, values):
    spec = built_in(name)
    results, _ = run_checks(spec, labelled_fields(spec, reading(""), None, values))
    return [index for index, result in enumerate(results) if result.outcome == "failed"]


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_examples_pass_their_extractors_checks(name):
    spec = built_in(name)
    for example in spec.examples:
        assert run_checks(spec, example_fields(spec, example))[1] == ()


@pytest.mark.parametrize("name", ["invoice", "purchase_order"])
@pytest.mark.parametrize(
    ("values", "failed"),
    [
        ({}, []),
        ({"tax": "2.00"}, [0]),
        ({"items": [{"amount": "60.00"}, {"amount": "40.00"}]}, []),
        ({"items": [{"amount": "120.00"}]}, []),
        ({"items": [{"amount": "100.00"}], "net": None}, []),
        ({"items": [{"amount": "60.00"}]}, [1]),
        ({"due_date": "2024-02-01", "delivery_date": "2024-02-01"}, [2]),
    ],
)
def test_an_invoice_or_an_order_must_add_up(name, values, failed):
    assert failed_checks(name, TOTALS | values) == failed


@pytest.mark.parametrize(
    ("rows", "failed"),
    [
        ([IN, OUT], []),
        ([OUT, IN], []),
        ([IN | {"balance": None}, OUT | {"paid_out": "-10.00"}], []),
        ([], [0]),
        ([IN, OUT | {"balance": "111.00"}], [1]),
        ([IN, {"paid_in": "10.00", "balance": "110.00"}], [0, 1]),
    ],
)
def test_a_statement_must_lead_from_one_balance_to_the_next(rows, failed):
    assert failed_checks("bank_statement", BALANCES | {"transactions": rows}) == failed
