"""Documents to review: a German one, one in dollars, and a list with doubtful rows."""

from tests.app.console.conftest import ORDER
from tests.harness import BILL

GERMAN = BILL.replace("bill", "german").replace("en_GB", "de_DE")
DOLLARS = """\
name: dollars
locale: en_US
review_below: 0
fields:
  currency: {type: currency}
  total: {type: money, label: false}
  tips: {type: list, of: money, max_items: 3, label: false}
"""
DOLLARS_ANSWER = {"currency": "$", "total": "9.00", "tips": ["1.00"]}
LINES = ORDER.replace("name: order", "name: lines")


def in_german(harness, more=""):
    answer = {"shop": "Café Quitte", "date": "14.03.2023", "total": "9,00"}
    text = f"Café Quitte\n14.03.2023\nSumme 9,00\n{more}"
    return harness.extract(text, answer, extractor="german")


def in_dollars(harness):
    return harness.extract("Tip $1.00\nTotal $9.00\n", DOLLARS_ANSWER, extractor="dollars")


def a_doubtful_list(harness):
    """Nothing says what a point means here, so the second and third rows are ambiguous."""
    items = [("Tea", "3"), ("Scone", "1.234"), ("Jam", "2.345")]
    answer = {"paid": True, "items": [{"name": name, "amount": amount} for name, amount in items]}
    text = "".join(f"{name} {amount}\n" for name, amount in items)
    return harness.extract(text, answer, extractor="lines")
