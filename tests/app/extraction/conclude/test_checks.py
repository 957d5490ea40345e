import pytest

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
