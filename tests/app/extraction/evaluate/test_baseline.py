from app.extraction.evaluate.baseline import conclude_without_model
from tests.app.extraction.helpers import ROWS, extractor, reading


def test_each_field_takes_its_first_candidate_and_credits_a_rule():
    till = extractor(
        shop="text",
        tip="{type: money, required: false}",
        total="money",
        paid="{type: choice, choices: [cash, card]}",
        items=ROWS,
    )
    fields = conclude_without_model(till, reading("Moth Cafe\nTea 2.00\nTotal 2.40"), None).fields
    values = {name: field.value for name, field in fields.items() if name != "items"}
    assert values == {"shop": "Moth Cafe", "tip": None, "total": "2.40", "paid": "cash"}
    assert fields["items"].value[0]["amount"].value == "2.00"
    assert {field.decided_by for field in fields.values()} == {"rule"}
    assert not any(one.model_choice for field in fields.values() for one in field.ranking)
