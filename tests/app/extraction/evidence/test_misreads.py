import pytest

from app.extraction.evaluate.baseline import conclude_without_model
from tests.app.extraction.helpers import conclude, extractor, reading, reason_codes


def codes(spec, text, answer):
    findings = conclude(extractor("review_below: 0", a=spec), text, {"a": answer})
    return [code for code, _ in reason_codes(findings)]


@pytest.mark.parametrize(
    ("kind", "text", "answer"),
    [
        ("text", "Sold by Gri\ufffdn Ltd", "Gri\ufffdn Ltd"),
        ("text", "Sold by Gri\ue01fn Ltd", "Gri\ue01fn Ltd"),
        ("money", "Total 1\ufffd4.00", "4.00"),
        ("money", "Total \ufffd$4.00", "4.00"),
        ("money", "Total $14.\ufffd0", "14"),
        ("identifier", "Order A77\ufffd", "A77"),
        ("{type: list, of: text}", "Tea\nCo\ufffdee", ["Tea", "Co\ufffdee"]),
    ],
)
def test_a_character_that_was_not_read_flags_the_value_that_it_touches(kind, text, answer):
    assert codes(kind, text, answer) == ["unread_character"]


def test_one_elsewhere_flags_nothing():
    assert codes("money", "Co\ufffdee 4.00 \ufffd", "4.00") == []


TWO = "Net 100.00 EUR\nVAT 20.00 EUR\nTotal €120.00\n"


@pytest.mark.parametrize(
    "copy", ["VAT 86.40 PLN", "VAT in PLN: 86.40", "VAT 20.00 EUR = PLN 86.40"]
)
def test_an_amount_in_a_second_currency_is_flagged(copy):
    assert codes("money", TWO + copy, "86.40") == ["second_currency"]
    assert codes("money", TWO + copy, "20.00") == []
    assert codes("{type: money, description: the VAT in PLN}", TWO + copy, "86.40") == []


def test_the_rules_prefer_the_amount_in_the_documents_own_currency():
    spec = extractor(tax="{type: money, description: the VAT}")
    text = "Net 100.00 EUR\nTax (20%) 20.00 EUR\nTotal 120.00 EUR\nTax 86.40 PLN"
    first, *others = conclude_without_model(spec, reading(text), None).fields["tax"].ranking
    assert first.value == "20.00"
    assert ["currency" in {rule.rule for rule in one.rules} for one in others] == [True, False]


def test_two_signs_of_one_currency_are_no_conversion():
    assert codes("money", "Net $100.00\nVAT $20.00\nTotal 120.00 USD", "120.00") == []
