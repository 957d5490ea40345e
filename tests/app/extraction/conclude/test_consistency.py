import pytest

from app.extraction.choose.context import Context, Passage
from app.extraction.conclude.parsing import parse
from tests.app.extraction.helpers import answer, extractor, reading, reason_codes
from tests.app.extraction.rows.lists import ITEMS, values

MONEY = "{type: money, label: false}"
SUMS = extractor("review_below: 0.9\nchecks: [a + b == c]", a=MONEY, b=MONEY, c=MONEY)


def concluded(spec, text, fields, written):
    passages = (Passage(start=0, end=len(text)),)
    context = Context(fields=fields, method="whole", passages=passages, offered="all")
    return parse(spec, reading(text), locale=None, outputs=[(context, answer(written))])


def with_rival(rival, margin):
    written = ['{"a": "10.00", "b": "2.00", "c": "', ("5", rival, margin), '0.00"}']
    return concluded(SUMS, "X 10.00\nY 2.00\nZ 12.00\nW 50.00\nV 70.00", ("a", "b", "c"), written)


def test_a_close_runner_up_that_makes_the_check_hold_wins_by_that_rule():
    findings = with_rival("12", 0.5)
    field = findings.fields["c"]
    assert (field.value, field.quote, field.decided_by) == ("12.00", "12.00", "rule")
    assert field.ranking[0].rules[-1].rule == "checks"
    assert [one.value for one in field.ranking if one.model_choice] == ["50.00"]
    assert findings.checks[0].outcome == "passed"


def test_an_unlikely_reading_does_not_hide_a_failed_check():
    findings = with_rival("12", 12)
    assert findings.fields["c"].value == "50.00"
    assert ("check_failed", None) in reason_codes(findings)


def test_a_check_chooses_among_the_readings_of_a_list():
    text = "Tea 2.00\nLoyalty -0.50\nBun 3.00\nTotal 4.50"

    def names(more):
        spec = extractor(more, total=MONEY, items=ITEMS)
        field = concluded(spec, text, ("total",), {"total": "4.50"}).fields["items"]
        return values(field, "name"), field.ranking[0].rules[-1].rule

    assert names("") == ([("Tea",), ("Bun",)], "rows")
    assert names("checks: [sum(items.amount) == total]") == (
        [("Tea",), ("Loyalty",), ("Bun",)],
        "checks",
    )


@pytest.mark.parametrize(
    ("check", "values"),
    [
        ("a + b == c", ("10.00", "12.00")),
        ("a - b == c", ("-10.00", "-12.00")),
        ("abs(a) + b == abs(c)", (None, None)),
        ("a + 2 * b == c", (None, None)),
        ("0 < a < c", (None, None)),
    ],
)
def test_only_an_equation_with_one_solution_settles_ambiguous_amounts(check, values):
    spec = extractor(f"checks: ['{check}']", a=MONEY, b=MONEY, c=MONEY)
    written = {"a": "10.00 CR", "b": "2.00", "c": "12.00 CR"}
    findings = concluded(spec, "X 10.00 CR\nY 2.00\nZ 12.00 CR", ("a", "b", "c"), written)
    first, last = findings.fields["a"], findings.fields["c"]
    assert (first.value, last.value) == values
    assert (("ambiguous", "a") in reason_codes(findings)) == (first.value is None)
    if first.value:
        assert (first.decided_by, first.ranking[0].rules[-1].rule) == ("rule", "checks")
