import pytest

from app.audit.explain.candidates import describe_ranking
from app.audit.explain.summaries import describe_extracted
from app.extraction.choose.context import Context, Passage
from app.extraction.conclude.parsing import parse
from tests.app.extraction.helpers import answer, conclude, extractor, reading, reason_codes

TOTAL = extractor("review_below: 0.9", total="money")
BILL = "Deposit 50.00\nTotal 9.00"


def chooses(value, rival, margin, name="total"):
    return [f'{{"{name}": "', (value, rival, margin), '"}']


def says_absent(margin, name="total"):
    return [f'{{"{name}": ', ("null", '"', margin), "}"]


def conclude_calls(spec, text, *calls):
    """Each call is what it was offered, the field that it asked for, and its answer."""
    whole = {"method": "whole", "passages": (Passage(start=0, end=len(text)),)}
    outputs = [
        (Context(fields=(name,), offered=offered, **whole), answer(written))
        for offered, name, written in calls
    ]
    return parse(spec, reading(text), locale=None, outputs=outputs)


def test_the_model_decides_where_its_free_choice_stands():
    total = conclude(TOTAL, BILL, chooses("9.00", "5", 2.0)).fields["total"]
    assert (total.value, total.decided_by, total.review) == ("9.00", "model", False)
    first, second = total.ranking[:2]
    assert (first.label, first.model_choice, first.score) == ("Total", True, total.confidence)
    assert (second.value, second.label, BILL[second.start : second.end]) == (
        "50.00",
        "Deposit",
        "50.00",
    )


def test_a_rule_that_outweighs_the_model_is_named_and_the_models_choice_is_kept():
    total = conclude(TOTAL, BILL, chooses("50.00", "9", 1.0)).fields["total"]
    assert (total.value, total.quote, total.decided_by) == ("9.00", "9.00", "rule")
    assert total.source == "model"
    assert describe_ranking(total)[:2] == (
        "9.00, beside “Total” (score 0.9991). The rule likeness moved it up by 8: "
        "its label is like the field's name or description.",
        "50.00, beside “Deposit” (score 0.0009, the model's choice).",
    )
    summary = " ".join(describe_extracted("total", total, None))
    assert "Left to itself, the model chose 50.00, beside “Deposit”." in summary


def test_a_sure_model_outweighs_a_hint():
    hinted = extractor("review_below: 0.9", total="{type: money, labels: [total]}")
    total = conclude(hinted, BILL, chooses("50.00", "9", 9.0)).fields["total"]
    assert (total.value, total.decided_by, total.review) == ("50.00", "model", True)
    assert [effect.rule for effect in total.ranking[1].rules] == ["labels"]


@pytest.mark.parametrize(
    ("text", "value"), [("Total 1’234.50", "1234.50"), ("合計 ８５０円", "850")]
)
def test_the_only_amount_is_not_missed_for_a_doubtful_null(text, value):
    total = conclude(TOTAL, text, says_absent(2.0)).fields["total"]
    assert (total.value, total.decided_by) == (value, "rule")


def test_the_model_can_say_that_a_field_is_absent():
    tip = extractor("review_below: 0.9", tip="{type: money, required: false}")
    field = conclude(tip, BILL, says_absent(4.0, "tip")).fields["tip"]
    assert (field.status, field.decided_by, field.review) == ("not_found", "model", False)
    assert (field.ranking[0].value, field.ranking[0].model_choice) == (None, True)


def test_a_value_gets_no_confidence_from_having_no_rival():
    tokens = ['{"total": ', ('"', "null", 0.4), '3.00"}']
    total = conclude(TOTAL, "Tea 3.00", tokens).fields["total"]
    assert (total.value, total.review) == ("3.00", True)
    assert total.confidence == pytest.approx(0.599, abs=1e-3)


