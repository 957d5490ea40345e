import re
from pathlib import Path

import pytest

from app.extraction.conclude.parsing import open_fields, parse
from app.extraction.definition import parse_extractor
from app.reading.business_terms import GROUPS, TERMS
from app.reading.formats.dispatch import read_any
from tests.app.extraction.helpers import extractor, reason_codes
from tests.app.reading.e_invoices import CII, CII_LINES, IBAN, PAGE, UBL, factur_x
from tests.app.reading.samples import refusal

PAYABLE = extractor(
    due="{type: date, term: BT-9}",
    total="{type: money, term: BT-112, final: true}",
    account="{type: iban, term: BT-84}",
    order="{type: identifier, term: BT-13, required: false}",
    is_credit="{type: boolean, term: BT-3}",
    lines="{type: list, term: BG-25, required: false, fields: "
    "{count: {type: integer, term: BT-129, required: false}, net: {type: money, term: BT-131}}}",
)


def findings(data, spec=PAYABLE):
    data = data.encode() if isinstance(data, str) else data
    # The locale would read 2.000 as two thousand, if it had a say.
    return parse(spec, read_any(data), locale="de_DE", outputs=[])


def page(old, new):
    return [line.replace(old, new) for line in PAGE]


@pytest.mark.parametrize(
    "data", [UBL.encode(), CII.encode(), factur_x()], ids=["UBL", "CII", "PDF"]
)
def test_every_field_comes_from_the_xml_with_its_evidence(data):
    found, text = findings(data), read_any(data).text
    *scalars, lines = found.fields.values()
    cells = [cell for row in lines.value for cell in row.values()]
    assert [one.value for one in scalars] == ["2024-04-03", "1190.00", IBAN, None, False]
    assert [one.value for one in cells] == ["2", "960.00", None, "40.00"]
    assert {one.decided_by for one in (*scalars, lines, *cells)} == {"document"}
    for one in (one for one in (*scalars, *cells) if one.value is not None):
        assert text[one.evidence[0].start : one.evidence[0].end] == one.quote
    assert (found.fields["total"].currency, found.reasons) == ("EUR", ())


def test_a_credit_note_is_known_by_its_code():
    note = re.sub(r"Invoice(?=[ >]|-2|TypeCode|Line)", "CreditNote", UBL).replace(">380<", ">381<")
    fields = findings(note).fields
    assert (fields["is_credit"].value, len(fields["lines"].value)) == (True, 2)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (">1190.00<", ">1.190,00<", ("invalid", "total")),
        ("2024-04-03", "2024-04-31", ("invalid", "due")),
        (IBAN, IBAN[:-1] + "1", ("invalid", "account")),
        ("<b:DueDate>2024-04-03</b:DueDate>", "", ("missing", "due")),
        ("</b:DueDate>", "</b:DueDate><b:DueDate>2024-05-03</b:DueDate>", ("ambiguous", "due")),
    ],
)
def test_a_value_that_breaks_the_standard_goes_to_a_person_and_not_to_a_model(old, new, reason):
    broken = UBL.replace(old, new)
    assert reason_codes(findings(broken)) == [reason]
    assert open_fields(PAYABLE, read_any(broken.encode()), locale=None, outputs=[]) == []


def test_what_a_small_profile_lacks_is_looked_for_on_the_page():
    reading = read_any(factur_x(CII.replace(CII_LINES, "")))
    assert open_fields(PAYABLE, reading, locale=None, outputs=[]) == ["order"]
    lines = parse(PAYABLE.only(["lines"]), reading, locale=None, outputs=[]).fields["lines"]
    assert lines.decided_by == "rule"


@pytest.mark.parametrize(
    ("data", "field", "detail"),
    [
        (factur_x(page=page("1.190,00", "119,00")), "total", "which the page does not show"),
        (factur_x(CII.replace("1190.00", "1000.00")), "total", "seems to give 1.190,00"),
        (factur_x(CII.replace("1190.00</Due", "2190.00</Due")), None, "amount due as 2190.00"),
        (factur_x(CII.replace(IBAN, "GB82WEST12345698765432")), "account", f"page has {IBAN}"),
    ],
    ids=["total", "net as total", "amount due", "account"],
)
def test_a_page_that_contradicts_its_xml_is_flagged(data, field, detail):
    found = findings(data)
    assert reason_codes(found) == [("page_disagrees", field)]
    assert detail in found.reasons[0].detail
    assert field is None or found.fields[field].review
    unmapped = extractor(number="{type: identifier, term: BT-1}")
    assert reason_codes(findings(data, unmapped)) == [("page_disagrees", None)]


def test_a_page_without_an_account_contradicts_none():
    assert findings(factur_x(page=PAGE[:-1])).reasons == ()


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ("{type: money, term: BT-999}", "line 3: fields.a.term must be one of BT-1, "),
        ("{type: date, term: BT-112}", "is BT-112 (Total), so the type must be one of money"),
        ("{type: list, fields: {b: {type: text, term: BT-153}}}", "must be BG-25 or BG-23"),
        ("{type: list, term: BG-25, fields: {b: text}}", "a.fields.b.term must be one of BT-126"),
    ],
)
def test_a_term_must_suit_its_field(spec, problem):
    assert problem in refusal(spec, lambda given: extractor(a=given)).detail


def test_the_manual_has_every_term_and_a_valid_extractor():
    manual = (Path(__file__).parents[4] / "docs/e-invoices.md").read_text(encoding="utf-8")
    terms = {*TERMS, *GROUPS, *(term for group in GROUPS.values() for term in group)}
    assert set(re.findall(r"`(B[TG]-\d+)`", manual)) == terms
    source = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    assert findings(UBL, parse_extractor(source.encode(), "manual")).reasons == ()
