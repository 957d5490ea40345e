import base64
from datetime import UTC, datetime

import pytest

from app.state.as_of import parse_time
from onrecord.proofs import merkle
from tests.harness import ANSWER, BILL, refused


def test_it_answers_a_person_first(harness):
    document_id = harness.extract()
    [total] = harness.explain(document_id, field="total").answers

    assert total.summary.startswith("total is 9.00, because the model quoted “9.00” from line 4.")
    assert (total.excerpt.before, total.excerpt.quote) == ("Deposit 50.00\nTotal ", "9.00")
    with refused("unknown_field"):
        harness.explain(document_id, field="tot")


def test_it_names_the_runner_up_and_its_margin(harness):
    explanation = harness.explain(harness.extract(answer=None))
    steps = explanation.extractions[0].calls[0].steps
    close = [answer for answer in explanation.answers if answer.closest]

    assert close
    for answer in close:
        step = steps[answer.closest.step]
        assert answer.closest.margin == pytest.approx(step.margin, abs=1e-3)
        assert f"rather than {step.runner_up.text!r}" in answer.summary


def test_it_says_who_corrected_what_and_what_the_model_had_said(harness):
    document_id = harness.extract(answer=ANSWER | {"total": "50.00"})
    harness.correct(document_id, "That was the deposit", total="9.00")
    [total] = harness.explain(document_id, field="total").answers

    assert f"because {total.correction.actor.name} corrected it" in total.summary
    assert "“That was the deposit”. The model's answer was: 50.00." in total.summary


def test_a_call_has_all_that_produced_it(harness):
    extraction = harness.explain(harness.extract(answer=None)).extractions[0]
    call = extraction.calls[0]

    assert call.prompt == "".join(segment.text for segment in call.segments)
    assert call.output_token_ids == tuple(step.chosen.token_id for step in call.steps)
    assert (call.finish_reason, call.parameters.temperature) == ("stop", 0)
    assert call.context.fields == extraction.extractor.definition.field_names
    assert extraction.engine.model == harness.service.engine.info.model


def test_as_of_a_time_is_as_of_its_position(any_harness):
    document_id = any_harness.extract()
    then = any_harness.explain(document_id)
    any_harness.correct(document_id, total="1.00")

    assert any_harness.explain(document_id, then.position) == then
    assert any_harness.explain(document_id, then.events[-1].time) == then
    assert any_harness.explain(document_id, then.position - 1).conclusions[0].status == "pending"
    with refused("unknown_document"):
        any_harness.explain(document_id, "2001-01-01")
    with refused("invalid_position"):
        any_harness.explain(document_id, 20310304)


@pytest.mark.parametrize(
    ("text", "hour"),
    [
        ("2031-03-04T15:00:00Z", 15),
        ("2031-03-04 15:00", 15),
        ("2031-03-04T15:00:00+02:00", 13),
        ("2031-03-04T15:00:00.0 02:00", 13),
        ("2031-03-04", 0),
        ("4 Mar 2031, 15:00:00 UTC", 15),
        ("4 Mar 2031, 15:00", 15),
        ("2031-03-04 15:00:00 UTC", 15),
    ],
)
def test_times_are_read_in_utc(text, hour):
    assert parse_time(text, end_of_day=False) == datetime(2031, 3, 4, hour, tzinfo=UTC)


@pytest.mark.parametrize("text", ["03/04/2031", "yesterday", "2031-02-30", "", "-1"])
def test_a_time_is_never_guessed(text):
    with refused("invalid_time"):
        parse_time(text, end_of_day=False)


def test_its_proofs_lead_to_the_root_of_the_ledger(harness):
    document_id = harness.extract()
    harness.extract()
    proof = harness.explain(document_id).proof
    leaves = [merkle.leaf_hash(envelope.raw) for envelope in harness.ledger.read()]

    assert base64.b64decode(proof.root_hash) == merkle.root(leaves)
    assert len(proof.inclusions) == 3
    for each in proof.inclusions:
        path = [base64.b64decode(sibling) for sibling in each.path]
        merkle.verify_inclusion(
            leaves[each.position], each.position, len(leaves), path, merkle.root(leaves)
        )


def test_each_extractor_has_its_own_conclusion(harness):
    document_id = harness.extract()
    harness.register(BILL.replace("bill", "claim"))
    harness.reextract(document_id, ANSWER | {"total": "50.00"}, extractor="claim")

    assert [each.extractor for each in harness.explain(document_id).conclusions] == [
        "bill",
        "claim",
    ]
    assert (
        harness.explain(document_id, extractor="claim", field="total").answers[0].value == "50.00"
    )
    with refused("extractor_needed"):
        harness.correct(document_id, total="1.00")