def test_an_absence_with_no_candidate_is_a_rules_and_has_no_confidence():
    due = extractor(due="{type: date, required: false}")
    findings = conclude(due, BILL, {"due": None})
    assert (findings.fields["due"].decided_by, findings.fields["due"].confidence) == ("rule", None)
    assert findings.reasons == ()


def test_a_second_call_orders_the_shortlist_and_the_rule_gets_the_credit():
    hinted = extractor(total="{type: money, labels: [total]}")
    text = "Cash 20.00\nTotal 8.98\nTotal rounded 9.00"
    free = "all", "total", chooses("20.00", "8", 2.0)
    assert conclude_calls(hinted, text, free).fields["total"].value == "8.98"
    second = "shortlist", "total", chooses("9.00", "8", 3.0)
    total = conclude_calls(hinted, text, free, second).fields["total"]
    assert (total.value, total.decided_by) == ("9.00", "rule")


def test_an_item_that_only_the_hints_gave_is_a_rules():
    parties = extractor(party="{type: list, of: text, looks_like: name, max_items: 3}")
    text = "Made by Quillon Inc. and Oakum Ltd, the Recipient"
    free = "all", "party", {"party": ["Quillon Inc.", "Recipient"]}
    second = "shortlist", "party", {"party": ["Quillon Inc.", "Oakum Ltd"]}
    party = conclude_calls(parties, text, free, second).fields["party"]
    assert [(one.value, one.decided_by) for one in party.value] == [
        ("Quillon Inc.", "model"),
        ("Oakum Ltd", "rule"),
    ]
    assert party.decided_by == "rule"


def test_one_place_is_not_given_to_two_fields_on_a_whim():
    both = extractor(starts="time", ends="{type: time, required: false}")
    calls = [
        ("all", name, [f'{{"{name}": ', ('"', "null", 1.0), '14:30"}']) for name in both.field_names
    ]
    starts, ends = conclude_calls(both, "Lecture at 14:30", *calls).fields.values()
    assert (starts.value, ends.status, ends.decided_by) == ("14:30", "not_found", "rule")
    assert ends.ranking[1].rules[0].detail == "it is the value of starts"


def test_an_answer_without_margins_stands():
    context = Context(
        fields=("total",), method="whole", passages=(Passage(start=0, end=24),), offered="all"
    )
    bare = answer({"total": "50.00"}).model_copy(update={"steps": ()})
    total = parse(TOTAL, reading(BILL), locale=None, outputs=[(context, bare)]).fields["total"]
    assert (total.value, total.decided_by, total.confidence) == ("50.00", "model", None)
    assert [one.score for one in total.ranking] == [None] * 3


def test_a_call_that_does_not_say_what_it_was_offered_credits_nobody():
    total = conclude_calls(TOTAL, BILL, (None, "total", chooses("50.00", "9", 1.0))).fields["total"]
    assert (total.value, total.decided_by, total.ranking) == ("50.00", None, ())
    assert "Who decided was not recorded" in " ".join(describe_extracted("total", total, None))


@pytest.mark.parametrize(
    ("setting", "codes"),
    [("", [("unmeasured", "name")]), ("review_below: 0.9", []), ("cautious: false", [])],
)
def test_an_extractor_that_was_never_measured_accepts_cautiously(setting, codes):
    findings = conclude(
        extractor(setting, name="text"), "Ann\nBob", chooses("Ann", "Bob", 3.0, "name")
    )
    assert reason_codes(findings) == codes
    assert all("has never been measured" in reason.detail for reason in findings.reasons)


def test_a_text_that_a_guessed_label_puts_ahead_of_the_models_needs_review():
    order, text = extractor("review_below: 0.9", customer="text"), "Birch plc\nCustomer: Ash Ltd"
    field = conclude(order, text, chooses("Birch plc", "A", 1.0, "customer")).fields["customer"]
    assert (field.value, field.decided_by) == ("Ash Ltd", "rule")
    assert field.ranking[0].score > 0.99
    assert (field.confidence, field.review) == (0.8, True)
