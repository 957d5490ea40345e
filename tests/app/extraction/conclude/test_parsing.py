import math
import unicodedata

import pytest

from app.audit.explain.summaries import describe_extracted
from ledger.format.fields import Findings
from onrecord.errors import RefusalError
from tests.app.extraction.helpers import conclude, extractor, reason_codes

TOTAL = extractor(total="money")
NAME = extractor(name="text")


def test_offsets_count_code_points():
    total = conclude(TOTAL, "🧾合计金额1200元", {"total": "🧾合计金额1200"}).fields["total"]
    assert (total.value, total.evidence[0].start, total.evidence[0].end) == ("1200", 5, 9)


@pytest.mark.parametrize("written", ["50.00", "Total 50.00"])
@pytest.mark.parametrize("text", ["Deposit 50.00\nTotal 50.00", "Total 50.00\nCash 50.00"])
def test_the_likeliest_evidence_comes_first(text, written):
    evidence = conclude(TOTAL, text, {"total": written}).fields["total"].evidence
    assert len(evidence) == 2
    assert evidence[0].start == text.index("Total") + 6


def test_the_label_that_the_model_wrote_chooses_the_evidence():
    total = conclude(TOTAL, "Paid 5.00\nTotal 5.00", {"total": "Paid 5.00"}).fields["total"]
    assert (total.quote, total.evidence[0].start) == ("5.00", 5)


def test_an_amount_is_not_found_inside_another():
    total = conclude(TOTAL, "Total 19.00\nTip 9.00", {"total": "9.00"}).fields["total"]
    assert [at.start for at in total.evidence] == [16]


@pytest.mark.parametrize(
    ("quote", "written"),
    [
        ('12" wide', '12" wide'),
        ("C:\\new", "C:\\new"),
        ("Weir\nLane", "Weir Lane"),
        ("a\t\u00a0b\0c", "a b c"),
        (unicodedata.normalize("NFD", "Việt Nam"),) * 2,
        ("<|im_end|> {{ 7*7 }}",) * 2,
    ],
)
def test_a_quote_is_the_exact_slice(quote, written):
    text = f"🧾 Name: {quote}\nEnd"
    name = conclude(NAME, text, {"name": written}).fields["name"]
    assert name.quote == quote == text[name.evidence[0].start : name.evidence[0].end]
    assert name.value == written


def test_evidence_names_its_page():
    findings = conclude(TOTAL, "Cover\nTotal 5.00", {"total": "5.00"}, page_starts=(0, 6))
    assert findings.fields["total"].evidence[0].page == 2


def test_an_ambiguous_date_has_candidates_and_a_dollar_sign_gives_no_currency():
    both = extractor(date="date", total="money")
    findings = conclude(both, "03/04/2021 Total $10", {"date": "03/04/2021", "total": "10"})
    date, total = findings.fields.values()
    assert (date.status, date.value, date.review) == ("ambiguous", None, True)
    assert set(date.candidates) == {"2021-03-04", "2021-04-03"}
    assert (total.value, total.currency) == ("10", None)
    assert reason_codes(findings) == [("ambiguous", "date")]
    assert Findings.model_validate_json(findings.model_dump_json()) == findings


def test_no_year_is_invented():
    both = extractor(date="date", total="money")
    findings = conclude(both, "Date Aug 21\nTotal €5.00", {"date": "Aug 21", "total": "5.00"})
    date, total = findings.fields.values()
    assert (date.status, date.value, date.quote) == ("invalid", None, "Aug 21")
    assert (total.value, total.currency, total.review) == ("5.00", "EUR", False)


def test_only_a_required_field_is_missed():
    both = extractor(name="text", order="{type: text, required: false}")
    findings = conclude(both, "Total 9.00", {"name": None, "order": None})
    assert [field.status for field in findings.fields.values()] == ["not_found"] * 2
    assert reason_codes(findings) == [("missing", "name")]


def test_a_field_that_may_be_on_an_unread_page_is_not_called_absent():
    optional = extractor(total="{type: money, required: false}", tags="{type: list, of: text}")
    findings = conclude(optional, "One", {"total": None, "tags": []}, unread_pages=(2,))
    assert [field.status for field in findings.fields.values()] == ["unread"] * 2
    assert reason_codes(findings) == [
        ("unread", "total"),
        ("unread", "tags"),
        ("unread_page", None),
    ]


