import pytest

from app.reading.formats.dispatch import read_any
from tests.app.intake.files import pdf


@pytest.mark.parametrize("names", [["Twine"], ["Hedge trimming"], ["Pots", "Seed trays, deep"]])
def test_cells_that_are_typed_between_spaces_go_by_their_order(names):
    rows = [["Description", "Qty", "Unit price", "Amount"]]
    rows += [[name, "1", "45.00", "45.00"] for name in names]
    reading = read_any(pdf("\n".join("    ".join(row) for row in rows)))
    assert [line.split("\t") for line in reading.text.splitlines()] == rows
