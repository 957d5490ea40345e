from datetime import date

import pytest

from app.extraction.conclude.checking.checks import run_checks
from app.extraction.evidence.fields import MAX_ROWS
from app.extraction.expressions import evaluator
from app.extraction.expressions.operands import Arrival
from ledger.format.fields import Field
from onrecord.errors import RefusalError
from tests.app.extraction.helpers import ROWS, conclude, extractor, reason_codes

TEXT = "2021-03-24\nBolt 0.10\nNut 0.20\nTotal 0.30"
WRITTEN = {
    "date": "2021-03-24",
    "total": "0.30",
    "tax": None,
    "items": [{"name": "Bolt", "amount": "0.10"}, {"name": "Nut", "amount": "0.20"}],
}


def checking(check):
    tax = "{type: money, required: false}"
    return extractor(f"checks:\n- |\n  {check}", date="date", total="money", tax=tax, items=ROWS)


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        ("sum(items.amount) == total", "passed"),
        ("total == 0.1 + 0.2", "passed"),
        ("round(total / len(items), 1) == 0.2", "passed"),
        ("all(row.amount * 2 <= 0.4 for row in items)", "passed"),
        ("date + days(7) == date('2021-03-31') and 'Nut' in items.name", "passed"),
        ("total + tax > 0", "skipped"),
        ("total / (len(items) - 2) > 0", "failed"),
    ],
)
def test_checks_use_exact_arithmetic(check, outcome):
    assert conclude(checking(check), TEXT, WRITTEN).checks[0].outcome == outcome


def test_a_failed_check_gives_a_reason_with_both_sides():
    findings = conclude(checking("max(items.amount) == total"), TEXT, WRITTEN)
    assert reason_codes(findings) == [("check_failed", None)]
    assert findings.checks[0].detail == "max(items.amount) is 0.20, total is 0.30"


@pytest.mark.parametrize(
    "check",
    [
        "total = 1",
        "total",
        "9 ** 9 > 0",
        "'a' * 9 == ''",
        "open('x')",
        "total.real",
        "date > total",
    ],
)
def test_a_check_that_cannot_work_is_refused_with_its_extractor(check):
    with pytest.raises(RefusalError, match=r"checks\.0"):
        checking(check)


@pytest.mark.parametrize("check", ["[[a, a] for a in [[1, 1]]] == 0", "[[1] for a in [1]] == 0"])
def test_a_check_cannot_multiply_lists_by_nesting_them(check):
    with pytest.raises(RefusalError, match="a list cannot hold lists"):
        checking(check)


OPTIONAL = "{type: money, required: false}"
STATEMENT = {
    "opening": "money",
    "tx": f"{{type: list, fields: {{out: {OPTIONAL}, paid: {OPTIONAL}, balance: {OPTIONAL}}}}}",
    "closing": "money",
    "fee": OPTIONAL,
}
RUNNING = "all(r.balance == previous(r.balance, opening) + r.paid - r.out for r in tx)"


def value(given):
    if isinstance(given, Field):
        return given
    return Field(status="not_found") if given is None else Field(status="found", value=str(given))


def check_statement(check, rows, closing=110, arrival=None):
    spec = extractor(f"checks:\n- |\n  {check}", **STATEMENT)
    tx = [dict(zip(("out", "paid", "balance"), map(value, row), strict=True)) for row in rows]
    fields = {"opening": value(100), "closing": value(closing), "fee": value(None)}
    fields["tx"] = Field(status="found", value=tx)
    (result,), reasons = run_checks(spec, fields, arrival)
    return result, [reason.code for reason in reasons]


