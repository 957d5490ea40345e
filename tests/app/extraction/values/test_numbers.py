import pytest

from tests.app.extraction.helpers import find_values


@pytest.mark.parametrize(
    "text",
    [
        "Balance £42.10 cr",
        "Balance 42.10Cr.",
        "Balance 42.10 (CR) as of today",
        "Balance\t42.10\tCR",
        "Balance 42.10 DR",
        "Balance 42.10 GBP credit\nThank you",
        "You are £42.10 in credit this month",
        "You are £42.10 overdrawn",
        "Your account is in credit by £42.10",
        "Credit balance: $42.10",
        "Balance CR 42.10",
        "Ihr Guthaben: 42,10 €",
    ],
)
def test_an_amount_on_a_named_side_of_an_account_may_have_either_sign(text):
    assert [values for _, *values in find_values("money", text)] == [["42.10", "-42.10"]]


@pytest.mark.parametrize(
    "text",
    ["42.10 credit card", "Fee 42.10 Dr Lark", "42.10 crème", "Credit 42.10", "42.10\nCR Supplies"],
)
def test_other_words_leave_the_sign_alone(text):
    assert find_values("money", text) == [("42.10", "42.10")]
