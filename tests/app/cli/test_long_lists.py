from pathlib import Path

ORDER = """\
name: order
fields:
  items: {type: list, fields: {name: text, quantity: number, unit_price: money, amount: money}}
review_below: 0.9
"""


def test_a_long_list_shows_its_first_rows_and_those_in_doubt(onrecord):
    rows = [f"Part {n},2,1.50,{'9.00' if n == 110 else '3.00'}" for n in range(120)]
    Path("order.csv").write_text("\n".join(["Item,Quantity,Price,Amount", *rows]))
    Path("order.yaml").write_text(ORDER)
    shown = onrecord("extract", "order.csv", "--extractor", "order.yaml").out
    assert [n for n in (99, 100, 110, 119) if f"items.{n}.name" in shown] == [99, 110]
    assert "and 76 more cells" in shown