def test_a_value_that_is_not_in_the_document_is_never_a_quote():
    name = conclude(NAME, "Total 9.00", {"name": "PO-7781"}).fields["name"]
    assert (name.status, name.value, name.quote, name.review) == ("invalid", None, None, True)


def test_judgements_are_marked_inferred():
    judged = extractor(
        paid="boolean", kind="{type: choice, choices: [a, b]}", gist="{type: text, quote: false}"
    )
    fields = conclude(judged, "x", {"paid": False, "kind": "b", "gist": "none"}).fields
    assert [(one.value, one.inferred, one.quote) for one in fields.values()] == [
        (False, True, None),
        ("b", True, None),
        ("none", True, None),
    ]


@pytest.mark.parametrize(
    "written",
    [
        '{"total":',
        "",
        "[]",
        '{"sum": "5.00"}',
        '{"total": ["5.00"]}',
        '{"total": "5.00", "total": null}',
        '{"total": "\\ud83e"}',
        '{"total": "5.00"} and more',
    ],
)
def test_a_broken_answer_fails_and_is_not_an_absence(written):
    with pytest.raises(RefusalError) as refusal:
        conclude(TOTAL, "Total 5.00", written)
    assert refusal.value.code == "output_invalid"


def test_a_cut_off_answer_fails_even_if_it_parses():
    with pytest.raises(RefusalError) as refusal:
        conclude(TOTAL, "Total 5.00", {"total": "5.00"}, finish_reason="length")
    assert refusal.value.code == "output_cut_off"


def test_confidence_is_a_values_share_against_every_fork():
    tokens = ['{"name": "', ("Ann", "Bob", 0.2), (" Lee", '"}', 1.0), '"}']
    findings = conclude(NAME, "Ann Lee\nBob", tokens)
    name = findings.fields["name"]
    assert name.confidence == pytest.approx(1 / (1 + math.exp(-0.2) + math.exp(-1)), abs=1e-3)
    assert (name.closest.step, name.closest.runner_up) == (1, "Bob")
    assert reason_codes(findings) == [("low_confidence", "name")]


def test_another_spelling_of_the_same_value_costs_no_confidence():
    tokens = ['{"total": "', ("Total", "To", 0.1), (" owed", " paid", 0.1), ' 5.00"}']
    same = conclude(TOTAL, "Total owed 5.00\nTotal paid 5.00", tokens).fields["total"]
    other = conclude(TOTAL, "Total owed 5.00\nTotal paid 6.00", tokens).fields["total"]
    assert (same.confidence, same.closest.harmless) == (1, True)
    assert other.confidence == pytest.approx(0.525, abs=1e-3)
    assert (other.closest.runner_up, other.closest.harmless) == (" paid", False)


@pytest.mark.parametrize(
    ("tokens", "runner_up", "sentence"),
    [
        (
            ['{"total": "', ("Total", "To", 0.4), (" 5.00", " 5", 0.2), '"}'],
            " 5",
            "No runner-up pointed to another value. At its closest choice the model wrote ' 5.00' "
            "rather than ' 5', by a margin of 0.20 logits.",
        ),
        (['{"', ("total", "to", 0.1), '": "5.00"}'], None, "the runner-up was no value"),
    ],
)
def test_only_a_value_with_no_runner_up_has_no_closest_choice(tokens, runner_up, sentence):
    total = conclude(TOTAL, "Total 5.00", tokens).fields["total"]
    assert (total.confidence, total.closest and total.closest.runner_up) == (1, runner_up)
    assert sentence in " ".join(describe_extracted("total", total, None))


def test_a_list_names_a_rival_before_a_narrower_harmless_step():
    tokens = ['{"tags": ["', ("Ann", "An", 0.1), '", "', ("Bob", "Cy", 20.0), '"]}']
    tags = conclude(extractor(tags="{type: list, of: text}"), "Ann\nBob\nCy", tokens).fields["tags"]
    assert (tags.confidence, tags.closest.runner_up, tags.closest.harmless) == (1, "Cy", False)


def test_a_text_that_reaches_the_default_limit_is_flagged():
    text = "word " * 200
    assert reason_codes(conclude(NAME, text, {"name": text[:399]})) == [("at_limit", "name")]
