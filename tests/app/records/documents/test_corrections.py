"""What a correction settles, and what it leaves open."""

import pytest

from app.extraction.text.spans import TextSpan
from app.records.documents import review
from app.state.learning.verified import verified_fields
from app.state.record import load_document
from ledger.format.contents import Contents
from tests.app.api.conftest import Client
from tests.app.cli.conftest import onrecord  # noqa: F401
from tests.app.records.documents.samples import (
    DOLLARS,
    DOLLARS_ANSWER,
    GERMAN,
    LINES,
    a_doubtful_list,
    in_dollars,
    in_german,
)
from tests.harness import TEXT, reasons, refused


def correct_at(harness, document_id, path, value, start, end):
    places = {path: TextSpan(start, end)}
    return review.correct(
        harness.ledger, document_id, {path: value}, "There.", actor=harness.actor, places=places
    )


def verified(harness, document_id):
    conclusion = load_document(harness.ledger, document_id).conclusions[0]
    return set(verified_fields(conclusion, Contents(harness.ledger.parts)))


def test_a_point_that_may_group_thousands_is_not_accepted_unseen(harness):
    harness.register(GERMAN)
    document_id = in_german(harness, "Menge 2,500\nNetto 3.750")
    for given, value, is_unclear in [
        ("1.250,00", "1250.00", False),
        ("1,250", "1.250", False),
        (1.125, "1.125", False),
        ("2.500", "2.500", False),  # The document has this very value.
        ("3.750", "3.750", True),
        ("1.250", "1.250", True),
    ]:
        after = harness.correct(document_id, total=given)
        assert after.values["total"] == value
        assert reasons(after) == [("ambiguous", "total")] * is_unclear, given
    assert "that is 1250" in after.reasons[0].detail and verified(harness, document_id) == set()
    assert reasons(harness.correct(document_id, shop="Quitte")) == [("ambiguous", "total")]
    assert harness.approve(document_id).status == "accepted"

    start = len("Café Quitte\n14.03.2023\nSumme 9,00\nMenge 2,500\nNetto ")
    selected = correct_at(harness, document_id, "total", "3.750", start, start + 5)
    assert (selected.values["total"], selected.status) == ("3750", "accepted")


def test_a_corrected_currency_outlasts_later_corrections_and_extractions(harness):
    def currencies():
        fields = harness.conclusion(document_id).fields
        return fields["total"].currency, *(tip.currency for tip in fields["tips"].value)

    harness.register(DOLLARS)
    document_id = in_dollars(harness)
    assert currencies() == ("USD", "USD")
    harness.correct(document_id, currency="CAD")
    assert currencies() == ("CAD", "CAD")
    assert (
        "a person corrected the document's currency"
        in harness.explain(document_id).answers[1].summary
    )
    harness.approve(document_id)
    harness.reextract(document_id, DOLLARS_ANSWER)
    assert currencies() == ("CAD", "CAD")
    assert reasons(harness.conclusion(document_id)) == [("model_disagrees", "currency")]
    harness.correct(document_id, **{"tips.1": "2.00"})
    assert currencies() == ("CAD", "CAD", "CAD")
    harness.correct(document_id, currency="NZD", total="9.00 EUR")
    harness.correct(document_id, total="9.50")
    assert currencies() == ("EUR", "NZD", "NZD")
    harness.assert_consistent()


def test_a_place_becomes_the_evidence(harness):
    text = f"Float 50.00\n{TEXT}"
    document_id = harness.extract(text)
    total = correct_at(harness, document_id, "total", "Float 50.00", 0, 11).fields["total"]
    assert total.value == "50.00"
    assert [at.start for at in total.evidence] == [6, text.rindex("50.00")]
    shop = correct_at(harness, document_id, "shop", "Floats Ltd", 0, 5).fields["shop"]
    assert (shop.value, shop.quote) == ("Floats Ltd", "Float")
    with refused("invalid_value"):
        correct_at(harness, document_id, "total", "50.00", 6, 9999)


def test_an_edit_answers_only_its_own_rows_warnings(harness):
    harness.register(LINES)
    document_id = a_doubtful_list(harness)

    def doubts(**changes):
        return [each.detail.split()[0] for each in harness.correct(document_id, **changes).reasons]

    assert doubts(**{"items.1.name": "Scones"}) == ["items.1.amount", "items.2.amount"]
    assert doubts(**{"items.0": None, "items.1.amount": "1234"}) == ["items.1.amount"]
    assert verified(harness, document_id) == set()
    assert doubts(**{"items.1.amount": "2345"}) == []
    assert verified(harness, document_id) == {"items"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"items.0": None, "items.3": {"name": "Cream", "amount": "5"}}, {}),
        ({"items.2": None, "items.3": {"name": "Cream", "amount": "5"}}, {}),
        ({"items.0": None, "items.2.name": "Honey"}, {"items.1.name": "Jam."}),
        ({"items.0.amount": "4"}, {"items.0.amount": "3."}),
    ],
)
def test_only_an_edited_cell_had_a_value_before(harness, changes, expected):
    harness.register(LINES)
    document_id = a_doubtful_list(harness)
    harness.correct(document_id, **changes)
    harness.approve(document_id)
    said = {
        x.field: x.summary.partition("it was: ")[2] for x in harness.explain(document_id).answers
    }
    assert {path: before for path, before in said.items() if before} == expected


def test_the_api_and_the_command_take_a_place(harness, onrecord):  # noqa: F811
    document_id = harness.extract(f"Float 50.00\n{TEXT}")
    command = "correct", document_id, "total=50", "--reason", "There.", "--json", "--evidence"
    assert "such as 120:125" in onrecord(*command, "total=6", status=1).err
    assert "but no value" in onrecord(*command, "shop=0:5", status=1).err
    first = onrecord(*command, "total=6:11").json
    assert first["fields"]["total"]["evidence"][0]["start"] == 6
    body = {"fields": {"total": 50}, "reason": "No.", "revision": first["revision"]}
    body["evidence"] = {"total": {"start": 44, "end": 49}}
    with Client(harness, with_engine=False) as client:
        second = client.post(f"/v1/documents/{document_id}/corrections", json=body).json()
    assert second["fields"]["total"]["evidence"][0]["start"] == 44
