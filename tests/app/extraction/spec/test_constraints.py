import json
from datetime import datetime
from decimal import Decimal
from uuid import UUID

import pydantic
import pytest

from app.extraction.conclude.corrections import correct
from app.extraction.definition import parse_extractor
from app.extraction.propose.rank.ranking import rank_candidates
from app.extraction.spec.patterns import matches_pattern
from app.extraction.values.typed_text import TypedText
from onrecord.errors import RefusalError
from tests.app.extraction.helpers import conclude, extractor, reading, reason_codes

TEXT = "Code AB-1234 or ab-12\nCounts 0, 5, 12 and 0.25"


@pytest.mark.parametrize(
    ("field", "good", "bad", "must"),
    [
        ("{type: text, pattern: '^[A-Z]{2}-[0-9]{4}$'}", "AB-1234", "ab-12", "match ^[A-Z]"),
        ("{type: identifier, min_length: 6}", "AB-1234", "ab-12", "have at least 6 characters"),
        ("{type: identifier, max_length: 6}", "ab-12", "AB-1234", "have at most 6 characters"),
        ("{type: integer, minimum: 5}", "5", "0", "be at least 5"),
        ("{type: integer, maximum: 5}", "5", "12", "be at most 5"),
        ("{type: number, exclusive_minimum: 0}", "0.25", "0", "be more than 0"),
        ("{type: number, exclusive_maximum: 12}", "5", "12", "be less than 12"),
        ("{type: number, multiple_of: 0.1}", "5", "0.25", "be a multiple of 0.1"),
        ("{type: list, of: integer, max_items: 9, minimum: 1}", ["5"], ["0"], "be at least 1"),
        (
            "{type: list, of: integer, max_items: 9, min_items: 2}",
            ["5", "0"],
            ["5"],
            "have at least 2",
        ),
    ],
)
def test_a_value_outside_a_constraint_is_flagged_and_refused_as_a_correction(
    field, good, bad, must
):
    spec = extractor("review_below: 0", value=field)
    assert reason_codes(conclude(spec, TEXT, {"value": good})) == []
    findings = conclude(spec, TEXT, {"value": bad})
    assert reason_codes(findings) == [("constraint_failed", "value")]
    assert f"must {must}" in findings.reasons[0].detail
    assert findings.fields["value"].review and findings.fields["value"].value

    def correct_to(value):
        return correct(spec, reading(TEXT), locale=None, current={}, changes={"value": value})

    assert correct_to(good)["value"].status == "found"
    with pytest.raises(RefusalError) as refusal:
        correct_to(bad)
    assert f"must {must}" in refusal.value.detail


def test_a_set_has_each_value_once():
    spec = extractor("review_below: 0", to="{type: list, of: email, unique_items: true}")
    findings = conclude(spec, "a@mill.example\na@mill.example", {"to": ["a@mill.example"] * 2})
    assert [item.value for item in findings.fields["to"].value] == ["a@mill.example"]


def test_wrong_check_digits_send_an_iban_to_review_and_are_refused_as_a_correction():
    spec, printed = extractor("review_below: 0", iban="iban"), "GB34 BUKB 2020 1555 5555 55"
    findings = conclude(spec, printed, {"iban": printed})
    assert "check digits" in findings.reasons[0].detail
    with pytest.raises(RefusalError, match="check digits"):
        correct(spec, reading(printed), locale=None, current={}, changes={"iban": printed})


@pytest.mark.parametrize(
    ("kind", "given", "value"),
    [
        ("iban", "gb33 bukb 2020 1555 5555 55", "GB33BUKB20201555555555"),
        ("vat_number", "de 136 695 976", "DE136695976"),
        ("percentage", "7,5 %", "7.5"),
        ("email", "ann@MILL.example", "ann@mill.example"),
        ("datetime", "2023-03-14T14:30", "2023-03-14T14:30"),
        ("datetime", "2023-03-14T03:30", "2023-03-14T03:30"),
    ],
)
def test_a_correction_is_normalised_and_finds_its_evidence(kind, given, value):
    text = "GB33BUKB20201555555555, DE136695976, 7.50%, ann@mill.example\n"
    text += "14 March 2023 14:30\n14 March 2023 03:30"
    changes = {"value": given}
    field = correct(extractor(value=kind), reading(text), locale=None, current={}, changes=changes)[
        "value"
    ]
    assert field.value == value
    assert field.evidence


def test_a_pattern_that_would_backtrack_for_ever_is_answered():
    assert not matches_pattern("^(a+)+$", "a" * 10_000 + "b")


class Limits(pydantic.BaseModel):
    code: str = pydantic.Field(pattern="^[A-Z]+$", min_length=2, max_length=9000)
    price: Decimal = pydantic.Field(gt=0, le=1000, decimal_places=2)
    share: float | None = pydantic.Field(ge=1e-05, lt=1, multiple_of=0.25)
    tags: set[str] = pydantic.Field(min_length=1, max_length=500)
    sent: datetime
    site: pydantic.HttpUrl
    key: UUID


def test_the_keywords_that_pydantic_writes_are_kept():
    parsed = parse_extractor(json.dumps(Limits.model_json_schema()).encode(), "x.json")
    code, price, share, tags, sent, site, key = parsed.fields
    assert (code.pattern, code.min_length, code.max_length) == ("^[A-Z]+$", 2, 4000)
    assert (float(price.exclusive_minimum), float(price.maximum)) == (0, 1000)
    assert (share.minimum, share.multiple_of, share.required) == ("1e-05", "0.25", False)
    assert (tags.min_items, tags.unique_items, tags.is_windowed_list) == (1, True, True)
    assert (sent.type, site.type, key.type) == ("datetime", "text", "identifier")
    assert parse_extractor(parsed.model_dump_json().encode(), "stored") == parsed


@pytest.mark.parametrize(
    ("field", "text", "first"),
    [
        ("{type: text, pattern: '^[A-Z]{2} [0-9]{4}$'}", "Shelf 44 B\nSee (AB 1234).", "AB 1234"),
        ("{type: identifier, pattern: ^PO}", "Ref 77120 and PO-7781", "PO-7781"),
        ("{type: integer, maximum: 120}", "Born 1961, aged 63", "63"),
        ("{type: integer, minimum: 1}", "Shelf 44\nValue: 0", "0"),
    ],
)
def test_a_constraint_ranks_candidates_but_a_bound_does_not_hide_a_labelled_one(field, text, first):
    document = TypedText(text, None)
    best, *_ = rank_candidates(document, extractor(value=field).fields[0], [document.whole])
    assert best.candidate.values == (first,)
