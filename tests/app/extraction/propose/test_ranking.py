import pytest

from app.extraction.builtin import built_in
from app.extraction.propose.rank.likeness import likeness
from app.extraction.propose.rank.ranking import rank_candidates
from app.extraction.values.typed_text import TypedText
from tests.app.extraction.helpers import extractor

TIPPED = "Subtotal 20.00\nService 2.50\nTip 3.00\nAmount paid 25.50"
TILL = extractor(
    subtotal="{type: money, description: the amount before tax, required: false}",
    tax="{type: money, required: false}",
    tip="{type: money, required: false}",
    total="money",
)


def ranked(definition, name, text):
    """Each candidate's quote, label and rules."""
    document = TypedText(text, "en_GB")
    found = rank_candidates(
        document, definition.field(name), [document.whole], siblings=definition.fields
    )
    return [
        (one.candidate and one.candidate.span.of(text), one.label, [r.rule for r in one.rules])
        for one in found
    ]


def test_hints_rank_every_amount_and_remove_none():
    found = ranked(built_in("receipt"), "total", TIPPED)
    assert found[0][:2] == ("25.50", "Amount paid")
    assert ("20.00", "Subtotal", ["labels", "final"]) in found
    assert {quote for quote, _, _ in found} == {"20.00", "2.50", "3.00", "25.50", None}


def test_an_optional_field_does_not_borrow_a_value_that_another_fields_label_claims():
    invoice, issued = built_in("invoice"), "Invoice date: 3 May 2024"
    assert ranked(invoice, "due_date", issued) == [
        (None, "", ["unlabelled"]),
        ("3 May 2024", "Invoice date", ["other_field"]),
    ]
    assert ranked(invoice, "due_date", f"{issued}\nDue date: 2 June 2024")[0][0] == "2 June 2024"


def test_a_sum_of_several_charges_is_final_under_any_label():
    found = ranked(built_in("receipt"), "total", TIPPED.replace("Amount paid", "Charged"))
    assert found[0] == ("25.50", "Charged", ["final"])


@pytest.mark.parametrize(
    ("name", "first"), [("subtotal", "9.00"), ("tax", "0.90"), ("total", "9.90"), ("tip", None)]
)
def test_a_label_goes_to_the_field_that_it_is_most_like(name, first):
    assert ranked(TILL, name, "Tea 9.00\nSUB TOTAL 9.00\nTaxes 0.90\nT0TAL 9.90")[0][0] == first


def test_an_optional_field_is_not_called_absent_where_the_labels_are_foreign():
    assert (None, "", []) in ranked(TILL, "tip", "Summe 9,90\nTrinkgeld 1,00")


@pytest.mark.parametrize(
    ("near", "far"),
    [
        ("Invoice No.", "Customer number"),
        ("INVOICENUMBER", "Number"),
        ("lnvoice", "Voice mail"),
        ("Invoice", "Invoice copy for the carrier"),
    ],
)
def test_likeness_orders_labels(near, far):
    spec = extractor(invoice_number="identifier").fields[0]
    assert likeness(spec, near) > likeness(spec, far)


@pytest.mark.parametrize(
    "text",
    [
        "Host: Tom Becker\nSpeaker: Priya Raman",
        "Host\tTom Becker\nSpeaker\tPriya Raman\nRoom\tHall B",
        "Host\tSpeaker\tRoom\nTom Becker\tPriya Raman\t5:409",
        "Speaker:\nPriya Raman",
    ],
)
def test_a_text_is_proposed_by_its_label(text):
    assert ("Priya Raman", "Speaker", ["likeness"]) in ranked(
        extractor(speaker="text"), "speaker", text
    )


@pytest.mark.parametrize(("name", "first"), [("valid_from", "1 May 2024"), ("ends", "9 May 2024")])
def test_the_ends_of_a_range_go_to_the_fields_that_ask_for_them(name, first):
    both = extractor(valid_from="date", ends="date")
    assert ranked(both, name, "Printed 2 April 2024\n1 May 2024 - 9 May 2024")[0][0] == first


@pytest.mark.parametrize(
    "text",
    [
        "Pinder Bolts Ltd\n3 Quay Road, Hull\nINVOICE\nBill to: Oakum Marine Ltd",
        "Bill to\nOakum Marine Ltd\nINVOICE\nPinder Bolts Ltd",
        "Customer:\tFrom:\nOakum Marine Ltd\tPinder Bolts Ltd",
    ],
)
def test_the_company_that_is_billed_ranks_below_the_seller(text):
    found = ranked(built_in("invoice"), "seller", text)
    assert found[0][0] == "Pinder Bolts Ltd"
    assert (found[-1][0], found[-1][2][-1]) == ("Oakum Marine Ltd", "exclude")


def test_the_label_of_a_code_does_not_propose_a_name():
    assert ranked(extractor(company="text"), "company", "Company No: 564429") == [
        (None, "", ["required"])
    ]


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("money", "Total 10.00\nTax 2.00\nGrand total 12.00"),
        ("money", "Total 11.00 1.00\nTotal due 12.00"),
        ("{type: money, final: true}", "Total 7.00\nTotal 12.00\nCash 20.00\nChange 8.00"),
    ],
)
def test_arithmetic_parts_amounts_with_like_labels(field, text):
    assert ranked(extractor(total=field), "total", text)[0][0] == "12.00"


def test_a_sentence_under_a_heading_is_no_value():
    text = "Warranty:\nThe maker shall mend or replace any part that fails within"
    assert ranked(extractor(warranty="text"), "warranty", text) == [(None, "", ["required"])]


@pytest.mark.parametrize(
    ("name", "first"), [("shop_address", "9 Kiln Road\nLeeds LS1 4AB"), ("email_address", None)]
)
def test_a_field_named_as_an_address_is_proposed_whole_addresses(name, first):
    text = "Moth Cafe\n9 Kiln Road\nLeeds LS1 4AB\nTea 2.00"
    assert ranked(extractor(**{name: "text"}), name, text)[0][0] == first


def test_labels_of_other_fields_speak_for_absence_but_not_in_running_text():
    def absence(text):
        return next(rules for quote, _, rules in ranked(TILL, "tip", text) if quote is None)

    assert absence("Soup 3.00\nTotal 23.00") == ["unlabelled"]
    prose = "We were glad to leave them 3.00 more, which made the total 23.00 for the two of us."
    assert absence(prose) == []


def test_check_digits_speak_for_an_optional_account_under_any_label():
    spec = extractor(vat="{type: vat_number, required: false}")
    assert ranked(spec, "vat", "Kennung DE 136 695 976")[0] == (
        "DE 136 695 976",
        "Kennung",
        ["form"],
    )


def test_a_heading_beside_a_label_is_not_its_value():
    order = extractor(customer="text")
    text = "Mill Lane\tCustomer\tOrder Date / Revision\nLeeds\tAsh Joinery\t04/10/20\t/\t2"
    assert [quote for quote, _, _ in ranked(order, "customer", text)] == ["Ash Joinery", None]
    assert ranked(order, "customer", "Customer\tTime Travel Ltd")[0][0] == "Time Travel Ltd"
