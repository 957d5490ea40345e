import pytest

from app.extraction.builtin import built_in
from app.extraction.propose.candidates import (
    candidates_of,
    lookalikes,
    quotable_spans,
    quote_forms,
)
from app.extraction.text.spans import TextSpan
from app.extraction.values.typed_text import TypedText
from tests.app.extraction.helpers import extractor


def amounts(text, spec="money"):
    document = TypedText(text, None)
    found = candidates_of(document, extractor(total=spec).fields[0], [document.whole])
    return [one.span.of(text) for one in found]


def names(text, kind):
    spec = extractor(name=f"{{type: text, looks_like: {kind}}}").fields[0]
    return [span.of(text) for span in lookalikes(text, spec, [TextSpan(0, len(text))])]


def test_full_names_are_candidates_and_defined_terms_are_not():
    text = (
        "This Agreement is between Quillon Robotics,\nInc., a Nevada corporation (the “Company”), "
        "and Marta Ellery (“Executive”). The Parties agree that Ann B. Lee may see it."
    )
    assert names(text, "name") == ["Quillon Robotics,\nInc.", "Marta Ellery", "Ann B. Lee"]


def test_a_bare_integer_is_money_only_where_it_might_be():
    assert amounts("Table 12\nTotal qty 2\nTax 5.50\nTotal 60") == ["5.50", "60"]
    assert amounts("Table 12\nSum 60") == ["12", "60"]


def test_a_value_may_follow_its_label_even_from_the_line_above():
    text = "Amount due\n$9.00"
    spec = extractor(total="money").fields[0]
    assert quote_forms(text, spec, TextSpan(12, 16), [TextSpan(0, 16)]) == [
        "Amount due $9.00",
        "due $9.00",
        "$9.00",
        "9.00",
    ]


def test_excluded_words_rule_out_an_amount_or_the_rest_of_a_line():
    assert amounts("Total 5.00\nChange 1.00", "{type: money, exclude: [change]}") == ["5.00"]
    text = "Our tel 555\n9 Telford Road, Ashcombe Tel 556\nEngland"
    spec = extractor(name="{type: text, exclude: [tel]}").fields[0]
    kept = quotable_spans(text, spec, [TextSpan(0, len(text))])
    assert [span.of(text).strip() for span in kept] == ["9 Telford Road, Ashcombe", "England"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Net 10.00\nTax 2.00\nTotal 12.00", ["12.00"]),
        ("Total 9.02\nRounding 0.02\nPay 9.00", ["9.00"]),
        ("Total 12.00\nTax 2.00\nNet 10.00", ["12.00"]),
        ("Total 9.00\nChange 1.00\nCash 10.00", ["9.00"]),
        ("Tea 2.00\nBun 1.50", ["2.00", "1.50"]),
    ],
)
def test_a_final_amount_is_not_one_that_the_next_lines_adjust(text, expected):
    assert (
        amounts(text, "{type: money, final: true, labels: [total], exclude: [change]}") == expected
    )


@pytest.mark.parametrize(
    "address",
    [
        "40 Dock Street\nPort Amber, OR 97001",
        "Unit 4, Millbrook Park,\nWeir Lane\nAshcombe AS4 7QD",
        "Lindenstraße 3\n34117 Kassel",
        "12 rue des Lilas, 69003 Lyon",
    ],
)
def test_an_address_is_a_candidate_only_whole(address):
    text = f"Green Lane Tools Ltd\n24/03/2021 10:42\n{address}\nTel: 555 0142\nNails 2.00"
    assert names(text, "address") == [address]


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        ("Welcome\nAcme Tools Ltd (0481126-T)", ["Acme Tools Ltd"]),
        ("Run by: Wendling Werkzeuge GmbH", ["Wendling Werkzeuge GmbH"]),
        (
            "Okoro Hardware &\nBest Paint Inc.",
            ["Best Paint Inc.", "Okoro Hardware &\nBest Paint Inc."],
        ),
        ("Welcome to Moth Cafe", ["Moth Cafe"]),
        ("Welcome!\nMoth Cafe", ["Moth Cafe"]),
        ("10:42\nMoth Cafe", ["Moth Cafe"]),
    ],
)
def test_a_business_is_found_by_its_legal_form_or_its_place(head, expected):
    assert names(f"{head}\n9 Kiln Road\nTea 2.00", "business") == expected


