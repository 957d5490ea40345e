import pytest

from tests.harness import reasons

TEXT = "Quince Cafe\nServed 14 Mar 2023\nTea 4,00\nTotal 1.234\n"


def version(field):
    return f"name: slip\nlocale: de_DE\nreview_below: 0\nfields:\n  value: {field}\n"


def change_type(harness, before, correction, after, answer):
    harness.register(version(before))
    first = [] if "list" in before else None
    document_id = harness.extract(TEXT, {"value": first}, extractor="slip")
    harness.correct(document_id, value=correction)
    harness.register(version(after))
    harness.reextract(document_id, {"value": answer}, extractor="slip")
    return document_id, harness.conclusion(document_id)


@pytest.mark.parametrize(
    ("before", "correction", "after", "answer", "value"),
    [
        ("text", "14 Mar 2023", "date", "14 Mar 2023", "2023-03-14"),
        ("text", "1.234", "money", "1.234", "1234"),
        ("money", "4.00", "integer", "4,00", "4"),
    ],
)
def test_a_correction_takes_the_new_type(harness, before, correction, after, answer, value):
    _, conclusion = change_type(harness, before, correction, after, answer)
    field = conclusion.fields["value"]
    assert (field.value, field.source, field.quote) == (value, "person", answer)
    assert conclusion.status == "accepted"


@pytest.mark.parametrize("answer", ["4,00", None])
def test_a_correction_that_the_new_type_cannot_hold_goes_back_to_a_person(harness, answer):
    document_id, conclusion = change_type(harness, "text", "on the house", "money", answer)
    assert (conclusion.fields["value"].status, conclusion.fields["value"].value) == (
        "invalid",
        None,
    )
    assert reasons(conclusion) == [("type_changed", "value")]
    assert "on the house" in conclusion.reasons[0].detail
    assert harness.correct(document_id, value="0").status == "accepted"
    harness.assert_consistent()


def test_the_cells_of_corrected_rows_take_their_columns_new_types(harness):
    _, conclusion = change_type(
        harness,
        "{type: list, fields: {name: text, amount: text, note: text}}",
        [{"name": "Tea", "amount": "4,00", "note": "hot"}],
        "{type: list, fields: {name: text, amount: money}}",
        [{"name": "Tea", "amount": "4,00"}],
    )
    (row,) = conclusion.fields["value"].value
    assert {name: cell.value for name, cell in row.items()} == {"name": "Tea", "amount": "4.00"}
