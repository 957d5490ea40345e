import pytest

from tests.app.extraction.helpers import conclude, extractor, find_values, reason_codes

ITEMS = extractor(items="{type: list, fields: {name: text, quantity: number, amount: money}}")


@pytest.mark.parametrize("mark", ",;\t")
def test_cells_are_not_joined_into_one_number(mark):
    text = "Item,Qty,Price\nTea,1,234.50\nBun,2,100\n".replace(",", mark)
    rows = [("Tea", "1", "234.50"), ("Bun", "2", "100")]
    assert [value for _, value in find_values("number", text)] == ["1", "234.50", "2", "100"]
    written = [dict(zip(("name", "quantity", "amount"), row, strict=True)) for row in rows]
    findings = conclude(ITEMS, text, {"items": written})
    items = findings.fields["items"].value
    assert [tuple(cell.value for cell in row.values()) for row in items] == rows
    assert reason_codes(findings) == []


@pytest.mark.parametrize(
    "line", ['Tea,one,"1,234.50"', "Tea,1,234.50,EUR,x", "Tea, cake, 1,234.50", "Total 1,234.50"]
)
def test_a_comma_that_parts_no_cells_stays_in_its_number(line):
    assert find_values("money", f"Item,Qty,Price\n{line}")[0][:2] == ("1,234.50", "1234.50")


def test_a_row_without_headings_is_ambiguous_unless_its_cells_are_quoted_apart():
    total = conclude(extractor(total="money"), "Tea,1,234.50", {"total": "1,234.50"})
    assert total.fields["total"].candidates == ("1234.50", "234.50")
    row = {"name": "Tea", "quantity": "1", "amount": "234.50"}
    items = conclude(ITEMS, "Tea,1,234.50", {"items": [row]}).fields["items"]
    assert {name: cell.value for name, cell in items.value[0].items()} == row


def test_a_date_ends_with_its_cell():
    assert find_values("date", "Day,Price,Item\n24/03/21,5.00,Tea") == [("24/03/21", "2021-03-24")]