@pytest.mark.parametrize(
    "movement",
    [
        "sum(tx.paid) - sum(tx.out)",
        "sum(r.paid - r.out for r in tx)",
        "sum(-r.out + r.paid for r in tx)",
        "sum(r.paid or 0 for r in tx) - sum(r.out or 0 for r in tx)",
        "sum(r.paid for r in tx if r.paid) - sum(r.out for r in tx if r.out)",
        "sum(r.paid for r in tx if r.paid != None) - sum(r.out for r in tx if r.out is not None)",
        "sum(tx.paid) - sum(tx.out) - sum(tx.balance) - (fee or 0)",
    ],
)
def test_a_blank_optional_cell_adds_nothing(movement):
    rows = [(None, 20, None), (10, None, None), (None, None, None)]
    check = f"opening + {movement} == closing"
    assert check_statement(check, rows, closing=110)[0].outcome == "passed"
    assert check_statement(check, rows, closing=5)[1] == ["check_failed"]


@pytest.mark.parametrize(
    "check",
    [
        "max(tx.out) > 0",
        "all(r.out * 2 > 0 for r in tx)",
        "all(r.paid > fee for r in tx)",
        "metadata.limit > closing",
        RUNNING,
    ],
)
def test_a_check_on_absent_values_alone_is_skipped_and_needs_no_review(check):
    result, codes = check_statement(check, [(None, 20, None)])
    assert (result.outcome, codes) == ("skipped", [])


@pytest.mark.parametrize("status", ["ambiguous", "invalid", "unread"])
def test_a_check_that_meets_a_doubtful_value_needs_review(status):
    result, codes = check_statement(
        "sum(r.out or 0 for r in tx) > 0", [(Field(status=status), 1, 1)]
    )
    assert (result.outcome, result.detail) == ("skipped", f"tx.0.out is {status}")
    assert codes == ["check_skipped"]


def test_a_running_balance_names_the_rows_that_break_it():
    rows = [(None, 20, 120), (10, None, 110), (5, None, None), (5, None, 100), (None, 1, 101)]
    assert check_statement(RUNNING, rows)[0].outcome == "passed"
    rows[1] = (None, 10, 110)
    assert check_statement(RUNNING, rows)[0].detail == "is false for tx.1"


def test_a_running_balance_of_the_longest_list_is_checked():
    rows = [(None, 1, 101 + index) for index in range(MAX_ROWS)]
    assert check_statement(RUNNING, rows)[0].outcome == "passed"


def test_loops_inside_loops_are_stopped(monkeypatch):
    monkeypatch.setattr(evaluator, "MAX_STEPS", 1000)
    result, _ = check_statement("all(True for a in tx for b in tx for c in tx)", [(1, 1, 1)] * 20)
    assert "more than 1,000 steps" in result.detail


@pytest.mark.parametrize(
    ("check", "outcome"),
    [
        ("closing == metadata.expected", "passed"),
        ("abs(metadata.order.sum - closing) < 0.5", "passed"),
        ("closing in metadata.allowed and sum(metadata.allowed) == 115", "passed"),
        ("metadata.order.number == '7781' and metadata.urgent", "passed"),
        ("metadata.since + days(2) == received", "passed"),
        ("received < date('2024-03-01')", "failed"),
        ("metadata.name > closing", "failed"),
        ("received + days(metadata.huge) > received", "failed"),
        ("metadata.other != None", "failed"),
        ("metadata.other.sum == closing", "skipped"),
    ],
)
def test_a_check_sees_the_metadata_and_the_day_of_arrival(check, outcome):
    metadata = {"expected": "110.00", "order": {"sum": 110.1, "number": 7781}, "allowed": [5, 110]}
    metadata |= {"urgent": True, "since": "2024-02-28T09:00:00Z", "name": "Moth"}
    metadata |= {"huge": "1e99999999999"}
    arrival = Arrival(date(2024, 3, 1), metadata)
    assert check_statement(check, [(1, 1, 1)], arrival=arrival)[0].outcome == outcome


def test_a_field_keeps_a_name_that_the_ledger_also_has():
    spec = extractor("checks: [received > 3]", received="integer")
    (result,), _ = run_checks(spec, {"received": value(4)}, Arrival(date(2024, 3, 1), {}))
    assert result.outcome == "passed"