def built_in_candidates(path, text):
    name, field = path.split(".")
    spec, document = built_in(name).field(field), TypedText(text, None)
    if spec.typed:
        return [one.span.of(text) for one in candidates_of(document, spec, [document.whole])]
    return [span.of(text) for span in lookalikes(text, spec, [document.whole])]


@pytest.mark.parametrize(
    ("path", "text", "right"),
    [
        ("receipt.total", "Tea 3.00\nBun 2.00\nCake 5.00\nVoucher -7.00\nTotal 3.00", "3.00"),
        ("receipt.total", "Subtotal 20.00\nDiscount 5.00\nTotal after discount 15.00", "15.00"),
        ("receipt.total", "Subtotal 2.20\nPoints -0.20\nBalance 2.00", "2.00"),
        ("receipt.total", "Net 20.00\nTax 2.00\nTotal 22.00\nCoupon -2.00\nDue 20.00", "20.00"),
        ("receipt.total", "Total-Reiniger 4,00\nBrot 2,40\nMilch 1,00\nSumme 7,40", "7,40"),
        ("receipt.address", "Cafe\n12 Bill Street\nLeeds LS1 4AB", "12 Bill Street\nLeeds LS1 4AB"),
        ("receipt.address", "Cafe\n4 Elm Road\nMobile, AL 36602", "4 Elm Road\nMobile, AL 36602"),
        ("invoice.total", "Gesamt 100,00\nMwSt 19,00\nVersand 5,00\nZu zahlen 124,00", "124,00"),
        ("invoice.total", "Subtotal 100 Tax 8 Total 108\nWidget 100.00", "108"),
        ("invoice.total", "Widget 100.00\nSubtotal\tTax\tTotal\n100.00\t8.00\t108.00", "108.00"),
        ("invoice.invoice_number", "VAT Invoice 1042\nBox 200", "1042"),
        ("invoice.invoice_number", "Customer No: 5521 Invoice No: 1042", "1042"),
        ("invoice.invoice_number", "Invoice No\tCustomer No\n1042\t5521", "1042"),
        ("invoice.invoice_number", "Gutschrift Nr. GS-77\nzu Rechnung RE-001", "GS-77"),
        ("invoice.date", "Order date: 03/01/2024 Invoice date: 03/04/2024", "03/04/2024"),
        ("invoice.date", "Date\tDue date\n03/04/2024\t04/03/2024", "03/04/2024"),
        ("invoice.date", "Rechnungs-/Lieferdatum: 14.03.2024", "14.03.2024"),
        ("invoice.date", "Tax point 14 March 2024\nPayment date 14 April 2024", "14 March 2024"),
        ("invoice.seller", "Acme Tools\nBill to:\nFenwick Inc.\n9 Kiln Road", "Acme Tools"),
    ],
)
def test_hints_leave_the_right_value_a_candidate(path, text, right):
    assert right in built_in_candidates(path, text)


def test_a_label_still_rules_out_its_own_value():
    text = "Order date: 03/01/2024 Invoice date: 03/04/2024 Due date: 04/03/2024"
    assert built_in_candidates("invoice.date", text) == ["03/04/2024"]
    assert built_in_candidates("invoice.date", "Due\tDate\n03/01/2024\t03/04/2024") == [
        "03/04/2024"
    ]


@pytest.mark.parametrize(
    "after", ["Tél 04 78 00 00 00", "Baguette 1,20 €", "ab" + " " * 9000 + "x"]
)
def test_an_address_stops_before_a_telephone_a_price_or_noise(after):
    address = "12 rue des Lilas\n69003 Lyon"
    assert names(f"{address}\n{after}", "address") == [address]
